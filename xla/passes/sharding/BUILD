load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:compilers"])

xla_library(
    name = "sharding",
    srcs = [
        "decompose.cc",
        "decompose.h",
        "local_operation.cc",
        "local_operation.h",
        "partition.cc",
        "shards.cc",
        "shards.h",
    ],
    hdrs = ["partition.h"],
    deps = [
        "//xla/ir:participants",
        "//xla/ir:sharding",
        "//xla/ir:verifier",
        "//xla/passes/expand",
        "//xla/passes/simplify",
    ],
)

xla_cc_test(
    name = "sharding_test",
    srcs = ["partition_test.cc"],
    deps = [
        ":sharding",
        "//xla/collectives:communicator",
        "//xla/testing:hlo_test_base",
        "//xla/testing:random_program",
    ],
)
