load("//tools:rules.bzl", "xla_library")
load("//xla/backends/cuda/tests:build_defs.bzl", "gpu_codegen_cc_test")

package(default_visibility = [
    "//xla/backends/cuda:__pkg__",
    "//xla/backends/cuda/passes:__pkg__",
])

xla_library(
    name = "kernel",
    srcs = ["kernel.cc"],
    hdrs = ["kernel.h"],
    deps = ["//xla/loop_ir"],
)

xla_library(
    name = "fusion_kernels",
    srcs = [
        "access_patterns.cc",
        "access_patterns.h",
        "fusion_emitter.cc",
        "fusion_emitter.h",
        "fusion_kernels.cc",
        "loop_kernel.cc",
        "loop_schedule.cc",
        "product_schedule.cc",
        "reduction_schedule.cc",
        "row_schedule.cc",
        "scatter_schedule.cc",
        "schedules.h",
        "teams.cc",
        "teams.h",
    ],
    hdrs = [
        "fusion_kernels.h",
        "loop_kernel.h",
        "row_schedule.h",
    ],
    deps = [
        ":kernel",
        "//xla/executable",
        "//xla/fusion",
    ],
)

xla_library(
    name = "algorithms",
    srcs = [
        "fft_kernels.cc",
        "scan_kernels.cc",
        "sort_kernels.cc",
    ],
    hdrs = ["algorithms.h"],
    deps = [
        ":kernel",
        "//xla/fusion",
        "//xla/ir",
    ],
)

gpu_codegen_cc_test(
    name = "algorithms_test",
)

gpu_codegen_cc_test(
    name = "loop_kernel_test",
)

xla_library(
    name = "lower_program",
    srcs = ["lower_program.cc"],
    hdrs = ["lower_program.h"],
    deps = [
        ":algorithms",
        ":fusion_kernels",
        "//xla/backends/cuda/runtime:plan",
        "//xla/executable",
        "//xla/loop_ir",
        "//xla/passes/expand",
        "//xla/passes/memory",
    ],
)
