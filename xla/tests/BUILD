load("//tools:rules.bzl", "xla_library")
load(":xla_test.bzl", "xla_test")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "backend_test",
    testonly = True,
    srcs = ["backend_test.cc"],
    hdrs = ["backend_test.h"],
    deps = [
        "//xla/executable",
        "//xla/testing:excerpt",
        "//xla/testing:hlo_test_base",
        "//xla/testing:literal_matchers",
        "//xla/testing:run_module",
    ],
)

xla_library(
    name = "interpreter_backend",
    testonly = True,
    srcs = ["interpreter_backend.cc"],
    deps = [
        ":backend_test",
        "//xla/backends/interpreter",
    ],
    alwayslink = True,
)

xla_library(
    name = "cpu_backend",
    testonly = True,
    srcs = ["cpu_backend.cc"],
    deps = [
        ":backend_test",
        "//xla/backends/cpu",
    ],
    alwayslink = True,
)

xla_library(
    name = "cuda_backend",
    testonly = True,
    srcs = ["cuda_backend.cc"],
    deps = [
        ":backend_test",
        "//xla/backends/cuda/tests:host_memory_adapter",
    ],
    alwayslink = True,
)

xla_test(
    name = "aliasing_test",
)

xla_test(
    name = "operations_test",
    srcs = [
        "array_operations_test.cc",
        "elementwise_operations_test.cc",
        "expanded_operations_test.cc",
    ],
    deps = [
        "//xla/evaluator",
        "//xla/executable:custom_call",
    ],
)

xla_test(
    name = "random_program_test",
    # The interpreter is the reference, so its run only checks the generator.
    backend_args = {
        "cuda_sim": ["--programs=40"],
        "interpreter": ["--programs=40"],
    },
    deps = [
        "//xla/backends/interpreter",
        "//xla/ir:printer",
        "//xla/testing:random_program",
    ],
)

xla_library(
    name = "client_library_test_base",
    testonly = True,
    hdrs = ["client_library_test_base.h"],
    deps = [
        ":backend_test",
        "//xla/builder",
    ],
)

xla_test(
    name = "binop_scaling_test",
    deps = [":client_library_test_base"],
)
