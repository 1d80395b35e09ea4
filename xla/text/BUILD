load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "scanner",
    srcs = [
        "conventions.cc",
        "dependency_order.cc",
        "elements.cc",
        "scanner.cc",
    ],
    hdrs = [
        "conventions.h",
        "dependency_order.h",
        "elements.h",
        "scanner.h",
    ],
    implementation_deps = ["//xla/base:interruption"],
    visibility = ["//visibility:private"],
    deps = [
        "//xla/ir:program_size",
        "//xla/ir:verifier",
    ],
)

xla_library(
    name = "hlo_parser",
    srcs = [
        "hlo_devices.cc",
        "hlo_devices.h",
        "hlo_parser.cc",
        "hlo_values.cc",
    ],
    hdrs = [
        "hlo_parser.h",
        "hlo_values.h",
    ],
    implementation_deps = ["//xla/ir:participants"],
    visibility = ["//visibility:private"],
    deps = [":special_functions"],
)

xla_library(
    name = "special_functions",
    srcs = [
        "chebyshev.cc",
        "maker.cc",
        "mesh.cc",
        "precision.cc",
        "special_functions.cc",
    ],
    hdrs = [
        "chebyshev.h",
        "maker.h",
        "mesh.h",
        "precision.h",
        "special_functions.h",
    ],
    visibility = ["//visibility:private"],
    deps = [
        ":scanner",
        "//xla/emit",
        "//xla/ir:participants",
        "//xla/ir:sharding",
    ],
)

xla_library(
    name = "stablehlo_reader",
    srcs = [
        "chlo_operations.cc",
        "meshes.cc",
        "meshes.h",
        "mlir_syntax.cc",
        "mlir_syntax.h",
        "mlir_values.cc",
        "stablehlo_custom_call.cc",
        "stablehlo_devices.cc",
        "stablehlo_operation.h",
        "stablehlo_operations.cc",
        "stablehlo_reader.cc",
        "stablehlo_regions.cc",
        "stablehlo_regions.h",
    ],
    hdrs = [
        "mlir_values.h",
        "stablehlo_reader.h",
    ],
    implementation_deps = [
        "//xla/ir:participants",
        "//xla/ir:sharding",
    ],
    visibility = ["//visibility:private"],
    deps = [":special_functions"],
)

xla_library(
    name = "text",
    srcs = ["parse.cc"],
    hdrs = ["parse.h"],
    deps = [
        ":hlo_parser",
        ":stablehlo_reader",
    ],
)

xla_library(
    name = "dictionary",
    srcs = ["dictionary.cc"],
    hdrs = ["dictionary.h"],
    deps = [":stablehlo_reader"],
)

xla_cc_test(
    name = "text_test",
    srcs = [
        "hlo_parser_test.cc",
        "special_functions_test.cc",
        "stablehlo_reader_test.cc",
        "test_support.cc",
        "test_support.h",
    ],
    deps = [
        "//xla/evaluator",
        "//xla/testing:hlo_test_base",
        "//xla/testing:literal_matchers",
    ],
)

xla_cc_test(
    name = "dictionary_test",
    deps = [
        ":dictionary",
        "//xla/ir:printer",
    ],
)
