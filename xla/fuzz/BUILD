load("//tools:rules.bzl", "xla_cc_test", "xla_library")

config_setting(
    name = "instrumented",
    define_values = {"coverage": "fuzzer"},
)

cc_library(
    name = "coverage",
    srcs = select({
        ":instrumented": ["coverage.cc"],
        "//conditions:default": [],
    }),
    copts = ["-fno-sanitize=all"],
    linkopts = select({
        ":instrumented": ["-Wl,--wrap=__sanitizer_cov_trace_pc"],
        "//conditions:default": [],
    }),
    visibility = ["//third_party/absl:__pkg__"],
    alwayslink = True,
)

xla_library(
    name = "targets",
    testonly = True,
    srcs = ["targets.cc"],
    hdrs = ["targets.h"],
    deps = [
        "//xla/backends/cpu",
        "//xla/client:loaded_program",
        "//xla/executable:byte_stream",
        "//xla/executable:stored_program",
        "//xla/ir:printer",
        "//xla/testing:run_module",
        "//xla/text",
    ],
)

# Built by tools/fuzz, which defines libfuzzer.
cc_binary(
    name = "fuzzer",
    testonly = True,
    linkopts = ["$(libfuzzer)"],
    tags = ["manual"],
    deps = [":entry_points"],
)

xla_library(
    name = "entry_points",
    testonly = True,
    srcs = ["fuzzer.cc"],
    tags = ["manual"],
    deps = [
        ":targets",
        "//xla/testing:random_program",
        "//xla/text",
    ],
    alwayslink = True,
)

xla_cc_test(
    name = "bad_input_test",
    deps = [
        ":targets",
        "//xla/base:interruption",
        "//xla/ir:program_size",
    ],
)
