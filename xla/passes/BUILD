load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "compile_observer",
    hdrs = ["compile_observer.h"],
    deps = ["//xla/ir"],
)

xla_library(
    name = "pass",
    srcs = [
        "callee_editing.cc",
        "copy_budget.cc",
        "rewriter.cc",
    ],
    hdrs = [
        "callee_editing.h",
        "copy_budget.h",
        "pass.h",
        "rewriter.h",
    ],
    deps = [
        "//xla/analysis",
        "//xla/emit",
        "//xla/ir:program_size",
    ],
)

xla_library(
    name = "driver",
    srcs = ["driver.cc"],
    hdrs = ["driver.h"],
    deps = [
        ":compile_observer",
        ":pass",
        "//xla/executable",
        "//xla/ir:printer",
        "//xla/ir:verifier",
    ],
)

xla_library(
    name = "host_calls",
    srcs = ["host_calls.cc"],
    hdrs = ["host_calls.h"],
    deps = [
        ":driver",
        "//xla/executable:custom_call",
        "//xla/passes/expand",
    ],
)

xla_cc_test(
    name = "driver_test",
    srcs = ["driver_test.cc"],
    deps = [
        ":driver",
        "//xla/passes/simplify",
        "//xla/testing:hlo_test_base",
    ],
)
