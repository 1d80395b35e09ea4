load("//tools:rules.bzl", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "library_calls",
    implementation_deps = [
        "//xla/ir:shape_inference",
        "//xla/ir:verifier",
        "//xla/text:dictionary",
    ],
    deps = ["//xla/ir"],
)

xla_library(
    name = "passes",
    srcs = [
        "attention_rewriter.cc",
        "convolution_rewriter.cc",
        "gemm_rewriter.cc",
        "honour_input.cc",
        "instruction_fusion.cc",
        "layout_assignment.cc",
        "layouts.cc",
        "layouts.h",
        "pipeline.cc",
        "reduction_rewriters.cc",
    ],
    hdrs = [
        "attention_rewriter.h",
        "convolution_rewriter.h",
        "gemm_rewriter.h",
        "honour_input.h",
        "instruction_fusion.h",
        "layout_assignment.h",
        "pipeline.h",
        "reduction_rewriters.h",
    ],
    implementation_deps = [
        "//xla/ir:attribute_syntax",
        "//xla/passes:driver",
    ],
    deps = [
        ":library_calls",
        "//xla/backends/cuda/runtime:library_calls",
        "//xla/backends/cuda/runtime:target",
        "//xla/executable",
        "//xla/fusion",
        "//xla/passes:pass",
        "//xla/passes/memory",
        "//xla/passes/types",
        "//xla/passes/while",
    ],
)

xla_library(
    name = "row_fusion",
    srcs = ["row_fusion.cc"],
    hdrs = ["row_fusion.h"],
    implementation_deps = [
        ":passes",
        "//xla/backends/cuda/schedule:fusion_kernels",
    ],
    deps = ["//xla/passes:pass"],
)
