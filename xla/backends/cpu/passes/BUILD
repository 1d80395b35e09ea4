load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = [
    "//xla/backends/cpu:__pkg__",
    "//xla/export:__pkg__",
])

xla_library(
    name = "passes",
    srcs = [
        "assign_layouts.cc",
        "contraction_operands.cc",
        "contractions.cc",
        "double_buffer.cc",
        "fuse_tiles.cc",
        "fusible_pieces.cc",
        "library_calls.cc",
        "library_rewriter.cc",
        "library_sorts.cc",
        "minor_batches.cc",
        "panels.cc",
        "pipeline.cc",
        "product_regions.cc",
        "region.cc",
        "split_reductions.cc",
        "tile_plan.cc",
        "tile_products.cc",
    ],
    hdrs = [
        "assign_layouts.h",
        "contraction_operands.h",
        "contractions.h",
        "double_buffer.h",
        "fuse_tiles.h",
        "fusible_pieces.h",
        "library_calls.h",
        "library_rewriter.h",
        "library_rules.h",
        "minor_batches.h",
        "panels.h",
        "pipeline.h",
        "product_regions.h",
        "region.h",
        "split_reductions.h",
        "tile_plan.h",
        "tile_products.h",
    ],
    deps = [
        "//xla/backends/cpu/schedule",
        "//xla/kernels:contraction",
        "//xla/kernels:scan",
        "//xla/kernels:small_matrices",
        "//xla/kernels:sort",
        "//xla/machine",
        "//xla/passes/batch",
        "//xla/passes/types",
        "//xla/passes/while",
    ],
)

xla_cc_test(
    name = "passes_test",
    srcs = [
        "fusion_test.cc",
        "library_rewriter_test.cc",
        "tile_products_test.cc",
    ],
    deps = [
        ":passes",
        "//xla/kernels:test_support",
        "//xla/testing:filecheck",
        "//xla/testing:pass_test_base",
        "//xla/testing:random_program",
    ],
)
