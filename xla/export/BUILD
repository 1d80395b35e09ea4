load("//tools:rules.bzl", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "format",
    hdrs = ["format.h"],
    visibility = ["//visibility:private"],
    deps = ["//xla/backends/cpu/runtime:plan"],
)

# Only for runtime.bzl: its stand-ins would replace Abseil in anything that linked it.
xla_library(
    name = "runtime",
    srcs = [
        "kernels.cc",
        "runtime.cc",
        "stubs.cc",
    ],
    unity = False,  # The kernels go into objects of their own.
    visibility = ["//python/ferrule:__pkg__"],
    deps = [
        ":format",
        "//xla/backends/cpu/runtime:steps",
        "//xla/base:stack",
        "//xla/codegen:math_library",
        "//xla/machine",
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
        "//xla/codegen:machine_code",
    ],
    deps = [
        "//xla/backends/cpu/passes",
        "//xla/executable",
        "//xla/passes:host_calls",
        "//xla/passes/sharding",
    ],
)
