load("//python:versions.bzl", "PYTHON_VERSIONS")
load(":contents.bzl", "wheel_contents")

[
    (
        cc_binary(
            name = "core_%s.so" % version,
            additional_linker_inputs = [
                "rarely_used.lds",
                "//python/ferrule:exports.lds",
            ],
            linkopts = [
                "-Wl,--version-script=$(location //python/ferrule:exports.lds)",
                "-Wl,--strip-all",
                # The kernel maps a new file by the megabyte, so a process's memory follows the size of the code in use.
                "-Wl,--icf=all,-z,keep-text-section-prefix",
                "-Wl,-T,$(location rarely_used.lds)",
                # A copy of its own, hidden: the process may have loaded an older libstdc++ already.
                "-l:libstdc++.a",
            ],
            linkshared = True,
            tags = ["manual"],
            deps = ["//python/bindings:bindings_" + version],
        ),
        wheel_contents(
            name = version,
            data = ["//python/ferrule:_export_runtime_aarch64"],
            extension = "core_%s.so" % version,
            package = "//python:environment",
            tags = ["manual"],
        ),
    )
    for version in PYTHON_VERSIONS
]
