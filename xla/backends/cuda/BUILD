load("//tools:rules.bzl", "xla_cc_test", "xla_library")
load("//xla/backends/cuda/tests:build_defs.bzl", "cuda_test_tags")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "target",
    hdrs = ["target.h"],
)

xla_library(
    name = "plan",
    hdrs = ["plan.h"],
    deps = ["//xla/ir"],
)

xla_library(
    name = "platform",
    srcs = [
        "context.cc",
        "libraries.cc",
        "platform.cc",
        "queue.cc",
        "stream.cc",
    ],
    hdrs = [
        "context.h",
        "libraries.h",
        "platform.h",
        "queue.h",
        "stream.h",
    ],
    implementation_deps = [
        "//xla/backends/cuda/driver:loader",
        "//xla/backends/cuda/sim:simulator",
    ],
    deps = [
        ":plan",
        ":target",
        "//xla/backends/cuda/driver",
        "//xla/backends/cuda/passes:library_calls",
        "//xla/runtime",
    ],
    alwayslink = True,  # It registers the platforms.
)

xla_library(
    name = "executable",
    srcs = [
        "bound_plan.cc",
        "bound_plan.h",
        "executable.cc",
        "graph_cache.cc",
        "graph_cache.h",
    ],
    hdrs = ["executable.h"],
    implementation_deps = [":platform"],
    deps = [
        ":plan",
        ":target",
        "//xla/passes:sites",
    ],
)

xla_library(
    name = "conv_algorithm_picker",
    srcs = ["conv_algorithm_picker.cc"],
    hdrs = ["conv_algorithm_picker.h"],
    implementation_deps = [":platform"],
    deps = [
        ":target",
        "//xla/executable",
        "//xla/passes:pass",
    ],
)

xla_library(
    name = "compiler",
    srcs = [
        "compiler.cc",
        "lower_program.cc",
        "lower_program.h",
    ],
    hdrs = ["compiler.h"],
    implementation_deps = [
        ":conv_algorithm_picker",
        ":executable",
        "//xla/backends/cuda/kernels:algorithms",
        "//xla/backends/cuda/kernels:fusion_kernels",
        "//xla/backends/cuda/passes",
        "//xla/backends/cuda/passes:library_calls",
        "//xla/backends/cuda/passes:row_fusion",
        "//xla/backends/cuda/sim:module_image",
        "//xla/base:interruption",
        "//xla/passes:buffer_plan",
        "//xla/passes:compile_observer",
        "//xla/passes:expand",
    ],
    deps = [
        ":plan",
        ":target",
        "//xla/codegen:ptx",
        "//xla/executable",
        "//xla/passes:driver",
    ],
)

xla_cc_test(
    name = "runtime_test",
    env = {
        "FERRULE_SIM_DEVICES": "4",
        "FERRULE_TEST_PLATFORM": "cuda_sim",
    },
    tags = cuda_test_tags(),
    deps = [
        ":conv_algorithm_picker",
        ":executable",
        ":platform",
        "//xla/backends/cuda/sim:simulator",
        "//xla/ir:verifier",
        "//xla/runtime:stream_pool_cases",
        "//xla/text",
    ],
)
