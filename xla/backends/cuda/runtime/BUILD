load("//tools:rules.bzl", "xla_cc_test", "xla_library")
load("//xla/backends/cuda/tests:build_defs.bzl", "cuda_test_tags")

package(default_visibility = [
    "//python/bindings:__pkg__",
    "//xla/backends/cuda:__subpackages__",
    "//xla/inspect:__pkg__",
])

xla_library(
    name = "target",
    hdrs = ["target.h"],
)

xla_library(
    name = "plan",
    hdrs = ["plan.h"],
    deps = ["//xla/ir:shape"],
)

xla_library(
    name = "library_calls",
    srcs = ["library_calls.cc"],
    hdrs = ["library_calls.h"],
    deps = [
        "//xla/ir",
        "//xla/text:dictionary",
    ],
)

xla_library(
    name = "platform",
    srcs = [
        "attention.cc",
        "context.cc",
        "convolution.cc",
        "libraries.cc",
        "matmul.cc",
        "platform.cc",
        "queue.cc",
        "stream.cc",
    ],
    hdrs = [
        "context.h",
        "convolution.h",
        "libraries.h",
        "platform.h",
        "queue.h",
        "stream.h",
    ],
    deps = [
        ":library_calls",
        ":plan",
        ":target",
        "//xla/backends/cuda/driver",
        "//xla/backends/cuda/driver:loader",
        "//xla/backends/cuda/sim:simulator",
        "//xla/runtime",
    ],
    alwayslink = True,
)

xla_library(
    name = "executable",
    srcs = [
        "bound_plan.cc",
        "executable.cc",
        "graph_cache.cc",
    ],
    hdrs = [
        "bound_plan.h",
        "executable.h",
        "graph_cache.h",
    ],
    deps = [
        ":platform",
        "//xla/executable:custom_call",
    ],
)

xla_cc_test(
    name = "runtime_test",
    srcs = ["runtime_test.cc"],
    env = {
        "FERRULE_SIM_DEVICES": "4",
        "FERRULE_TEST_PLATFORM": "cuda_sim",
    },
    tags = cuda_test_tags(),
    deps = [
        ":executable",
        "//xla/backends/cuda:conv_algorithm_picker",
        "//xla/runtime:stream_pool_cases",
        "//xla/text",
    ],
)
