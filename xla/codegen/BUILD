load("@toolchain//:settings.bzl", "PREFIX")
load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = [
    "//xla/backends/cpu:__pkg__",
    "//xla/backends/cpu/interpreter:__pkg__",
    "//xla/backends/cpu/runtime:__pkg__",
    "//xla/backends/cuda:__pkg__",
    "//xla/backends/cuda/sim:__pkg__",
    "//xla/export:__pkg__",
])

xla_library(
    name = "machine_code",
    srcs = [
        "loaded_code.cc",
        "machine_code.cc",
        "static_library.cc",
    ],
    hdrs = [
        "machine_code.h",
        "static_library.h",
    ],
    implementation_deps = [
        "//third_party/llvm",
        "//xla/runtime:threads",
    ],
    deps = [
        "//xla/base",
        "//xla/machine",
    ],
)

xla_library(
    name = "math_library",
    srcs = ["math_library.cc"],
    hdrs = ["math_library.h"],
    deps = [
        "//xla/executable:calling_convention",
        "//xla/ir",
    ],
)

xla_library(
    name = "select_arms",
    srcs = ["select_arms.cc"],
    hdrs = ["select_arms.h"],
    deps = [
        "//xla/loop_ir",
        "//xla/machine:costs",
    ],
)

xla_cc_test(
    name = "select_arms_test",
    deps = [":select_arms"],
)

xla_library(
    name = "generate",
    srcs = [
        "elementwise.cc",
        "generate.cc",
        "gpu_operations.cc",
        "gpu_operations.h",
        "math_arithmetic.cc",
        "math_builder.cc",
        "math_coefficients.h",
        "math_exponentials.cc",
        "math_functions.h",
        "math_steps.cc",
        "math_steps.h",
        "math_trigonometry.cc",
        "vector_builder.cc",
        "vector_builder.h",
    ],
    hdrs = [
        "elementwise.h",
        "generate.h",
        "math_builder.h",
    ],
    implementation_deps = [
        ":machine_code",
        ":select_arms",
        "//third_party/llvm",
    ],
    deps = [
        "//xla/executable:calling_convention",
        "//xla/ir",
        "//xla/loop_ir",
        "//xla/machine",
    ],
)

xla_library(
    name = "gpu",
    srcs = [
        "gpu_on_host.cc",
        "ptx.cc",
        "ptx_arithmetic.cc",
        "ptx_arithmetic.h",
    ],
    hdrs = [
        "gpu_on_host.h",
        "ptx.h",
    ],
    implementation_deps = [
        "//third_party/llvm",
        "//xla/ir",
    ],
    local_defines = ['LIBDEVICE_PATH=\\"%s/nvvm/libdevice/libdevice.10.bc\\"' % PREFIX],
    deps = [
        ":generate",
        ":machine_code",
        "//xla/passes:pass",
    ],
)

# One binary, because linking LLVM is slow.
xla_cc_test(
    name = "codegen_test",
    srcs = [
        "elementwise_kernel.cc",
        "elementwise_kernel.h",
        "elementwise_test.cc",
        "machine_code_test.cc",
        "math_functions_test.cc",
    ],
    deps = [
        ":generate",
        ":machine_code",
        ":math_library",
        "//third_party/llvm",
        "//xla/evaluator",
        "//xla/executable:calling_convention",
        "//xla/runtime:float_mode",
        "//xla/testing:filecheck",
        "//xla/testing:literal_matchers",
    ],
)
