"""Compiles the same sources once for each instruction set."""

load("//tools:rules.bzl", "ROOMY_COPTS")

# A Machine's `microkernels` is a position in this list.
_X86_FLAGS = [["-march=x86-64"], ["-march=x86-64-v3"], ["-march=x86-64-v4"]]

def builds_of(names):
    """The labels of every copy of these libraries."""
    return [":%s_%d" % (name, build) for name in names for build in range(len(_X86_FLAGS))]

def per_instruction_set_library(name, srcs, hdrs, deps, visibility = ["//visibility:private"]):
    """A library of `srcs`, which include vectors.h. AArch64 has only the first copy."""
    for instruction_set, flags in enumerate(_X86_FLAGS):
        native.cc_library(
            name = "%s_%d" % (name, instruction_set),
            srcs = srcs + hdrs + ["vectors.h"],
            copts = ROOMY_COPTS + select({"@platforms//cpu:x86_64": flags, "//conditions:default": []}),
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
