load("//tools:rules.bzl", "xla_library")

package(default_visibility = ["//xla:compilers"])

xla_library(
    name = "while",
    srcs = [
        "batching.cc",
        "distribute_loops.cc",
        "trip_counts.cc",
    ],
    hdrs = [
        "batching.h",
        "distribute_loops.h",
        "trip_counts.h",
    ],
    deps = [
        "//xla/machine:costs",
        "//xla/passes:pass",
        "//xla/passes/simplify",
    ],
)
