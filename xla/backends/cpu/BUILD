load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "library_calls",
    hdrs = ["library_calls.h"],
    deps = ["//xla/ir:shape"],
)

xla_library(
    name = "generic_arithmetic",
    srcs = ["generic_arithmetic.cc"],
    hdrs = ["generic_arithmetic.h"],
    deps = ["//xla/ir"],
)

xla_library(
    name = "generic_views",
    srcs = ["generic_views.cc"],
    hdrs = ["generic_views.h"],
    deps = [
        ":library_calls",
        "//xla/ir",
    ],
)

xla_library(
    name = "library_kernels",
    srcs = [
        "generic_kernels.cc",
        "generic_kernels.h",
        "library_kernels.cc",
    ],
    hdrs = ["library_kernels.h"],
    implementation_deps = [
        ":generic_arithmetic",
        ":library_calls",
        "//xla/ir:shape",
        "//xla/kernels:contraction",
        "//xla/kernels:fft",
        "//xla/kernels:scan",
        "//xla/kernels:sort",
        "//xla/runtime:thread_pool",
    ],
    deps = [
        "//xla/base",
        "//xla/executable:calling_convention",
    ],
)

xla_library(
    name = "library_rewriter",
    srcs = [
        "library_contractions.cc",
        "library_rewriter.cc",
        "library_rules.h",
        "library_sorts.cc",
    ],
    hdrs = ["library_rewriter.h"],
    implementation_deps = [
        ":generic_views",
        ":library_calls",
        "//xla/kernels:contraction",
        "//xla/kernels:scan",
        "//xla/kernels:sort",
    ],
    deps = ["//xla/passes:pass"],
)

xla_cc_test(
    name = "library_rewriter_test",
    deps = [
        ":library_kernels",
        ":library_rewriter",
        "//xla/evaluator",
        "//xla/ir:verifier",
        "//xla/kernels:test_support",
        "//xla/testing:hlo_test_base",
        "//xla/testing:literal_matchers",
    ],
)

xla_library(
    name = "lowering",
    srcs = [
        "generic_rewriter.cc",
        "generic_rewriter.h",
        "lower_program.cc",
        "pipeline.cc",
    ],
    hdrs = [
        "lower_program.h",
        "pipeline.h",
        "plan.h",
    ],
    implementation_deps = [
        ":generic_views",
        ":library_calls",
        "//xla/base:interruption",
        "//xla/collectives:collective",
    ],
    deps = [
        ":generic_arithmetic",
        ":library_rewriter",
        "//xla/codegen:target",
        "//xla/loops:fusion",
        "//xla/loops:sequential",
        "//xla/passes:analysis",
        "//xla/passes:buffer_plan",
        "//xla/passes:compile_observer",
        "//xla/passes:expand",
        "//xla/passes:simplify",
    ],
)

xla_library(
    name = "code_cache",
    srcs = ["code_cache.cc"],
    hdrs = ["code_cache.h"],
    implementation_deps = ["//xla/codegen:generate"],
    deps = [
        "//xla/codegen:target",
        "//xla/loops:loop_ir",
        "//xla/runtime:threads",
    ],
)

xla_library(
    name = "generate_objects",
    srcs = ["generate_objects.cc"],
    hdrs = [
        "generate_objects.h",
        "saved_code.h",
    ],
    implementation_deps = [
        "//xla/base:interruption",
        "//xla/codegen:generate",
        "//xla/runtime:thread_pool",
    ],
    deps = [
        ":lowering",
        "//xla/passes:driver",
    ],
)

xla_library(
    name = "steps",
    hdrs = ["steps.h"],
    deps = [
        "//xla/base",
        "//xla/executable:calling_convention",
        "//xla/runtime:thread_pool",
    ],
)

xla_library(
    name = "cpu",
    srcs = [
        "compiler.cc",
        "executable.cc",
        "executable.h",
        "saved_code.cc",
    ],
    hdrs = ["compiler.h"],
    implementation_deps = [
        ":code_cache",
        ":generate_objects",
        ":library_kernels",
        ":lowering",
        ":steps",
        "//xla/codegen:machine_code",
        "//xla/codegen:math_library",
        "//xla/collectives:communicator",
        "//xla/executable:byte_stream",
        "//xla/executable:custom_call",
        "//xla/executable:run_observer",
        "//xla/passes:compile_observer",
        "//xla/passes:driver",
        "//xla/passes:sites",
        "//xla/runtime:float_mode",
        "//xla/runtime:thread_pool",
    ],
    deps = ["//xla/executable"],
)

xla_cc_test(
    name = "code_test",
    srcs = [
        "code_test.cc",
        "generic_rewriter_test.cc",
        "sequential_test.cc",
    ],
    deps = [
        ":code_cache",
        ":cpu",
        ":lowering",
        "//xla/codegen:generate",
        "//xla/executable:custom_call",
        "//xla/passes:compile_observer",
        "//xla/passes:driver",
        "//xla/runtime:thread_pool",
        "//xla/testing:filecheck",
        "//xla/testing:hlo_test_base",
        "//xla/testing:literal_matchers",
        "//xla/testing:run_module",
    ],
)
