load("//tools:rules.bzl", "xla_library")

xla_library(
    name = "base",
    srcs = ["integers.cc"],
    hdrs = [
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
