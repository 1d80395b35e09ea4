load("//tools:rules.bzl", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "target",
    hdrs = ["target.h"],
)

xla_library(
    name = "plan",
    hdrs = ["plan.h"],
    deps = ["//xla/ir"],
)

xla_library(
    name = "executable",
    hdrs = ["executable.h"],
    deps = [
        ":plan",
        ":target",
        "//xla/passes:sites",
    ],
)

xla_library(
    name = "conv_algorithm_picker",
    hdrs = ["conv_algorithm_picker.h"],
    deps = [
        ":target",
        "//xla/executable",
        "//xla/passes:pass",
    ],
)

xla_library(
    name = "compiler",
    srcs = [
        "compiler.cc",
        "lower_program.cc",
        "lower_program.h",
    ],
    hdrs = ["compiler.h"],
    implementation_deps = [
        ":conv_algorithm_picker",
        ":executable",
        "//xla/backends/cuda/kernels:fusion_kernels",
        "//xla/backends/cuda/passes",
        "//xla/backends/cuda/sim:module_image",
        "//xla/base:interruption",
        "//xla/passes:buffer_plan",
        "//xla/passes:expand",
    ],
    deps = [
        ":plan",
        ":target",
        "//xla/codegen:ptx",
        "//xla/executable",
        "//xla/passes:driver",
    ],
)
