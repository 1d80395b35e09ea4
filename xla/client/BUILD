load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "loaded_program",
    srcs = [
        "backends.cc",
        "backends.h",
        "compile_flags.cc",
        "loaded_program.cc",
    ],
    hdrs = [
        "compile_flags.h",
        "loaded_program.h",
        "options.h",
    ],
    implementation_deps = [
        "//xla/backends/cpu",
        "//xla/backends/interpreter",
        "//xla/base:interruption",
        "//xla/base:stack",
        "//xla/collectives:communicator",
        "//xla/executable:custom_call",
        "//xla/executable:stored_program",
        "//xla/inspect",
    ],
    deps = [
        "//xla/backends/cuda",
        "//xla/executable",
        "//xla/passes/sharding",
        "//xla/runtime",
    ],
)

xla_library(
    name = "replicated_run",
    srcs = ["replicated_run.cc"],
    hdrs = ["replicated_run.h"],
    implementation_deps = [
        "//xla/base:stack",
        "//xla/collectives:processes",
    ],
    deps = [
        ":loaded_program",
        "//xla/collectives:communicator",
    ],
)

xla_library(
    name = "client",
    srcs = ["local_client.cc"],
    hdrs = [
        "local_client.h",
        "shaped_buffer.h",
    ],
    implementation_deps = [
        ":replicated_run",
        "//xla/base:stack",
        "//xla/text",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":loaded_program",
        "//xla/builder:xla_computation",
    ],
)

FOUR_DEVICES = {"XLA_FLAGS": "--xla_force_host_platform_device_count=4"}

xla_cc_test(
    name = "local_client_test",
    env = FOUR_DEVICES,
    deps = [
        ":client",
        "//xla/builder",
        "//xla/executable:custom_call",
    ],
)

xla_cc_test(
    name = "multiple_devices_on_host_test",
    env = FOUR_DEVICES,
    deps = [
        ":client",
        "//xla/builder",
    ],
)
