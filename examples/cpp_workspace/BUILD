cc_test(
    name = "affine",
    srcs = ["affine.cc"],
    deps = [
        "@ferrule//xla/builder",
        "@ferrule//xla/client",
    ],
)

exports_files([
    "WORKSPACE",
    "affine.cc",
])
