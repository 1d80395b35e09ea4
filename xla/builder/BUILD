load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "xla_computation",
    srcs = ["xla_computation.cc"],
    hdrs = ["xla_computation.h"],
    implementation_deps = [
        "//xla/base:stack",
        "//xla/ir:printer",
    ],
    visibility = ["//visibility:public"],
    deps = ["//xla/ir:shape"],
)

xla_library(
    name = "graph",
    srcs = ["graph.cc"],
    hdrs = ["graph.h"],
    implementation_deps = ["//xla/base:stack"],
    deps = [
        ":xla_computation",
        "//xla/ir:verifier",
    ],
)

xla_library(
    name = "builder",
    srcs = [
        "builder_access.h",
        "elementwise_ops.cc",
        "indexing_ops.cc",
        "numeric_ops.cc",
        "xla_builder.cc",
    ],
    hdrs = [
        "array.h",
        "literal_util.h",
        "op_options.h",
        "xla_builder.h",
    ],
    implementation_deps = [":graph"],
    visibility = ["//visibility:public"],
    deps = [
        ":xla_computation",
        "//xla/ir",
    ],
)

xla_cc_test(
    name = "xla_builder_test",
    deps = [
        ":builder",
        "//xla/evaluator",
        "//xla/testing:hlo_test_base",
        "//xla/testing:literal_matchers",
    ],
)
