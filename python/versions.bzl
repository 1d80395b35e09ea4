"""The versions of Python that wheels are built for. Only the bindings are compiled for each."""

load("@toolchain//:settings.bzl", "PREFIX")
load("//tools:rules.bzl", "xla_library")

PYTHON_VERSIONS = ["3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"]
_DEVELOPMENT_VERSION = "3.12"

# NumPy's headers are the same for every Python.
_NUMPY_HEADERS = "%s/lib/python%s/site-packages/numpy/_core/include" % (PREFIX, _DEVELOPMENT_VERSION)

def library_for_each_python(name, visibility, **kwargs):
    """NAME for the toolchain's Python, and NAME_3.11 and so on for the wheels."""

    def library(name, prefix, version, tags):
        copts = ["-isystem%s/include/python%s" % (prefix, version), "-isystem" + _NUMPY_HEADERS]
        xla_library(name = name, copts = copts, tags = tags, visibility = visibility, **kwargs)

    library(name, PREFIX, _DEVELOPMENT_VERSION, [])
    for version in PYTHON_VERSIONS:
        if version == _DEVELOPMENT_VERSION:
            native.alias(name = "%s_%s" % (name, version), actual = name, visibility = visibility)
        else:
            # toolchain.python_prefix installs these on demand.
            library("%s_%s" % (name, version), "%s/lib/pythons/%s" % (PREFIX, version), version, ["manual"])
