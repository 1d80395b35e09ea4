exports_files(["exports.lds"])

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
    ],
    imports = [".."],
    visibility = ["//visibility:public"],
    deps = ["//python:jax_entry_point"],
)
