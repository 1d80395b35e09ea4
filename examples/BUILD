load("//xla/backends/cuda/tests:build_defs.bzl", "cuda_test_tags")

py_test(
    name = "stream_batches",
    srcs = ["stream_batches.py"],
    deps = ["//python/ferrule"],
)

py_test(
    name = "compare_with_xla",
    srcs = ["compare_with_xla.py"],
    deps = ["//python/ferrule"],
)

py_test(
    name = "jax_spiral_classifier",
    srcs = ["jax_spiral_classifier.py"],
    env = {"JAX_PLATFORMS": "ferrule"},
    deps = ["//python/ferrule"],
)

py_test(
    name = "jax_spiral_classifier_cuda_sim",
    srcs = ["jax_spiral_classifier.py"],
    env = {"JAX_PLATFORMS": "ferrule_cuda_sim"},
    main = "jax_spiral_classifier.py",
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

py_test(
    name = "data_parallel",
    srcs = ["data_parallel.py"],
    deps = ["//python/ferrule"],
)
