load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "module_image",
    srcs = ["module_image.cc"],
    hdrs = ["module_image.h"],
    deps = ["//xla/base"],
)

xla_library(
    name = "grid",
    srcs = ["grid.cc"],
    hdrs = ["grid.h"],
    copts = ["-fno-sanitize=all"],  # See fiber.h.
    visibility = ["//visibility:private"],
    deps = [
        "//xla/base:stack",
        "//xla/codegen:gpu",
        "//xla/runtime:float_mode",
    ],
)

xla_library(
    name = "simulator",
    srcs = [
        "cublas.cc",
        "cudnn.cc",
        "cudnn_graph.cc",
        "driver.cc",
        "machine.cc",
        "machine.h",
        "modules.cc",
        "modules.h",
        "stand_in.h",
    ],
    hdrs = ["simulator.h"],
    implementation_deps = [
        ":grid",
        ":module_image",
        "//xla/ir",
        "//xla/runtime:float_mode",
        "//xla/runtime:threads",
    ],
    deps = ["//xla/backends/cuda/driver"],
)

xla_cc_test(
    name = "simulator_test",
    srcs = [
        "driver_test.cc",
        "grid_test.cc",
        "simulator_test.h",
    ],
    tags = ["cuda"],
    deps = [
        ":module_image",
        ":simulator",
        "//xla/codegen:gpu",
    ],
)
