load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "pjrt",
    srcs = [
        "analysis.cc",
        "api.cc",
        "buffer.cc",
        "buffer.h",
        "client.cc",
        "client.h",
        "entry.h",
        "event.cc",
        "event.h",
        "executable.cc",
        "executable.h",
        "execute.cc",
        "layouts.cc",
        "layouts.h",
        "profiler.cc",
        "topology.cc",
        "topology.h",
        "transfer.cc",
    ],
    hdrs = [
        "analysis.h",
        "api.h",
    ],
    implementation_deps = [
        ":formats",
        ":interrupts",
        "//xla/base:stack",
        "//xla/client:loaded_program",
        "//xla/client:replicated_run",
        "//xla/collectives:processes",
        "//xla/executable:stored_program",
        "//xla/executable:trace",
        "//xla/ffi",
        "//xla/inspect",
        "//xla/ir:printer",
        "//xla/passes:pass",
        "//xla/text",
    ],
)

xla_library(
    name = "interrupts",
    srcs = ["interrupts.cc"],
    hdrs = ["interrupts.h"],
    deps = ["//xla/runtime"],
)

xla_library(
    name = "formats",
    srcs = [
        "compile_request.cc",
        "strided_copy.cc",
        "wire_format.cc",
    ],
    hdrs = [
        "compile_request.h",
        "strided_copy.h",
        "wire_format.h",
    ],
    hot = True,
    visibility = ["//visibility:private"],
    deps = [
        "//xla/base",
        "//xla/ir:participants",
        "//xla/ir:sharding",
        "//xla/runtime",
    ],
)

xla_cc_test(
    name = "formats_test",
    deps = [":formats"],
)
