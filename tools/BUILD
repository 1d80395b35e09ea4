exports_files([
    "aarch64.py",
    "emulate",
    "test_main.py",
])
