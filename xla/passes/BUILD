load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "pass",
    srcs = [
        "make.cc",
        "rewriter.cc",
    ],
    hdrs = [
        "make.h",
        "pass.h",
        "rewriter.h",
    ],
    deps = ["//xla/ir"],
)

xla_library(
    name = "compile_observer",
    hdrs = ["compile_observer.h"],
    deps = ["//xla/ir"],
)

xla_library(
    name = "driver",
    srcs = ["driver.cc"],
    hdrs = ["driver.h"],
    implementation_deps = [":compile_observer"],
    deps = [
        ":pass",
        "//xla/executable",
        "//xla/ir:printer",
        "//xla/ir:verifier",
    ],
)

xla_library(
    name = "sites",
    srcs = ["sites.cc"],
    hdrs = ["sites.h"],
    implementation_deps = [
        ":compile_observer",
        ":expand",
    ],
    deps = [
        ":driver",
        "//xla/executable:custom_call",
    ],
)

xla_library(
    name = "analysis",
    srcs = [
        "loop_analysis.cc",
        "match.cc",
        "value_range.cc",
    ],
    hdrs = [
        "loop_analysis.h",
        "match.h",
        "value_range.h",
    ],
    deps = ["//xla/ir"],
)

xla_library(
    name = "simplify",
    srcs = [
        "callee_editing.cc",
        "callee_editing.h",
        "copy_budget.cc",
        "copy_budget.h",
        "flatten_tuples.cc",
        "inline_calls.cc",
        "remove_barriers.cc",
        "simplifier.cc",
        "simplifier.h",
        "simplify.cc",
        "simplify_arithmetic.cc",
        "simplify_conditionals.cc",
        "simplify_constants.cc",
        "simplify_control_flow.h",
        "simplify_empty.cc",
        "simplify_indexing.cc",
        "simplify_loops.cc",
        "simplify_reductions.cc",
        "simplify_shapes.cc",
    ],
    hdrs = [
        "flatten_tuples.h",
        "inline_calls.h",
        "remove_barriers.h",
        "simplify.h",
    ],
    implementation_deps = [
        ":formula",
        "//xla/ir:program_size",
    ],
    deps = [
        ":analysis",
        ":pass",
        "//xla/evaluator",
    ],
)

xla_library(
    name = "plain_reducer",
    srcs = ["plain_reducer.cc"],
    hdrs = ["plain_reducer.h"],
    deps = ["//xla/ir"],
)

xla_library(
    name = "formula",
    srcs = [
        "formula.cc",
        "scalar_callee.cc",
    ],
    hdrs = [
        "formula.h",
        "scalar_callee.h",
    ],
    deps = [":pass"],
)

xla_library(
    name = "expand",
    srcs = [
        "complex_math.cc",
        "complex_math.h",
        "expand_batch_norm.cc",
        "expand_bit_operations.cc",
        "expand_callees.cc",
        "expand_collectives.cc",
        "expand_lapack.cc",
        "expand_linear_algebra.cc",
        "expand_odd_types.cc",
        "expand_random.cc",
        "expand_reductions.cc",
        "expand_select_and_scatter.cc",
        "expand_windows.cc",
        "expansions.cc",
        "expansions.h",
        "linear_algebra.h",
        "narrow_types.cc",
        "narrow_types.h",
        "normalize_layouts.cc",
        "split_complex.cc",
        "widen_narrow_types.cc",
    ],
    hdrs = [
        "expand.h",
        "expand_lapack.h",
    ],
    implementation_deps = [
        "//xla/collectives:collective",
        "//xla/executable:custom_call",
        "//xla/text:dictionary",
    ],
    deps = [
        ":formula",
        ":pass",
        ":plain_reducer",
    ],
)

xla_cc_test(
    name = "expand_test",
    srcs = [
        "expand_operations_test.cc",
        "expand_test_base.cc",
        "expand_test_base.h",
        "legalize_types_test.cc",
    ],
    deps = [
        ":expand",
        "//xla/evaluator",
        "//xla/ir:verifier",
        "//xla/testing:hlo_test_base",
        "//xla/testing:literal_matchers",
    ],
)

xla_library(
    name = "partition",
    srcs = [
        "partition.cc",
        "partition_rules.cc",
        "partition_rules.h",
    ],
    hdrs = ["partition.h"],
    implementation_deps = [
        ":plain_reducer",
        ":simplify",
        "//xla/ir:participants",
        "//xla/ir:verifier",
    ],
    deps = ["//xla/ir:sharding"],
)

xla_library(
    name = "buffer_plan",
    srcs = ["buffer_plan.cc"],
    hdrs = ["buffer_plan.h"],
    implementation_deps = [
        ":analysis",
        "//xla/base:interruption",
    ],
    deps = ["//xla/ir"],
)

xla_cc_test(
    name = "simplify_test",
    srcs = [
        "driver_test.cc",
        "flatten_tuples_test.cc",
        "partition_test.cc",
        "simplify_arithmetic_test.cc",
        "simplify_control_flow_test.cc",
        "simplify_random_test.cc",
        "simplify_shapes_test.cc",
        "simplify_test_util.cc",
        "simplify_test_util.h",
    ],
    deps = [
        ":driver",
        ":partition",
        ":simplify",
        "//xla/collectives:communicator",
        "//xla/runtime:thread_pool",
        "//xla/testing:pass_test_base",
        "//xla/testing:random_program",
    ],
)
