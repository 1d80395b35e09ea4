"""Tags and rules for the tests of the CUDA backend."""

load("//tools:rules.bzl", "xla_cc_test")

def cuda_test_tags(nvidia_only = False):
    """The tags of every CUDA test, so that --test_tag_filters=cuda selects them all and -cuda drops them.

    Args:
      nvidia_only: Whether the test looks at what only NVIDIA's GPUs have, such as PTX, cuBLAS or cuDNN.

    Returns:
      A list of tags.
    """
    return ["cuda"] + (["no_rocm"] if nvidia_only else [])

def gpu_codegen_cc_test(name, deps = [], nvidia_only = False):
    """A test of NAME.cc, which uses GpuCodegenTest and needs no GPU."""
    xla_cc_test(
        name = name,
        tags = cuda_test_tags(nvidia_only),
        deps = deps + ["//xla/backends/cuda/tests:gpu_codegen_test"],
    )
