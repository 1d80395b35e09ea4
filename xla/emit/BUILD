load("//tools:rules.bzl", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "emit",
    srcs = [
        "emitter.cc",
        "formula.cc",
        "make.cc",
        "scalar_callee.cc",
    ],
    hdrs = [
        "emitter.h",
        "formula.h",
        "make.h",
        "scalar_callee.h",
    ],
    deps = [
        "//xla/base:interruption",
        "//xla/ir",
    ],
)
