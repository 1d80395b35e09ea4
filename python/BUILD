py_binary(
    name = "environment",
    srcs = ["environment.py"],
    visibility = ["//python/wheel:__pkg__"],
    deps = ["//python/ferrule"],
)

# What pip would install. The version is written only in pyproject.toml.
genrule(
    name = "metadata",
    srcs = ["//:pyproject.toml"],
    outs = ["ferrule.dist-info/METADATA"],
    cmd = """sed -n 's/^version = "\\(.*\\)"/Metadata-Version: 2.1\\nName: ferrule\\nVersion: \\1/p' $< > $@""",
)

py_library(
    name = "jax_entry_point",
    srcs = ["_ferrule_jax.py"],
    data = [
        "ferrule.dist-info/entry_points.txt",
        ":metadata",
    ],
    imports = ["."],
    visibility = ["//python/ferrule:__pkg__"],
)

exports_files(["bin/ferrule"])
