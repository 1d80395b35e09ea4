load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = [
    "//xla/backends/cpu/interpreter:__pkg__",
    "//xla/backends/cpu/schedule:__pkg__",
    "//xla/backends/cuda/schedule:__pkg__",
    "//xla/codegen:__pkg__",
    "//xla/fusion:__pkg__",
])

xla_library(
    name = "loop_ir",
    srcs = [
        "builder.cc",
        "elementwise_loop.cc",
        "loop_ir.cc",
    ],
    hdrs = [
        "builder.h",
        "elementwise_loop.h",
        "loop_ir.h",
    ],
    deps = ["//xla/analysis"],
)

xla_cc_test(
    name = "loop_ir_test",
    srcs = ["builder_test.cc"],
    deps = [
        ":loop_ir",
        "//xla/testing:filecheck",
    ],
)
