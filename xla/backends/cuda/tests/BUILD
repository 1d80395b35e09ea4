load("//tools:rules.bzl", "xla_library")
load("//xla/tests:xla_test.bzl", "xla_test")
load(":build_defs.bzl", "cuda_test_tags", "gpu_codegen_cc_test")

package(default_visibility = [":friends"])

package_group(
    name = "friends",
    includes = ["//xla:internal"],
)

filegroup(
    name = "c_srcs",
    data = glob([
        "**/*.cc",
        "**/*.h",
    ]),
)

xla_library(
    name = "host_memory_adapter",
    testonly = True,
    srcs = ["host_memory_adapter.cc"],
    hdrs = ["host_memory_adapter.h"],
    deps = [
        "//xla/backends/cuda",
        "//xla/executable",
        "//xla/runtime",
    ],
)

xla_library(
    name = "gpu_codegen_test",
    testonly = True,
    srcs = ["gpu_codegen_test.cc"],
    hdrs = ["gpu_codegen_test.h"],
    deps = [
        ":host_memory_adapter",
        "//xla/backends/cuda/passes",
        "//xla/backends/cuda/sim:simulator",
        "//xla/evaluator",
        "//xla/ir:printer",
        "//xla/testing:filecheck",
        "//xla/testing:hlo_test_base",
        "//xla/testing:literal_matchers",
        "//xla/testing:run_module",
    ],
)

gpu_codegen_cc_test(name = "gpu_alignment_test")

gpu_codegen_cc_test(
    name = "gpu_atomic_test",
    nvidia_only = True,
)

gpu_codegen_cc_test(name = "gpu_copy_test")

gpu_codegen_cc_test(
    name = "gpu_ftz_test",
    nvidia_only = True,
)

gpu_codegen_cc_test(name = "gpu_index_test")

gpu_codegen_cc_test(name = "gpu_input_fusible_slice_test")

gpu_codegen_cc_test(
    name = "gpu_kernel_tiling_test",
    nvidia_only = True,
    deps = [":reduction_programs"],
)

gpu_codegen_cc_test(
    name = "gpu_ldg_test",
    nvidia_only = True,
)

gpu_codegen_cc_test(name = "gpu_noalias_test")

gpu_codegen_cc_test(name = "gpu_unrolling_test")

gpu_codegen_cc_test(
    name = "reduction_vectorization_test",
    nvidia_only = True,
)

GPU_BACKENDS = [
    "cuda",
    "cuda_sim",
]

xla_test(
    name = "gpu_infeed_test",
    backends = GPU_BACKENDS,
    deps = [
        "//xla/builder",
        "//xla/client",
    ],
)

xla_test(
    name = "gpu_convolution_regression_test",
    backend_args = {
        backend: [
            "--xla_enable_hlo_passes_only=layout-assignment,gpu-conv-algorithm-picker",
            "--xla_gpu_crash_on_verification_failures=true",
        ]
        for backend in GPU_BACKENDS
    },
    backends = GPU_BACKENDS,
    tags = cuda_test_tags(nvidia_only = True) + ["manual"],
    deps = [
        "//xla/backends/cuda",
        "//xla/backends/cuda/passes:library_calls",
    ],
)

xla_library(
    name = "reduction_programs",
    testonly = True,
    hdrs = ["reduction_programs.h"],
)

gpu_codegen_cc_test(
    name = "convolution_rewrite_test",
    nvidia_only = True,
)

gpu_codegen_cc_test(
    name = "tensor_core_test",
    nvidia_only = True,
)

gpu_codegen_cc_test(
    name = "gemm_rewrite_test",
    nvidia_only = True,
)

gpu_codegen_cc_test(
    name = "gpu_fusion_test",
    deps = ["//xla/testing:random_program"],
)

[
    gpu_codegen_cc_test(
        name = name,
        deps = [":reduction_programs"],
    )
    for name in [
        "reduction_degenerate_dim_remover_test",
        "reduction_dimension_grouper_test",
        "reduction_layout_normalizer_test",
        "tree_reduction_rewriter_test",
    ]
]
