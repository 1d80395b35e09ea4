load("//tools:rules.bzl", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "machine",
    srcs = [
        "aarch64.cc",
        "machine.cc",
        "nvptx.cc",
        "x86.cc",
    ],
    hdrs = ["machine.h"],
    deps = ["//xla/base"],
)

xla_library(
    name = "costs",
    hdrs = ["costs.h"],
    deps = ["//xla/ir"],
)
