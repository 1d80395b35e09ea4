load("//tools:rules.bzl", "xla_library")

package(default_visibility = ["//xla:compilers"])

xla_library(
    name = "memory",
    srcs = [
        "buffer_assignment.cc",
        "one_hot.cc",
        "pieces_in_place.cc",
        "sparse_updates.cc",
        "unstack.cc",
    ],
    hdrs = [
        "buffer_assignment.h",
        "one_hot.h",
        "pieces_in_place.h",
        "sparse_updates.h",
        "unstack.h",
    ],
    deps = ["//xla/passes:pass"],
)
