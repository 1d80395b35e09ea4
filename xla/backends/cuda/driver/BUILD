load("//tools:rules.bzl", "pytest_test", "xla_library")
load("//xla/backends/cuda/tests:build_defs.bzl", "cuda_test_tags")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "driver",
    hdrs = [
        "driver.h",
        "libraries.h",
    ],
    deps = ["//xla/ir:shape"],
)

xla_library(
    name = "loader",
    srcs = ["loader.cc"],
    hdrs = ["loader.h"],
    deps = [
        ":driver",
        "//xla/base",
    ],
)

pytest_test(
    name = "driver_test",
    data = [
        "driver.h",
        "libraries.h",
    ],
    env_inherit = ["NVIDIA_INCLUDE"],
    tags = cuda_test_tags(),
)
