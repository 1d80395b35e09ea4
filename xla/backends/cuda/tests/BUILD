load("//tools:rules.bzl", "xla_library")

package(default_visibility = [":friends"])

package_group(
    name = "friends",
    includes = ["//xla:internal"],
)

filegroup(
    name = "c_srcs",
    data = glob([
        "**/*.cc",
        "**/*.h",
    ]),
)

xla_library(
    name = "host_memory_adapter",
    testonly = True,
    srcs = ["host_memory_adapter.cc"],
    hdrs = ["host_memory_adapter.h"],
    deps = [
        "//xla/backends/cuda:compiler",
        "//xla/runtime",
    ],
)

xla_library(
    name = "gpu_codegen_test",
    testonly = True,
    srcs = ["gpu_codegen_test.cc"],
    hdrs = ["gpu_codegen_test.h"],
    deps = [
        ":host_memory_adapter",
        "//xla/backends/cuda:compiler",
        "//xla/backends/cuda/passes",
        "//xla/backends/cuda/sim:simulator",
        "//xla/evaluator",
        "//xla/ir:printer",
        "//xla/testing:filecheck",
        "//xla/testing:hlo_test_base",
        "//xla/testing:literal_matchers",
        "//xla/testing:run_module",
    ],
)
