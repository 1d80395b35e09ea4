"""Compiles the same sources once for each instruction set."""

load("@toolchain//:settings.bzl", "PRECOMPILED")
load("//third_party:toolchain.bzl", "HIGHWAY_FLAGS", "MICROKERNEL_FLAGS")
load("//tools:rules.bzl", "ROOMY_COPTS")

_X86_FLAGS = MICROKERNEL_FLAGS["x86_64"]
_COPTS = ROOMY_COPTS + HIGHWAY_FLAGS + ["-include", PRECOMPILED + "/precompiled_highway.h"]

def builds_of(names):
    """The labels of every copy of these libraries."""
    return [":%s_%d" % (name, build) for name in names for build in range(len(_X86_FLAGS))]

def per_instruction_set_library(name, srcs, hdrs, deps, visibility = ["//visibility:private"]):
    """A library of `srcs`, which include vectors.h. AArch64 has only the first copy."""
    for instruction_set, flags in enumerate(_X86_FLAGS):
        native.cc_library(
            name = "%s_%d" % (name, instruction_set),
            srcs = srcs + hdrs + ["vectors.h"],
            copts = _COPTS + select({"@platforms//cpu:x86_64": flags, "//conditions:default": []}),
            local_defines = ["XLA_INSTRUCTION_SET=%d" % instruction_set],
            implementation_deps = ["//third_party/highway"],
            deps = deps,
            visibility = ["//visibility:private"],
        )
    native.cc_library(
        name = name,
        hdrs = hdrs,
        deps = select({"@platforms//cpu:x86_64": builds_of([name]), "//conditions:default": builds_of([name])[:1]}),
        visibility = visibility,
    )
