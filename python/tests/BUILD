load("@programs//:defs.bzl", "PATHS", "needs")
load("//tools:rules.bzl", "pytest_test")
load("//xla/backends/cuda/tests:build_defs.bzl", "cuda_test_tags", "pytest_test_on_device")

py_library(
    name = "programs",
    testonly = True,
    srcs = ["programs.py"],
    imports = ["."],
    deps = ["//python/ferrule"],
)

[
    pytest_test(
        name = name,
        env = {"XLA_FLAGS": "--xla_force_host_platform_device_count=4"},
        deps = [":programs"],
    )
    for name in [
        "array_test",
        "executable_test",
        "feeds_test",
        "multiple_devices_on_host_test",
        "process_test",
        "stream_pool_test",
    ]
]

pytest_test(
    name = "saving_test",
    data = ["version_1.ferrule"],
    deps = [":programs"],
)

pytest_test(
    name = "small_stack_test",
    env = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"},
    deps = [
        ":command_line",
        ":programs",
    ],
)

pytest_test(
    name = "lapack_test",
    deps = ["//python/ferrule"],
)

pytest_test(
    name = "builder_test",
    deps = ["//python/ferrule"],
)

[
    pytest_test(
        name = name,
        deps = ["//python/ferrule"],
    )
    for name in [
        "against_xla_test",
        "in_place_test",
        "precision_test",
        "xla_dumps_test",
    ]
]

cc_binary(
    name = "ffi_handlers.so",
    testonly = True,
    srcs = ["ffi_handlers.cc"],
    copts = [
        "-O0",
        "-fvisibility=default",
    ],
    linkshared = True,
)

pytest_test(
    name = "products_test",
    env = {"JAX_PLATFORMS": "ferrule,cpu"},
    deps = ["//python/ferrule"],
)

pytest_test(
    name = "jax_test",
    data = [":ffi_handlers.so"],
    env = {
        "JAX_NUM_CPU_DEVICES": "2",
        "JAX_PLATFORMS": "ferrule,cpu",
    },
    deps = ["//python/ferrule"],
)

pytest_test(
    name = "jax_process_test",
    deps = ["//python/ferrule"],
)

pytest_test(
    name = "drop_in_test",
    env = {
        "JAX_NUM_CPU_DEVICES": "4",
        "JAX_PLATFORMS": "ferrule",
    },
    deps = [
        ":command_line",
        ":perfetto",
    ],
)

py_library(
    name = "perfetto",
    testonly = True,
    srcs = ["perfetto.py"],
    imports = ["."],
)

pytest_test(
    name = "formats_test",
    deps = [":command_line"],
)

pytest_test(
    name = "compare_test",
    deps = [":command_line"],
)

pytest_test(
    name = "export_test",
    data = [
        "//examples:sources",
        "//python/ferrule:_export_runtime_aarch64",
        "//tools:emulate",
    ],
    deps = [
        ":command_line",
        ":programs",
    ],
)

py_library(
    name = "command_line",
    testonly = True,
    srcs = ["command_line.py"],
    imports = ["."],
    deps = ["//python/ferrule"],
)

pytest_test(
    name = "cli_test",
    srcs = [
        "cli_test.py",
        "inputs_test.py",
        "profile_test.py",
    ],
    data = ["//:pyproject.toml"],
    deps = [
        ":command_line",
        ":perfetto",
    ],
)

pytest_test(
    name = "profile_process_test",
    deps = [":command_line"],
)

pytest_test(
    name = "jax_libraries_test",
    env = {"JAX_PLATFORMS": "ferrule"},
    deps = ["//python/ferrule"],
)

pytest_test(
    name = "report_page_test",
    env = {name.upper(): path for name, path in PATHS.items()},
    target_compatible_with = needs("chromium", "dot"),
    deps = [":command_line"],
)

CUDA_TESTS = [
    "cuda_test.py",
    "feeds_test.py",
    "stream_pool_test.py",
]

pytest_test(
    name = "cuda_test",
    srcs = CUDA_TESTS,
    env = {"FERRULE_TEST_PLATFORM": "cuda_sim"},
    tags = cuda_test_tags(),
    deps = [":programs"],
)

pytest_test_on_device(
    name = "cuda_device_test",
    srcs = CUDA_TESTS,
    env = {"FERRULE_TEST_PLATFORM": "cuda"},
    deps = [":programs"],
)

pytest_test(
    name = "cuda_jax_test",
    tags = cuda_test_tags(),
    deps = ["//python/ferrule"],
)

pytest_test(
    name = "collectives_test",
    env = {"XLA_FLAGS": "--xla_force_host_platform_device_count=8"},
    deps = [":programs"],
)

py_library(
    name = "jax_collectives",
    testonly = True,
    srcs = ["jax_collectives.py"],
    imports = ["."],
    deps = ["//python/ferrule"],
)

pytest_test(
    name = "jax_sharding_test",
    env = {
        "JAX_NUM_CPU_DEVICES": "8",
        "JAX_PLATFORMS": "ferrule,cpu",
    },
    deps = [":jax_collectives"],
)

pytest_test(
    name = "jax_processes_test",
    timeout = "long",
    data = ["//examples:data_parallel.py"],
    deps = [":jax_collectives"],
)
