py_binary(
    name = "environment",
    srcs = ["environment.py"],
    visibility = ["//python/wheel:__pkg__"],
    deps = ["//python/ferrule"],
)

py_library(
    name = "jax_entry_point",
    srcs = ["_ferrule_jax.py"],
    data = glob(["ferrule.dist-info/*"]),
    imports = ["."],
    visibility = ["//python/ferrule:__pkg__"],
)

exports_files(["bin/ferrule"])
