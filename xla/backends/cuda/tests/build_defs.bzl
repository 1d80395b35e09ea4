"""Tags and rules for the tests of the CUDA backend."""

load("@programs//:defs.bzl", "needs")
load("//tools:rules.bzl", "pytest_test", "xla_cc_test")

def cuda_test_tags(nvidia_only = False):
    """The tags of every CUDA test, so that --test_tag_filters=cuda selects them all and -cuda drops them.

    Args:
      nvidia_only: Whether the test looks at what only NVIDIA's GPUs have, such as PTX, cuBLAS or cuDNN.

    Returns:
      A list of tags.
    """
    return ["cuda"] + (["no_rocm"] if nvidia_only else [])

def on_device(tags = []):
    """The attributes of a test that needs a GPU. Bazel reports it as skipped on a machine that has none."""
    return {
        "env_inherit": ["CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH"],
        "tags": tags + [tag for tag in cuda_test_tags(nvidia_only = True) if tag not in tags] + ["requires-gpu"],
        "target_compatible_with": needs("nvidia-smi"),
    }

def pytest_test_on_device(name, **kwargs):
    """A pytest_test that needs a GPU."""
    pytest_test(name = name, **(on_device() | kwargs))

def gpu_codegen_cc_test(name, deps = [], nvidia_only = False):
    """A test of NAME.cc, which uses GpuCodegenTest and needs no GPU."""
    xla_cc_test(
        name = name,
        tags = cuda_test_tags(nvidia_only),
        deps = deps + ["//xla/backends/cuda/tests:gpu_codegen_test"],
    )
