load("//tools:rules.bzl", "xla_cc_test", "xla_library")

package(default_visibility = ["//xla:internal"])

xla_library(
    name = "cgroup",
    srcs = ["cgroup.cc"],
    hdrs = ["cgroup.h"],
    deps = ["//xla/base"],
)

xla_library(
    name = "threads",
    srcs = [
        "static_guards.cc",
        "threads.cc",
    ],
    hdrs = ["threads.h"],
    implementation_deps = [":cgroup"],
    linkopts = ["-Wl,--wrap=__cxa_guard_acquire"],
    deps = ["//xla/base"],
)

xla_library(
    name = "float_mode",
    srcs = ["float_mode.cc"],
    hdrs = ["float_mode.h"],
)

xla_library(
    name = "thread_pool",
    srcs = ["thread_pool.cc"],
    hdrs = [
        "priority.h",
        "thread_pool.h",
    ],
    implementation_deps = [
        ":float_mode",
        ":threads",
    ],
    visibility = ["//visibility:public"],
)

xla_library(
    name = "runtime",
    srcs = [
        "allocator.cc",
        "buffer.cc",
        "device.cc",
        "event.cc",
        "exit.cc",
        "failure_log.cc",
        "feed_queue.cc",
        "flags.cc",
        "host_memory.cc",
        "host_queue.cc",
        "platform_manager.cc",
        "stream.cc",
        "wait.cc",
        "weak_registry.h",
    ],
    hdrs = [
        "allocator.h",
        "buffer.h",
        "device.h",
        "device_stream.h",
        "event.h",
        "exit.h",
        "failure_log.h",
        "feed_queue.h",
        "flags.h",
        "host_memory.h",
        "host_queue.h",
        "platform_manager.h",
        "queue.h",
        "stream.h",
        "wait.h",
    ],
    implementation_deps = [
        ":cgroup",
        "//xla/base:stack",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":thread_pool",
        ":threads",
        "//xla/ir:shape",
    ],
)

xla_cc_test(
    name = "thread_pool_test",
    deps = [
        ":float_mode",
        ":thread_pool",
    ],
)

xla_cc_test(
    name = "runtime_test",
    srcs = [
        "allocator_test.cc",
        "cgroup_test.cc",
        "feed_queue_test.cc",
        "flags_test.cc",
        "threads_test.cc",
    ],
    deps = [
        ":cgroup",
        ":runtime",
    ],
)

xla_library(
    name = "stream_pool_cases",
    testonly = True,
    srcs = ["stream_pool_test.cc"],
    deps = [":runtime"],
    alwayslink = True,
)

cc_test(
    name = "stream_pool_test",
    env = {"XLA_FLAGS": "--xla_force_host_platform_device_count=4"},
    deps = [
        ":stream_pool_cases",
        "//third_party/gtest:main",
    ],
)

xla_library(
    name = "background",
    srcs = ["background.cc"],
    hdrs = ["background.h"],
    deps = [":threads"],
)
