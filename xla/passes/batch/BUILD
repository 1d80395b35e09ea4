load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:compilers"])

xla_library(
    name = "batch",
    srcs = [
        "batch_dimensions.cc",
        "batch_regions.cc",
        "block_size.cc",
        "tile_batches.cc",
    ],
    hdrs = [
        "batch_dimensions.h",
        "batch_regions.h",
        "block_size.h",
        "tile_batches.h",
    ],
    deps = [
        "//xla/machine",
        "//xla/machine:costs",
        "//xla/passes:pass",
        "//xla/passes/simplify",
    ],
)

xla_cc_test(
    name = "batch_test",
    srcs = ["tile_batches_test.cc"],
    deps = [
        ":batch",
        "//xla/passes/expand",
        "//xla/testing:pass_test_base",
        "//xla/testing:random_program",
    ],
)
