load("//tools:rules.bzl", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "collective",
    srcs = [
        "collective.cc",
        "fingerprint.cc",
    ],
    hdrs = [
        "collective.h",
        "fingerprint.h",
    ],
    implementation_deps = [
        "//xla/kernels:combine_ukernel",
        "//xla/kernels:instruction_set",
    ],
    deps = ["//xla/ir:participants"],
)

xla_library(
    name = "processes",
    srcs = ["processes.cc"],
    hdrs = [
        "processes.h",
        "scratch_buffer.h",
    ],
    implementation_deps = ["//xla/runtime:threads"],
    linkopts = ["-ldl"],
)

xla_library(
    name = "communicator",
    srcs = [
        "communicator.cc",
        "fiber_group.cc",
        "fiber_group.h",
        "rendezvous.cc",
        "rendezvous.h",
    ],
    hdrs = ["communicator.h"],
    implementation_deps = [
        ":processes",
        "//xla/runtime",
    ],
    deps = [
        ":collective",
        "//xla/base:stack",
        "//xla/runtime:float_mode",
    ],
)
