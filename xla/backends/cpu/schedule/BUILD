load("//tools:rules.bzl", "xla_library")

package(default_visibility = [
    "//xla/backends/cpu:__pkg__",
    "//xla/backends/cpu/passes:__pkg__",
])

xla_library(
    name = "schedule",
    srcs = [
        "access_plan.cc",
        "heat.cc",
        "jam.cc",
        "kernel.cc",
        "library_steps.cc",
        "loop_scheduler.cc",
        "lower_nest.cc",
        "lower_program.cc",
        "nest_axes.cc",
        "program_schedule.cc",
        "schedule.cc",
        "task_scheduler.cc",
        "vector_access.cc",
        "waves.cc",
    ],
    hdrs = [
        "access_plan.h",
        "heat.h",
        "jam.h",
        "kernel.h",
        "library_steps.h",
        "lower_nest.h",
        "lower_program.h",
        "nest_axes.h",
        "program_schedule.h",
        "schedule.h",
        "scheduler.h",
        "vector_access.h",
        "waves.h",
    ],
    deps = [
        "//xla/backends/cpu/runtime:plan",
        "//xla/fusion",
        "//xla/passes:compile_observer",
        "//xla/passes/expand",
        "//xla/passes/memory",
    ],
)
