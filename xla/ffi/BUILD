load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "ffi",
    srcs = [
        "call_frame.cc",
        "call_frame.h",
        "handler.cc",
        "services.cc",
        "services.h",
    ],
    hdrs = ["handler.h"],
    implementation_deps = [
        "//xla/collectives:communicator",
        "//xla/runtime",
        "//xla/runtime:float_mode",
        "//xla/text:dictionary",
    ],
    deps = ["//xla/executable:custom_call"],
)
