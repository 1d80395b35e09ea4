load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "generate_objects",
    srcs = ["generate_objects.cc"],
    hdrs = ["generate_objects.h"],
    deps = [
        "//xla/backends/cpu/runtime",
        "//xla/backends/cpu/schedule",
        "//xla/codegen:generate",
        "//xla/passes:driver",
    ],
)

xla_library(
    name = "cpu",
    srcs = ["compiler.cc"],
    hdrs = ["compiler.h"],
    deps = [
        ":generate_objects",
        "//xla/backends/cpu/passes",
        "//xla/executable",
        "//xla/passes:host_calls",
    ],
)

xla_cc_test(
    name = "cpu_test",
    srcs = [
        "code_test.cc",
        "concurrent_test.cc",
        "sequential_test.cc",
    ],
    deps = [
        ":cpu",
        "//xla/testing:filecheck",
        "//xla/testing:hlo_test_base",
        "//xla/testing:run_module",
    ],
)
