cc_test(
    name = "affine",
    srcs = ["affine.cc"],
    deps = [
        "@ferrule//xla/builder",
        "@ferrule//xla/client",
    ],
)

filegroup(
    name = "sources",
    srcs = [
        "WORKSPACE",
        "affine.cc",
    ],
    visibility = ["//visibility:public"],
)
