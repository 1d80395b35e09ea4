load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:compilers"])

xla_library(
    name = "test_base",
    testonly = True,
    srcs = ["test_base.cc"],
    hdrs = ["test_base.h"],
    deps = [
        "//xla/evaluator",
        "//xla/passes/types",
        "//xla/testing:hlo_test_base",
        "//xla/testing:literal_matchers",
    ],
)

xla_library(
    name = "expand",
    srcs = [
        "batch_norm.cc",
        "bit_operations.cc",
        "callees.cc",
        "collectives.cc",
        "combine_all_reduces.cc",
        "dots.cc",
        "expansions.cc",
        "jax_calls.cc",
        "lapack.cc",
        "linear_algebra.cc",
        "normalize_layouts.cc",
        "random.cc",
        "reductions.cc",
        "select_and_scatter.cc",
        "tridiagonal.cc",
        "upcast_operands.cc",
        "windows.cc",
    ],
    hdrs = [
        "dots.h",
        "expand.h",
        "expansions.h",
        "jax_calls.h",
        "lapack.h",
        "matrices.h",
        "tridiagonal.h",
        "windows.h",
    ],
    deps = [
        "//xla/collectives:collective",
        "//xla/executable:custom_call",
        "//xla/kernels:matrix_problem",
        "//xla/passes:pass",
        "//xla/text:dictionary",
    ],
)

xla_cc_test(
    name = "expand_test",
    srcs = ["expand_test.cc"],
    deps = [":test_base"],
)
