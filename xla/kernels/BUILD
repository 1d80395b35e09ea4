load("//tools:rules.bzl", "script_test", "xla_cc_test", "xla_library")
load(":instruction_sets.bzl", "builds_of", "per_instruction_set_library")

package(default_visibility = [
    "//xla/backends/cpu/passes:__pkg__",
    "//xla/backends/cpu/runtime:__pkg__",
    "//xla/collectives:__pkg__",
])

cc_library(
    name = "instruction_set",
    hdrs = ["instruction_set.h"],
    deps = ["//xla/machine"],
)

xla_library(
    name = "context",
    srcs = ["context.cc"],
    hdrs = ["context.h"],
    deps = [
        ":instruction_set",
        "//xla/base",
        "//xla/runtime:thread_pool",
    ],
)

per_instruction_set_library(
    name = "combine_ukernel",
    srcs = ["combine_ukernel.cc"],
    hdrs = ["combine_ukernel.h"],
    visibility = ["//xla/collectives:__pkg__"],
    deps = [":instruction_set"],
)

per_instruction_set_library(
    name = "contraction_ukernel",
    srcs = [
        "contraction_packers.h",
        "contraction_semirings.h",
        "contraction_ukernel.cc",
    ],
    hdrs = [
        "contraction_types.h",
        "contraction_ukernel.h",
    ],
    deps = [":instruction_set"],
)

xla_library(
    name = "contraction",
    srcs = [
        "contraction.cc",
        "contraction_band.cc",
        "contraction_blocks.cc",
        "contraction_lines.cc",
        "contraction_mask.cc",
        "contraction_product.h",
        "contraction_stream.cc",
    ],
    hdrs = ["contraction.h"],
    deps = [
        ":context",
        ":contraction_ukernel",
    ],
)

per_instruction_set_library(
    name = "fft_ukernel",
    srcs = ["fft_ukernel.cc"],
    hdrs = ["fft_ukernel.h"],
    deps = [":instruction_set"],
)

xla_library(
    name = "fft",
    srcs = [
        "fft.cc",
        "fft_lanes.cc",
        "fft_lanes.h",
        "fft_long.cc",
        "fft_long.h",
        "fft_method.cc",
        "fft_method.h",
        "fft_roots.cc",
        "fft_roots.h",
    ],
    hdrs = ["fft.h"],
    hot = False,  # Exported libraries hold this, and its time is spent in the microkernels.
    deps = [
        ":context",
        ":fft_ukernel",
    ],
)

per_instruction_set_library(
    name = "scan_ukernel",
    srcs = ["scan_ukernel.cc"],
    hdrs = ["scan_ukernel.h"],
    deps = [":instruction_set"],
)

xla_library(
    name = "scan",
    srcs = ["scan.cc"],
    hdrs = ["scan.h"],
    hot = False,  # As for :fft.
    deps = [
        ":context",
        ":scan_ukernel",
    ],
)

cc_library(
    name = "matrix_problem",
    hdrs = ["matrix_problem.h"],
    visibility = ["//xla/passes/expand:__pkg__"],
)

per_instruction_set_library(
    name = "small_matrices_ukernel",
    srcs = [
        "matrix_factors.h",
        "matrix_lanes.h",
        "matrix_spectra.h",
        "small_matrices_ukernel.cc",
    ],
    hdrs = ["small_matrices_ukernel.h"],
    deps = [
        ":instruction_set",
        ":matrix_problem",
    ],
)

xla_library(
    name = "small_matrices",
    srcs = [
        "large_triangles.cc",
        "small_matrices.cc",
    ],
    hdrs = [
        "large_triangles.h",
        "small_matrices.h",
    ],
    deps = [
        ":context",
        ":contraction",
        ":small_matrices_ukernel",
    ],
)

per_instruction_set_library(
    name = "sparse_product_ukernel",
    srcs = ["sparse_product_ukernel.cc"],
    hdrs = ["sparse_product_ukernel.h"],
    deps = [":instruction_set"],
)

xla_library(
    name = "sparse_product",
    srcs = ["sparse_product.cc"],
    hdrs = ["sparse_product.h"],
    deps = [
        ":context",
        ":sparse_product_ukernel",
    ],
)

per_instruction_set_library(
    name = "sort_ukernel",
    srcs = ["sort_ukernel.cc"],
    hdrs = ["sort_ukernel.h"],
    deps = [":instruction_set"],
)

xla_library(
    name = "sort",
    srcs = [
        "sort.cc",
        "sort_by_comparator.cc",
        "sort_ranker.cc",
        "sort_ranker.h",
        "sort_rows.cc",
        "sort_rows.h",
        "sort_top_k.cc",
    ],
    hdrs = ["sort.h"],
    deps = [
        ":context",
        ":sort_ukernel",
        ":word_sort",
    ],
)

per_instruction_set_library(
    name = "word_sort_ukernel",
    srcs = ["word_sort_ukernel.cc"],
    hdrs = ["word_sort_ukernel.h"],
    deps = [":instruction_set"],
)

xla_library(
    name = "word_sort",
    srcs = ["word_sort.cc"],
    hdrs = ["word_sort.h"],
    hot = False,  # As for :fft.
    deps = [
        ":context",
        ":word_sort_ukernel",
    ],
)

xla_library(
    name = "test_support",
    testonly = True,
    srcs = ["test_support.cc"],
    hdrs = ["test_support.h"],
    deps = [
        ":context",
        "//xla/base",
        "//xla/runtime:thread_pool",
    ],
)

xla_cc_test(
    name = "kernels_test",
    srcs = [
        "combine_ukernel_test.cc",
        "contraction_test.cc",
        "fft_test.cc",
        "scan_test.cc",
        "small_matrices_test.cc",
        "sort_test.cc",
        "sparse_product_test.cc",
        "word_sort_test.cc",
    ],
    deps = [
        ":combine_ukernel",
        ":contraction",
        ":fft",
        ":scan",
        ":small_matrices",
        ":sort",
        ":sparse_product",
        ":test_support",
    ],
)

script_test(
    name = "linkage_test",
    data = builds_of([
        "combine_ukernel",
        "contraction_ukernel",
        "fft_ukernel",
        "scan_ukernel",
        "small_matrices_ukernel",
        "sort_ukernel",
        "sparse_product_ukernel",
        "word_sort_ukernel",
    ]),
)
