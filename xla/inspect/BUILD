load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "inspect",
    srcs = [
        "core_model.cc",
        "cost.cc",
        "profile.cc",
        "stages.cc",
    ],
    hdrs = [
        "core_model.h",
        "cost.h",
        "profile.h",
        "stages.h",
    ],
    implementation_deps = [
        "//xla/executable:run_observer",
    ],
    deps = [
        "//xla/backends/cuda/runtime:library_calls",
        "//xla/executable",
        "//xla/passes:compile_observer",
        "//xla/passes/memory",
        "//xla/runtime:thread_pool",
        "//xla/runtime:threads",
    ],
)

xla_cc_test(
    name = "core_model_test",
    deps = [":inspect"],
)
