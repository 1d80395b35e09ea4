load("//tools:rules.bzl", "pytest_test")

exports_files(glob(["*.md"]))

pytest_test(
    name = "examples_test",
    data = glob(["*.md"]) + [
        "//:README.md",
        "//examples:sources",
        "//examples/cpp_workspace:sources",
        "//python:bin/ferrule",
    ],
    deps = ["//python/ferrule"],
)
