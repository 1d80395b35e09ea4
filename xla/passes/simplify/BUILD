load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:compilers"])

xla_library(
    name = "simplify",
    srcs = [
        "arithmetic.cc",
        "conditionals.cc",
        "constants.cc",
        "diagonals.cc",
        "empty.cc",
        "flatten_tuples.cc",
        "floor_division.cc",
        "indexing.cc",
        "inline_calls.cc",
        "loops.cc",
        "multiply_adds.cc",
        "reductions.cc",
        "remove_barriers.cc",
        "repeated_rows.cc",
        "shapes.cc",
        "simplifier.cc",
        "simplify.cc",
        "used_parts.cc",
    ],
    hdrs = [
        "control_flow.h",
        "diagonals.h",
        "flatten_tuples.h",
        "inline_calls.h",
        "multiply_adds.h",
        "remove_barriers.h",
        "repeated_rows.h",
        "simplifier.h",
        "simplify.h",
        "used_parts.h",
    ],
    deps = [
        "//xla/evaluator",
        "//xla/passes:pass",
    ],
)

xla_cc_test(
    name = "simplify_test",
    srcs = [
        "arithmetic_test.cc",
        "control_flow_test.cc",
        "flatten_tuples_test.cc",
        "random_test.cc",
        "repeated_rows_test.cc",
        "shapes_test.cc",
        "test_util.cc",
        "test_util.h",
        "used_parts_test.cc",
    ],
    deps = [
        ":simplify",
        "//xla/testing:pass_test_base",
        "//xla/testing:random_program",
    ],
)
