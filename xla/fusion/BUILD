load("//tools:rules.bzl", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "fusion",
    srcs = [
        "accumulators.cc",
        "elements.cc",
        "fuse_loops.cc",
        "fusion_groups.cc",
        "nest.cc",
        "stages.cc",
    ],
    hdrs = [
        "accumulators.h",
        "elements.h",
        "fuse_loops.h",
        "fusion_groups.h",
        "nest.h",
        "stages.h",
    ],
    deps = [
        "//xla/loop_ir",
        "//xla/machine:costs",
        "//xla/passes:pass",
    ],
)
