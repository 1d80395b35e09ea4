load("//tools:rules.bzl", "xla_library")

package(default_visibility = [
    "//xla/backends/cpu:__pkg__",
    "//xla/backends/cpu/schedule:__pkg__",
    "//xla/export:__pkg__",
])

xla_library(
    name = "plan",
    srcs = ["plan.cc"],
    hdrs = ["plan.h"],
    deps = [
        "//xla/executable:trace",
        "//xla/ir",
        "//xla/ir:shape",
        "//xla/kernels:contraction",
        "//xla/kernels:scan",
        "//xla/kernels:small_matrices",
        "//xla/kernels:sort",
        "//xla/kernels:sparse_product",
    ],
)

xla_library(
    name = "steps",
    srcs = ["library_kernels.cc"],
    hdrs = [
        "library_kernels.h",
        "steps.h",
    ],
    deps = [
        ":plan",
        "//xla/base",
        "//xla/executable:calling_convention",
        "//xla/kernels:contraction",
        "//xla/kernels:fft",
        "//xla/kernels:scan",
        "//xla/kernels:sort",
        "//xla/runtime:thread_pool",
    ],
)

xla_library(
    name = "runtime",
    srcs = [
        "executable.cc",
        "functions.cc",
        "saved_code.cc",
    ],
    hdrs = [
        "executable.h",
        "functions.h",
        "saved_code.h",
    ],
    deps = [
        ":plan",
        ":steps",
        "//xla/backends/cpu/interpreter",
        "//xla/codegen:machine_code",
        "//xla/codegen:math_library",
        "//xla/collectives:communicator",
        "//xla/executable:byte_stream",
        "//xla/executable:custom_call",
        "//xla/executable:run_observer",
        "//xla/machine",
        "//xla/runtime:background",
        "//xla/runtime:float_mode",
    ],
)
