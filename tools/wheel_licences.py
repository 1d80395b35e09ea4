"""The licences of what a wheel holds besides ferrule, taken from the packages that it was built with."""

import json
import sys
from pathlib import Path

from toolchain import PREFIX

# The conda-forge package of each part, and how the wheel uses it.
PACKAGES = {
    "llvmdev": "LLVM, linked into ferrule/_core.so",
    "libabseil": "Abseil, in ferrule.libs and compiled into ferrule's own files",
    "libhwy": "the headers of Highway, compiled into ferrule's own files",
    "pybind11": "pybind11, compiled into ferrule/_core.so",
    "zstd": "Zstandard, in ferrule.libs, for LLVM",
    "cuda-nvvm-tools": "NVIDIA's libdevice, embedded in ferrule/_core.so",
    "cuda-cudart-dev_linux-64": "the declarations of NVIDIA's driver API",
}


def _licences_of(package: str) -> tuple[str, dict[str, bytes]]:
    records = (json.loads(path.read_bytes()) for path in (PREFIX / "conda-meta").glob(f"{package}-[0-9]*.json"))
    record = next(record for record in records if record["name"] == package)
    folder = Path(record["extracted_package_dir"], "info", "licenses")
    files = [path for path in folder.rglob("*") if path.is_file()]
    if not files:
        sys.exit(f"ferrule: the licence of {package} is not in {folder}; delete {PREFIX} to install it again")
    texts = {f"{package}/{path.relative_to(folder)}": path.read_bytes() for path in files}
    return f"version {record['version']}, {record['license']}", texts


def collect() -> dict[str, bytes]:
    """Each file's name and contents. NOTICE says what the others are for."""
    notice = ["This wheel holds the following work of others. Each folder beside this file has the full terms.", ""]
    files: dict[str, bytes] = {}
    for package, use in PACKAGES.items():
        summary, texts = _licences_of(package)
        notice.append(f"{package}/: {use}; {summary}")
        files |= texts

    exception = PREFIX / "share" / "licenses" / "libstdc++" / "RUNTIME.LIBRARY.EXCEPTION"
    files[f"gcc/{exception.name}"] = exception.read_bytes()
    notice.append("gcc/: GCC's libstdc++ and libgcc, linked statically; GPL-3.0-only WITH GCC-exception-3.1")

    numpy = next(PREFIX.glob("lib/python3*/site-packages/numpy-*.dist-info/licenses/LICENSE.txt"))
    files["numpy/LICENSE.txt"] = numpy.read_bytes()
    notice.append("numpy/: the headers of NumPy's C API; BSD-3-Clause")

    files["openxla/LICENSE"] = files["libabseil/LICENSE"]  # The plain text of Apache-2.0.
    notice.append("openxla/: the headers of the PJRT and FFI C APIs, by The OpenXLA Authors; Apache-2.0")
    return {"NOTICE": "\n".join([*notice, ""]).encode(), **files}
