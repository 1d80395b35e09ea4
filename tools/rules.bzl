"""The rules that ferrule's targets are made with."""

load("@toolchain//:settings.bzl", "PRECOMPILED")

_TEST_COPTS = ["-O0", "-include", PRECOMPILED + "/precompiled_test.h"]

def xla_library(name, copts = [], deps = [], testonly = False, **kwargs):
    """A C++ library with Abseil. A test-only one also gets GoogleTest, and is not optimised."""
    native.cc_library(
        name = name,
        copts = (_TEST_COPTS if testonly else ["-include", PRECOMPILED + "/precompiled.h"]) + copts,
        deps = deps + ["//third_party/absl"] + (["//third_party/gtest"] if testonly else []),
        testonly = testonly,
        **kwargs
    )

def xla_cc_test(name, srcs = None, copts = [], deps = [], **kwargs):
    """A GoogleTest binary, made from NAME.cc unless `srcs` is given."""
    native.cc_test(
        name = name,
        srcs = srcs or [name + ".cc"],
        copts = _TEST_COPTS + copts,
        deps = deps + ["//third_party/absl", "//third_party/gtest:main"],
        **kwargs
    )

def pytest_test(name, srcs = None, args = [], mode = [], **kwargs):
    """Runs pytest on NAME.py, or on `srcs`."""
    srcs = srcs or [name + ".py"]
    native.py_test(
        name = name,
        srcs = srcs + ["//tools:test_main.py"],
        main = "//tools:test_main.py",
        args = mode + ["$(location %s)" % src for src in srcs] + args,
        **kwargs
    )

def script_test(name, script = None, **kwargs):
    """Runs NAME.py, or `script`, which passes by ending well."""
    pytest_test(name, srcs = [script or name + ".py"], mode = ["--script"], **kwargs)
