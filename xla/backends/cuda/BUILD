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
