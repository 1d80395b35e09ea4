"""The rules that ferrule's targets are made with."""

load("@toolchain//:settings.bzl", "PRECOMPILED")

# GCC then seldom collects its garbage.
ROOMY_COPTS = ["--param=ggc-min-heapsize=800000"]

_TEST_COPTS = ROOMY_COPTS + ["-O0", "-include", PRECOMPILED + "/precompiled_test.h"]

# These passes slow the build, and only inner loops would repay them.
_COPTS = ROOMY_COPTS + ["-fno-gcse", "-fno-ipa-sra", "-fno-schedule-insns2", "-fno-tree-pre"]

# What each call of a program goes through, or loops over arrays. The rest runs while a program compiles, where most of
# the time goes to LLVM, and is built a third sooner. The -m flags keep the precompiled header valid.
_HOT_PACKAGES = ("xla/backends/cpu/interpreter", "xla/backends/cpu/runtime", "xla/base", "xla/kernels", "xla/runtime")
_LIGHT_COPTS = select({
    "@platforms//cpu:x86_64": [
        "-O1",
        "-munroll-only-small-loops",
        "-mvzeroupper",
        "-Wno-uninitialized",  # A false alarm in Abseil's vectors.
        "-fno-dse",
        "-fno-ipa-modref",
        "-fno-thread-jumps",
        "-fno-tree-dominator-opts",
        "-fno-tree-loop-optimize",
        "-fno-tree-pta",
    ],
    "//conditions:default": [],
})

# More would keep one core waiting for the other, and make each edit cost more.
_MAX_FILES_IN_UNIT = 12

def _unity_sources(name, srcs, tags):
    """Joins the source files into a few. Half of a file's time goes to what its headers make it instantiate."""
    files = [src for src in srcs if src.endswith(".cc")]
    if len(files) < 2:
        return srcs
    count = (len(files) - 1) // _MAX_FILES_IN_UNIT + 1
    units = ["%s_unit%d.cc" % (name, number) for number in range(count)]
    for number, unit in enumerate(units):
        native.genrule(
            name = unit.removesuffix(".cc"),
            srcs = files[number::count],
            outs = [unit],
            cmd = """for file in $(SRCS); do echo "#line 1 \\"$$file\\""; cat $$file; done > $@""",
            tags = tags,
            visibility = ["//visibility:private"],
        )
    return units + [src for src in srcs if src not in files]

def xla_library(name, srcs = [], copts = [], deps = [], testonly = False, unity = True, hot = None, tags = [], **kwargs):
    """A C++ library with Abseil. A test-only one also gets GoogleTest, and is not optimised.

    Any other is a unity build, so its files cannot give one name to two private things. It is fully
    optimised if it is `hot`, which by default follows from its package.
    """
    own_copts = _COPTS + ["-include", PRECOMPILED + "/precompiled.h"]
    if not (native.package_name().startswith(_HOT_PACKAGES) if hot == None else hot):
        own_copts = own_copts + _LIGHT_COPTS
    native.cc_library(
        name = name,
        srcs = _unity_sources(name, srcs, tags) if unity and not testonly else srcs,
        tags = tags,
        copts = (_TEST_COPTS if testonly else own_copts) + copts,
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
