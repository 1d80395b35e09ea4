load("@toolchain//:settings.bzl", "PREFIX")
load("//tools:rules.bzl", "xla_library")

package(default_visibility = ["//xla/backends/cpu/runtime:__pkg__"])

cc_binary(
    name = "make_operation_table",
    srcs = [
        "make_operation_table.cc",
        "operation_table.h",
    ],
    deps = [
        "//xla/codegen:generate",
        "//xla/codegen:machine_code",
        "//xla/ir:shape_inference",
    ],
)

# The program is a source, not a tool, so that Bazel does not build the code generator a second time for the host.
genrule(
    name = "operation_table_files",
    srcs = [":make_operation_table"],
    outs = [
        "operation_table.cc",
        "liboperations.a",
    ],
    cmd = select({
        "@platforms//cpu:aarch64": "FERRULE_TOOLCHAIN='%s' $(location //tools:emulate) $< $(OUTS)" % PREFIX,
        "//conditions:default": "ASAN_OPTIONS=detect_leaks=0 $< $(OUTS)",
    }),
    tools = ["//tools:emulate"],
)

xla_library(
    name = "interpreter",
    srcs = [
        "loop_interpreter.cc",
        "operation_table.h",
        ":operation_table_files",
    ],
    hdrs = ["loop_interpreter.h"],
    deps = [
        "//xla/executable:calling_convention",
        "//xla/loop_ir",
        "//xla/machine",
    ],
)
