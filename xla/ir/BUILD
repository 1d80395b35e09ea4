load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "shape",
    srcs = [
        "float_format.cc",
        "literal.cc",
        "primitive_type.cc",
        "shape.cc",
    ],
    hdrs = [
        "float_format.h",
        "literal.h",
        "primitive_type.h",
        "shape.h",
    ],
    visibility = ["//visibility:public"],
    deps = ["//xla/base"],
)

xla_library(
    name = "ir",
    srcs = [
        "attributes.cc",
        "module.cc",
        "opcode.cc",
    ],
    hdrs = [
        "attributes.h",
        "libm.h",
        "module.h",
        "opcode.h",
    ],
    implementation_deps = ["//xla/base:interruption"],
    deps = [":shape"],
)

xla_library(
    name = "attribute_syntax",
    srcs = ["attribute_syntax.cc"],
    hdrs = ["attribute_syntax.h"],
    implementation_deps = [":participants"],
    deps = [":ir"],
)

xla_library(
    name = "program_size",
    hdrs = ["program_size.h"],
    deps = [":shape"],
)

xla_library(
    name = "shape_inference",
    srcs = [
        "shape_inference.cc",
        "shape_rules.cc",
        "shape_rules_indexing.cc",
        "shape_rules_internal.cc",
        "shape_rules_numeric.cc",
    ],
    hdrs = [
        "limits.h",
        "shape_inference.h",
        "shape_rules.h",
    ],
    implementation_deps = [
        ":participants",
        ":program_size",
    ],
    deps = [":attribute_syntax"],
)

xla_library(
    name = "participants",
    srcs = [
        "participants.cc",
        "shape_rules.h",
    ],
    hdrs = ["participants.h"],
    deps = [":ir"],
)

xla_library(
    name = "sharding",
    srcs = ["sharding.cc"],
    hdrs = ["sharding.h"],
    implementation_deps = [":shape_inference"],
    deps = [":ir"],
)

xla_library(
    name = "verifier",
    srcs = ["verifier.cc"],
    hdrs = ["verifier.h"],
    implementation_deps = [
        ":participants",
        ":program_size",
        "//xla/base:interruption",
    ],
    deps = [
        ":shape_inference",
        ":sharding",
    ],
)

xla_library(
    name = "printer",
    srcs = ["printer.cc"],
    hdrs = ["printer.h"],
    deps = [":attribute_syntax"],
)

xla_cc_test(
    name = "checks_and_printer_test",
    srcs = [
        "printer_test.cc",
        "shape_inference_test.cc",
        "verifier_test.cc",
    ],
    deps = [
        "//xla/testing:hlo_test_base",
        "//xla/testing:literal_matchers",
    ],
)
