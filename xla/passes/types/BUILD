load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:compilers"])

xla_library(
    name = "types",
    srcs = [
        "complex_math.cc",
        "narrow_types.cc",
        "split_complex.cc",
        "widen_narrow_types.cc",
    ],
    hdrs = [
        "complex_math.h",
        "legalize_types.h",
        "narrow_types.h",
    ],
    deps = [
        "//xla/passes:pass",
        "//xla/passes/expand",
    ],
)

xla_cc_test(
    name = "types_test",
    srcs = ["legalize_types_test.cc"],
    deps = ["//xla/passes/expand:test_base"],
)
