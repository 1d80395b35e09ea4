load("//tools:rules.bzl", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "conv_algorithm_picker",
    srcs = ["conv_algorithm_picker.cc"],
    hdrs = ["conv_algorithm_picker.h"],
    deps = [
        "//xla/backends/cuda/runtime:platform",
        "//xla/backends/cuda/runtime:target",
        "//xla/executable",
        "//xla/passes:pass",
    ],
)

xla_library(
    name = "cuda",
    srcs = ["compiler.cc"],
    hdrs = ["compiler.h"],
    deps = [
        ":conv_algorithm_picker",
        "//xla/backends/cuda/passes",
        "//xla/backends/cuda/passes:row_fusion",
        "//xla/backends/cuda/runtime:executable",
        "//xla/backends/cuda/runtime:plan",
        "//xla/backends/cuda/runtime:platform",
        "//xla/backends/cuda/runtime:target",
        "//xla/backends/cuda/schedule:lower_program",
        "//xla/backends/cuda/sim:module_image",
        "//xla/codegen:gpu",
        "//xla/passes:driver",
        "//xla/passes:host_calls",
    ],
)
