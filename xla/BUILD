package_group(
    name = "internal",
    packages = [
        "//python/bindings",
        "//xla/...",
    ],
)

# Those that may run passes over HLO. A backend's runtime sees only its plan.
package_group(
    name = "compilers",
    packages = [
        "//xla/backends/cpu",
        "//xla/backends/cpu/passes",
        "//xla/backends/cpu/schedule",
        "//xla/backends/cuda",
        "//xla/backends/cuda/passes",
        "//xla/backends/cuda/schedule",
        "//xla/client",
        "//xla/export",
        "//xla/inspect",
        "//xla/passes/...",
    ],
)
