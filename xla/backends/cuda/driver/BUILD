load("//tools:rules.bzl", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "driver",
    hdrs = [
        "driver.h",
        "libraries.h",
    ],
)
