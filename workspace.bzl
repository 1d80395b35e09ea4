"""What a WORKSPACE needs in order to build ferrule: its own, or that of a program which embeds it."""

load("//third_party:programs.bzl", "host_programs")
load("//third_party:toolchain.bzl", "conda_toolchain", "test_headers")

def _shim(ctx):
    for entry in ctx.path(Label("//:WORKSPACE")).dirname.get_child("third_party", "shims", ctx.name).readdir():
        ctx.symlink(entry, entry.basename)

shim = repository_rule(implementation = _shim, local = True)

def ferrule_workspace():
    """Declares and registers the compilers that tools/bazel installs."""
    conda_toolchain(name = "toolchain", cpu = "x86_64")
    conda_toolchain(name = "aarch64_toolchain", cpu = "aarch64")
    test_headers(name = "test_headers", cpu = "x86_64")
    test_headers(name = "aarch64_test_headers", cpu = "aarch64")
    native.register_toolchains("@toolchain//:all", str(Label("//third_party:aarch64_toolchain")))
    host_programs(name = "programs")

    # Bazel's built-in tools load these three. Stand-ins that forward to the native rules keep the build offline.
    for name in ["rules_cc", "rules_python", "bazel_skylib"]:
        if not native.existing_rule(name):
            shim(name = name)
