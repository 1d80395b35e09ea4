load("//tools:rules.bzl", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "module_image",
    srcs = ["module_image.cc"],
    hdrs = ["module_image.h"],
    deps = ["//xla/base"],
)
