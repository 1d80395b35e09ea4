"""Compiles the same sources once for each instruction set."""

# A Machine's `microkernels` is a position in this list.
_X86_FLAGS = [["-march=x86-64"], ["-march=x86-64-v3"], ["-march=x86-64-v4"]]

def per_instruction_set_library(name, srcs, hdrs, deps):
    """A library of `srcs`, which include simd.h. On other processors than x86, every copy is a baseline one."""
    for instruction_set, flags in enumerate(_X86_FLAGS):
        native.cc_library(
            name = "%s_%d" % (name, instruction_set),
            srcs = srcs + hdrs + ["simd.h"],
            copts = select({":x86": flags, "//conditions:default": []}),
            local_defines = ["XLA_INSTRUCTION_SET=%d" % instruction_set],
            deps = deps,
            visibility = ["//visibility:private"],
        )
    native.cc_library(
        name = name,
        hdrs = hdrs,
        deps = [":%s_%s" % (name, instruction_set) for instruction_set in range(len(_X86_FLAGS))],
        visibility = ["//visibility:private"],
    )
