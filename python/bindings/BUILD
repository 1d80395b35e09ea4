load("//python:versions.bzl", "library_for_each_python")

library_for_each_python(
    name = "bindings",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    visibility = ["//python:__subpackages__"],
    deps = [
        "//xla/backends/cpu",
        "//xla/backends/cpu:lowering",
        "//xla/backends/cuda:platform",
        "//xla/backends/cuda/driver:loader",
        "//xla/base:interruption",
        "//xla/builder:graph",
        "//xla/client:loaded_program",
        "//xla/client:replicated_run",
        "//xla/collectives:processes",
        "//xla/executable:custom_call",
        "//xla/export",
        "//xla/ffi",
        "//xla/inspect",
        "//xla/passes:driver",
        "//xla/pjrt",
        "//xla/pjrt:interrupts",
        "//xla/runtime",
        "//xla/runtime:float_mode",
        "//xla/text",
        "//xla/text:dictionary",
    ],
    alwayslink = True,
)
