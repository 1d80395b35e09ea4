load("//tools:rules.bzl", "script_test")
load("//xla/backends/cuda/tests:build_defs.bzl", "cuda_test_tags")

script_test(
    name = "stream_batches",
    deps = ["//python/ferrule"],
)

script_test(
    name = "compare_with_xla",
    deps = ["//python/ferrule"],
)

script_test(
    name = "jax_spiral_classifier",
    env = {"JAX_PLATFORMS": "ferrule"},
    deps = ["//python/ferrule"],
)

script_test(
    name = "jax_spiral_classifier_cuda_sim",
    env = {"JAX_PLATFORMS": "ferrule_cuda_sim"},
    script = "jax_spiral_classifier.py",
    tags = cuda_test_tags(),
    deps = ["//python/ferrule"],
)

filegroup(
    name = "sources",
    srcs = glob(["**"]),
    visibility = ["//visibility:public"],
)

exports_files([
    "data_parallel.py",
])

script_test(
    name = "data_parallel",
    deps = ["//python/ferrule"],
)
