"""The entry point of every py_test: runs pytest on the files that it is given, or with --script that one script."""

import os
import runpy
import sys

import pytest

if __name__ == "__main__":
    # A sanitizer's library must be loaded before Python is, but not into the shells that start the test.
    if library := os.environ.pop("FERRULE_TEST_PRELOAD", None):
        # The interpreter frees little at exit, so leaks are left to the C++ tests.
        variables = {"LD_PRELOAD": library, "LSAN_OPTIONS": "detect_leaks=0"}
        # ThreadSanitizer sees jaxlib's calls of the C library, but not the atomics that put them in order. And to
        # start a process is to fork, which holds a lock of every queue: more than its check of lock order can follow.
        options = ":ignore_noninstrumented_modules=1:detect_deadlocks=0"
        variables["TSAN_OPTIONS"] = os.environ.get("TSAN_OPTIONS", "") + options
        os.execve(sys.executable, sys.orig_argv, os.environ | variables)
    if sys.argv[1] == "--script":
        del sys.argv[:2]
        runpy.run_path(sys.argv[0], run_name="__main__")
    else:
        sys.exit(pytest.main(["-p", "no:cacheprovider", "--import-mode=importlib", *sys.argv[1:]]))
