load("//tools:rules.bzl", "xla_cc_test", "xla_library")

xla_library(
    name = "base",
    srcs = [
        "huge_pages.cc",
        "integers.cc",
    ],
    hdrs = [
        "huge_pages.h",
        "integers.h",
        "status.h",
    ],
    visibility = ["//visibility:public"],
)

xla_library(
    name = "interruption",
    srcs = ["interruption.cc"],
    hdrs = ["interruption.h"],
    visibility = ["//visibility:public"],
)

xla_library(
    name = "stack",
    srcs = [
        "fiber.cc",
        "stack.cc",
    ],
    hdrs = [
        "fiber.h",
        "stack.h",
    ],
    visibility = ["//xla:internal"],
)

xla_cc_test(
    name = "stack_test",
    deps = [":stack"],
)
