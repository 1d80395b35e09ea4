load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "loop_ir",
    srcs = [
        "builder.cc",
        "index.cc",
        "loop_ir.cc",
    ],
    hdrs = [
        "builder.h",
        "index.h",
        "loop_ir.h",
    ],
    deps = ["//xla/ir"],
)

xla_library(
    name = "nest",
    srcs = [
        "accumulators.cc",
        "elements.cc",
        "index_maps.cc",
        "nest.cc",
        "reducers.cc",
    ],
    hdrs = [
        "accumulators.h",
        "elements.h",
        "index_maps.h",
        "nest.h",
        "reducers.h",
    ],
    implementation_deps = ["//xla/base:interruption"],
    deps = [
        ":loop_ir",
        "//xla/passes:plain_reducer",
    ],
)

xla_library(
    name = "kernel",
    srcs = [
        "kernel.cc",
        "lower_nest.cc",
        "schedule.cc",
    ],
    hdrs = [
        "kernel.h",
        "lower_nest.h",
        "schedule.h",
    ],
    deps = [":nest"],
)

xla_library(
    name = "fusion",
    srcs = [
        "assign_layouts.cc",
        "clusters.cc",
        "fuse_loops.cc",
        "fuse_tiles.cc",
        "prepare_loops.cc",
        "stages.cc",
    ],
    hdrs = [
        "assign_layouts.h",
        "clusters.h",
        "fuse_loops.h",
        "fuse_tiles.h",
        "prepare_loops.h",
        "stages.h",
    ],
    implementation_deps = [
        "//xla/base:interruption",
        "//xla/passes:analysis",
    ],
    deps = [
        ":kernel",
        "//xla/passes:pass",
    ],
)

xla_library(
    name = "sequential",
    srcs = [
        "alternate_buffers.cc",
        "batching.cc",
        "batching.h",
        "distribute_loops.cc",
        "split_ensembles.cc",
    ],
    hdrs = [
        "alternate_buffers.h",
        "distribute_loops.h",
        "split_ensembles.h",
    ],
    deps = [
        ":fusion",
        "//xla/passes:formula",
        "//xla/passes:simplify",
    ],
)

xla_cc_test(
    name = "loops_test",
    srcs = [
        "builder_test.cc",
        "fusion_test.cc",
        "index_test.cc",
    ],
    deps = [
        ":fusion",
        "//xla/ir:printer",
        "//xla/testing:filecheck",
        "//xla/testing:hlo_test_base",
        "//xla/testing:pass_test_base",
    ],
)
