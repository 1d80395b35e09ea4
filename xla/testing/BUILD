load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "literal_matchers",
    testonly = True,
    srcs = ["literal_matchers.cc"],
    hdrs = ["literal_matchers.h"],
    deps = ["//xla/ir:shape"],
)

xla_library(
    name = "hlo_test_base",
    testonly = True,
    srcs = ["hlo_test_base.cc"],
    hdrs = ["hlo_test_base.h"],
    deps = [
        "//xla/ir:printer",
        "//xla/ir:verifier",
        "//xla/text",
    ],
)

xla_library(
    name = "pass_test_base",
    testonly = True,
    srcs = ["pass_test_base.cc"],
    hdrs = ["pass_test_base.h"],
    deps = [
        ":hlo_test_base",
        ":literal_matchers",
        ":random_program",
        "//xla/evaluator",
        "//xla/evaluator:leaves",
        "//xla/passes:pass",
    ],
)

xla_library(
    name = "filecheck",
    testonly = True,
    srcs = ["filecheck.cc"],
    hdrs = ["filecheck.h"],
)

xla_cc_test(
    name = "filecheck_test",
    deps = [":filecheck"],
)

xla_cc_test(
    name = "literal_matchers_test",
    deps = [
        ":hlo_test_base",
        ":literal_matchers",
    ],
)

xla_library(
    name = "excerpt",
    testonly = True,
    srcs = ["excerpt.cc"],
    hdrs = ["excerpt.h"],
    deps = ["//xla/ir"],
)

xla_library(
    name = "run_module",
    testonly = True,
    srcs = ["run_module.cc"],
    hdrs = ["run_module.h"],
    deps = [
        ":literal_matchers",
        "//xla/evaluator:leaves",
        "//xla/executable",
        "//xla/runtime:thread_pool",
    ],
)

xla_library(
    name = "random_program",
    testonly = True,
    srcs = [
        "random_check.cc",
        "random_elementwise.cc",
        "random_movement.cc",
        "random_numerical.cc",
        "random_program.cc",
        "random_records.cc",
        "random_reductions.cc",
        "random_scope.cc",
        "random_scope.h",
    ],
    hdrs = [
        "random_check.h",
        "random_program.h",
    ],
    deps = [
        ":excerpt",
        ":literal_matchers",
        ":run_module",
        "//xla/evaluator",
        "//xla/ir:printer",
        "//xla/ir:shape_inference",
        "//xla/passes:pass",
    ],
)

cc_binary(
    name = "write_random_cases",
    testonly = True,
    srcs = ["write_random_cases.cc"],
    deps = [
        ":random_program",
        "//xla/analysis",
    ],
)
