exports_files([
    "README.md",
    "pyproject.toml",
])
