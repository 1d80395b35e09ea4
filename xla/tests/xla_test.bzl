"""Tests that run on several backends."""

load("//tools:rules.bzl", "xla_library")
load("//xla/backends/cuda/tests:build_defs.bzl", "cuda_test_tags", "on_device")

BACKENDS = ["interpreter", "cpu", "cuda_sim"]

def xla_test(name, srcs = None, deps = [], backends = BACKENDS, backend_args = {}, args = [], tags = [], **kwargs):
    """Makes the test NAME_BACKEND for each backend, and the suite NAME of them all.

    They share one binary, because linking a code generator is slow.

    Args:
      name: The suite's name.
      srcs: GoogleTest sources that use //xla/tests:backend_test. NAME.cc by default.
      deps: Their other dependencies.
      backends: Entries of BACKENDS, or "cuda", whose test needs a GPU.
      backend_args: More flags for the tests of some backends, such as {"cpu": ["--programs=10"]}.
      args: Flags for every test.
      tags: For every test.
      **kwargs: For every test.
    """
    for backend in backend_args:
        if backend not in backends:
            fail("backend_args names %s, which is not among the backends of %s" % (backend, name))
    manual = [tag for tag in tags if tag == "manual"]
    xla_library(
        name = name + "_cases",
        testonly = True,
        srcs = srcs or [name + ".cc"],
        tags = manual,
        deps = deps + ["//xla/tests:backend_test"],
        alwayslink = True,
    )
    native.cc_binary(
        name = name + "_binary",
        testonly = True,
        tags = manual,
        deps = [name + "_cases"] + depset(["//xla/tests:%s_backend" % backend.removesuffix("_sim") for backend in backends]).to_list(),
    )
    for backend in backends:
        more_tags = [tag for tag in cuda_test_tags() if backend == "cuda_sim" and tag not in tags]
        native.sh_test(
            name = "%s_%s" % (name, backend),
            srcs = [name + "_binary"],
            args = ["--backend=" + backend] + args + backend_args.get(backend, []),
            **((on_device(tags) if backend == "cuda" else {"tags": tags + more_tags}) | kwargs)
        )
    native.test_suite(name = name, tags = manual, tests = ["%s_%s" % (name, backend) for backend in backends])
