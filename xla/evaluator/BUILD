load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "leaves",
    srcs = ["leaves.cc"],
    hdrs = ["leaves.h"],
    deps = ["//xla/ir:shape"],
)

xla_library(
    name = "evaluator",
    srcs = [
        "collectives.cc",
        "collectives.h",
        "element.cc",
        "element.h",
        "elementwise.cc",
        "elementwise.h",
        "evaluator.cc",
        "gather_scatter.cc",
        "indexing.cc",
        "indexing.h",
        "internal.cc",
        "movement.cc",
        "numerical.cc",
        "operations.h",
        "products.cc",
        "random.cc",
        "reductions.cc",
        "scalar_function.cc",
        "scalar_function.h",
    ],
    hdrs = ["evaluator.h"],
    implementation_deps = ["//xla/collectives:communicator"],
    deps = [
        ":leaves",
        "//xla/analysis",
        "//xla/executable",
        "//xla/executable:custom_call",
        "//xla/ir",
        "//xla/runtime:float_mode",
    ],
)

xla_cc_test(
    name = "evaluator_test",
    deps = [
        ":evaluator",
        "//xla/executable",
        "//xla/executable:custom_call",
        "//xla/testing:hlo_test_base",
        "//xla/testing:literal_matchers",
    ],
)
