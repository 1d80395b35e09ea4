load("//tools:rules.bzl", "xla_library")

package(default_visibility = ["//xla:compilers"])

xla_library(
    name = "memory",
    srcs = [
        "buffer_assignment.cc",
        "pieces_in_place.cc",
        "regular_scatters.cc",
        "sparse_updates.cc",
        "unstack.cc",
    ],
    hdrs = [
        "buffer_assignment.h",
        "pieces_in_place.h",
        "regular_scatters.h",
        "sparse_updates.h",
        "unstack.h",
    ],
    deps = ["//xla/passes:pass"],
)
