load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "analysis",
    srcs = [
        "dimensions.cc",
        "index.cc",
        "index_maps.cc",
        "loop_analysis.cc",
        "match.cc",
        "reducers.cc",
        "value_range.cc",
    ],
    hdrs = [
        "dimensions.h",
        "index.h",
        "index_maps.h",
        "loop_analysis.h",
        "match.h",
        "reducers.h",
        "value_range.h",
    ],
    deps = ["//xla/ir"],
)

xla_cc_test(
    name = "analysis_test",
    srcs = ["index_test.cc"],
    deps = [":analysis"],
)
