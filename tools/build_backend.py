"""The build backend (PEP 517) behind pyproject.toml: Bazel builds the files, and auditwheel makes them manylinux."""

import gzip
import io
import json
import platform
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

import manylinux
import pyproject_metadata
import toolchain
import wheel_licences
from toolchain import ROOT

EXTENSION = "ferrule/_core.so"


def _metadata() -> "pyproject_metadata.StandardMetadata":
    with toolchain.PYPROJECT.open("rb") as file:
        return pyproject_metadata.StandardMetadata.from_pyproject(tomllib.load(file), ROOT)


def _stem() -> str:
    metadata = _metadata()
    return f"{metadata.name}-{metadata.version}"


def _python_version() -> str:
    version = sysconfig.get_python_version()
    if (sys.platform, platform.machine(), sys.implementation.name) != ("linux", "x86_64", "cpython"):
        sys.exit("ferrule: it builds only for CPython on x86-64 Linux")
    if version not in _metadata().requires_python:
        sys.exit(f"ferrule: it needs Python {_metadata().requires_python}")
    version += sys.abiflags
    if f'"{version}"' not in (ROOT / "python" / "versions.bzl").read_text():
        sys.exit(f"ferrule: it does not build for Python {version}")
    return version


def _build_package(version: str) -> dict[str, bytes]:
    environment = toolchain.environment(for_development=False)
    toolchain.python_prefix(version)
    has_been_built_in = (ROOT / "bazel-bin").exists()
    try:
        toolchain.build("building", f"//python/wheel:{version}")
        listing = json.loads((ROOT / "bazel-bin" / "python" / "wheel" / f"{version}.json").read_bytes())
        return {name: (ROOT / path).read_bytes() for name, path in listing.items()}
    finally:
        # pip deletes its copy of the source, which would leave a server and its outputs behind. The action cache stays.
        if not has_been_built_in:
            subprocess.run(toolchain.bazel_command("clean", "--expunge"), cwd=ROOT, env=environment, check=False)


def _dist_info(tag: str) -> dict[str, bytes]:
    metadata = _metadata()
    entry_points = "".join(
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in entries.items())
        for group, entries in {"console_scripts": metadata.scripts, **metadata.entrypoints}.items()
    )
    return {
        "METADATA": bytes(metadata.as_rfc822()),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: ferrule\nRoot-Is-Purelib: false\nTag: {tag}\n".encode(),
        "entry_points.txt": entry_points.encode(),
        **{f"licenses/{name}": text for name, text in wheel_licences.collect().items()},
    }


def get_requires_for_build_wheel(config_settings: object = None) -> list[str]:
    return [toolchain.INSTALLER] if toolchain.INSTALLER_RUNS_HERE else []


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    version = _python_version()
    abi = "cp" + version.replace(".", "")
    tag = f"{abi.removesuffix('t')}-{abi}-linux_x86_64"
    files = _build_package(version)
    files |= {f"{_stem()}.dist-info/{name}": contents for name, contents in _dist_info(tag).items()}
    record = f"{_stem()}.dist-info/RECORD"
    files[record] = "".join(f"{name},,\n" for name in [*files, record]).encode()  # auditwheel adds the hashes.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files[EXTENSION] = manylinux.with_portable_abseil(files[EXTENSION], folder / "abseil")
        plain = folder / f"{_stem()}-{tag}.whl"
        with zipfile.ZipFile(plain, "w") as wheel:
            for path, contents in sorted(files.items()):
                entry = zipfile.ZipInfo(path)
                entry.external_attr = (0o100755 if path.endswith(".so") else 0o100644) << 16
                wheel.writestr(entry, contents)
        return manylinux.repair(plain, Path(wheel_directory))


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """The files that git tracks, with no times or owners, so that one commit always gives the same archive."""
    listing = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    names = [name for name in listing.stdout.split("\0") if (ROOT / name).is_file()]
    if "pyproject.toml" not in names:
        sys.exit("ferrule: an sdist is made from a git checkout")
    files = {name: ((ROOT / name).read_bytes(), bool((ROOT / name).stat().st_mode & 0o100)) for name in names}
    files["PKG-INFO"] = (bytes(_metadata().as_rfc822()), False)
    stem = _stem()
    path = Path(sdist_directory, f"{stem}.tar.gz")
    with gzip.GzipFile(path, "wb", mtime=0) as stream, tarfile.open(fileobj=stream, mode="w") as archive:
        for name, (contents, is_program) in sorted(files.items()):
            entry = tarfile.TarInfo(f"{stem}/{name}")
            entry.size = len(contents)
            entry.mode = 0o755 if is_program else 0o644
            entry.mtime = 315532800  # 1980, the earliest that tools built on zip accept.
            archive.addfile(entry, io.BytesIO(contents))
    return path.name
