load("@toolchain//:settings.bzl", "PREFIX")
load("//tools:rules.bzl", "xla_library")

xla_library(
    name = "bindings",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    copts = [
        "-isystem" + PREFIX + "/include/python3.12",
        "-isystem" + PREFIX + "/lib/python3.12/site-packages/numpy/_core/include",
    ],
    visibility = ["//python/ferrule:__pkg__"],
    deps = [
        "//xla/base:interruption",
        "//xla/builder:graph",
        "//xla/client:loaded_program",
        "//xla/executable:custom_call",
        "//xla/ffi",
        "//xla/pjrt",
        "//xla/pjrt:interrupts",
        "//xla/runtime",
        "//xla/runtime:float_mode",
        "//xla/text",
        "//xla/text:dictionary",
    ],
    alwayslink = True,
)
