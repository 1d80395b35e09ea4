load("//tools:rules.bzl", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "inspect",
    srcs = [
        "cost.cc",
        "profile.cc",
        "stages.cc",
    ],
    hdrs = [
        "cost.h",
        "profile.h",
        "stages.h",
    ],
    implementation_deps = [
        "//xla/backends/cpu:library_calls",
        "//xla/backends/cuda/passes:library_calls",
        "//xla/executable:run_observer",
        "//xla/passes:buffer_plan",
    ],
    deps = [
        "//xla/executable",
        "//xla/passes:compile_observer",
        "//xla/runtime:threads",
    ],
)
