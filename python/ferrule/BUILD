load("//xla/export:runtime.bzl", "export_runtime")

exports_files(["exports.lds"])

export_runtime(
    name = "_export_runtime",
    library = "//xla/export:runtime",
)

# It needs another compiler, so in a checkout `ferrule export` builds it on first use.
export_runtime(
    name = "_export_runtime_aarch64",
    library = "//xla/export:runtime",
    platform = "@ferrule//third_party:aarch64",
    visibility = ["//python:__subpackages__"],
)

cc_binary(
    name = "_core.so",
    additional_linker_inputs = ["exports.lds"],
    linkopts = ["-Wl,--version-script=$(location exports.lds)"],
    linkshared = True,
    deps = ["//python/bindings"],
)

py_library(
    name = "ferrule",
    srcs = glob(["**/*.py"]),
    data = [
        "_core.pyi",
        "py.typed",
        ":_core.so",
        ":_export_runtime",
    ] + glob(["_profile/report.*"]),
    imports = [".."],
    visibility = ["//visibility:public"],
    deps = ["//python:jax_entry_point"],
)
