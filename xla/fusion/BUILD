load("//tools:rules.bzl", "xla_library")

package(default_visibility = [
    "//xla/backends/cpu/passes:__subpackages__",
    "//xla/backends/cpu/schedule:__subpackages__",
    "//xla/backends/cuda/passes:__subpackages__",
    "//xla/backends/cuda/schedule:__subpackages__",
])

xla_library(
    name = "fusion",
    srcs = [
        "accumulators.cc",
        "elements.cc",
        "fuse_loops.cc",
        "fusion_groups.cc",
        "nest.cc",
        "reads_first.cc",
        "stages.cc",
    ],
    hdrs = [
        "accumulators.h",
        "elements.h",
        "fuse_loops.h",
        "fusion_groups.h",
        "nest.h",
        "reads_first.h",
        "stages.h",
    ],
    deps = [
        "//xla/loop_ir",
        "//xla/machine:costs",
        "//xla/passes:pass",
    ],
)
