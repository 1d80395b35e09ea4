load("//tools:rules.bzl", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "machine",
    srcs = ["machine.cc"],
    hdrs = ["machine.h"],
    deps = ["//xla/base"],
)
