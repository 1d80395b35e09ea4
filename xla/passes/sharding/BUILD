load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:compilers"])

xla_library(
    name = "sharding",
    srcs = ["partition.cc"],
    hdrs = ["partition.h"],
    deps = [
        "//xla/ir:participants",
        "//xla/ir:sharding",
        "//xla/ir:verifier",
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
