"""Compiles the same sources once for each instruction set."""

_X86_FLAGS = {
    "Avx2": ["-mavx2", "-mfma", "-mbmi", "-mbmi2"],
    "Avx512": ["-mavx512f", "-mavx512vl", "-mavx512dq", "-mavx512bw", "-mfma", "-mbmi", "-mbmi2"],
    "Baseline": [],
}

def per_instruction_set_library(name, srcs, hdrs, deps):
    """A library of `srcs`, which include simd.h. On other processors than x86, every copy is a baseline one."""
    for instruction_set, flags in _X86_FLAGS.items():
        native.cc_library(
            name = "%s_%s" % (name, instruction_set.lower()),
            srcs = srcs + hdrs + ["simd.h"],
            copts = select({":x86": flags, "//conditions:default": []}),
            local_defines = ["XLA_INSTRUCTION_SET=k" + instruction_set],
            deps = deps,
            visibility = ["//visibility:private"],
        )
    native.cc_library(
        name = name,
        hdrs = hdrs,
        deps = [":%s_%s" % (name, instruction_set.lower()) for instruction_set in _X86_FLAGS],
        visibility = ["//visibility:private"],
    )
