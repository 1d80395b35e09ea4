load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "executable",
    hdrs = [
        "compile_options.h",
        "executable.h",
    ],
    deps = ["//xla/ir"],
)

xla_library(
    name = "calling_convention",
    hdrs = ["calling_convention.h"],
)

xla_library(
    name = "trace",
    srcs = ["trace.cc"],
    hdrs = ["trace.h"],
    implementation_deps = ["//xla/runtime:threads"],
    deps = ["//xla/ir"],
)

xla_library(
    name = "custom_call",
    srcs = ["custom_call.cc"],
    hdrs = ["custom_call.h"],
    implementation_deps = ["//xla/runtime:threads"],
    visibility = ["//visibility:public"],
    deps = [":executable"],
)

xla_cc_test(
    name = "custom_call_test",
    deps = [":custom_call"],
)

xla_library(
    name = "byte_stream",
    hdrs = ["byte_stream.h"],
)

xla_library(
    name = "stored_program",
    srcs = [
        "build_id.cc",
        "stored_program.cc",
    ],
    hdrs = [
        "build_id.h",
        "stored_program.h",
    ],
    implementation_deps = [
        ":byte_stream",
        "//xla/ir:printer",
        "//xla/runtime:threads",
        "//xla/text",
    ],
    linkopts = ["-Wl,--build-id=sha1"],
    deps = ["//xla/ir"],
)

xla_library(
    name = "run_observer",
    hdrs = ["run_observer.h"],
)
