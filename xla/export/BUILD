load("//tools:rules.bzl", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "format",
    hdrs = ["format.h"],
    visibility = ["//visibility:private"],
)

# Only for runtime.bzl: its stand-ins would replace Abseil in anything that linked it.
xla_library(
    name = "runtime",
    srcs = [
        "runtime.cc",
        "stand_ins.cc",
    ],
    visibility = ["//python/ferrule:__pkg__"],
    deps = [
        ":format",
        "//xla/backends/cpu:library_kernels",
        "//xla/backends/cpu:steps",
        "//xla/base:stack",
        "//xla/codegen:math_library",
        "//xla/codegen:target",
        "//xla/runtime:float_mode",
    ],
)

xla_library(
    name = "export",
    srcs = ["export.cc"],
    hdrs = ["export.h"],
    implementation_deps = [
        ":format",
        "//xla/backends/cpu:generate_objects",
        "//xla/base:interruption",
        "//xla/codegen:static_library",
        "//xla/passes:expand",
        "//xla/passes:partition",
    ],
    deps = ["//xla/executable"],
)
