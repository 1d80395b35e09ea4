"""What tools/release checks. Each check gets an empty folder outside the checkout, and works as a user would."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess
import zipfile
from collections.abc import Callable
from pathlib import Path

import toolchain
from toolchain import ROOT

SDIST_PATTERN = "ferrule-*.tar.gz"
MOST_WHEEL_BYTES = 40_000_000
# The endings of names that every wheel must hold.
WHEEL_FILES = [
    "ferrule/_core.pyi",
    "ferrule/py.typed",
    "licenses/NOTICE",
    "licenses/cuda-nvvm-tools/nvvm/LICENSE",
    "licenses/libabseil/LICENSE",
    "licenses/libhwy/LICENSE",
    "licenses/llvmdev/llvm/LICENSE.TXT",
    "licenses/pybind11/LICENSE",
]
OLDEST_JAX = ("3.11", "jax==0.10.*")
# JAX's private names move even in a patch release.
JAX_RELEASES = ["0.10.0", "0.10.1", "0.10.2", "0.11.0", "0.11.1", "0.11.2", "0.12.0", "0.12.1", "0.12.2"]
# With the environments that python/tests/BUILD gives them.
JAX_TESTS = {
    "jax_test": {"JAX_PLATFORMS": "ferrule,cpu", "JAX_NUM_CPU_DEVICES": "2"},
    "jax_sharding_test": {"JAX_PLATFORMS": "ferrule,cpu", "JAX_NUM_CPU_DEVICES": "8"},
    "jax_process_test": {},
    "lapack_test": {"NPROC": "8"},  # On two threads, jaxlib 0.10's own backend deadlocks in a batch of solves.
}
OLD_LIBSTDCXX = "libstdcxx-ng 8.*"  # What the oldest systems of manylinux_2_28 have.
MAIN_JOB = ROOT / "tools" / "main_job.py"


class Failure(Exception):
    pass


class Environment:
    """A new virtual environment. Its commands run in its folder, and see nothing of the checkout or the toolchain."""

    def __init__(self, version: str, folder: Path) -> None:
        self.folder = folder
        self.bin = folder / "venv" / "bin"
        self.packages = folder / "venv" / "lib" / f"python{version}" / "site-packages"
        self.base = toolchain.python_prefix(version) / "bin" / "python"
        ignored = ("PYTHON", "JAX_", "XLA_", "LD_", "VIRTUAL_ENV", "FERRULE_TOOLCHAIN")
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith(ignored)}
        self.variables["PATH"] = f"{self.bin}{os.pathsep}{os.environ['PATH']}"
        self.run(self.base, "-m", "venv", "--without-pip", self.bin.parent)

    def run(self, *command: str | Path, **variables: str) -> None:
        subprocess.run(command, cwd=self.folder, env=self.variables | variables, check=True)

    def pip(self, *arguments: str | Path) -> None:
        self.run(self.base, "-m", "pip", "--python", self.bin / "python", "--quiet", *arguments)

    def install(self, *requirements: str | Path) -> None:
        self.pip("install", "--no-compile", *requirements)

    def run_main_job(self, **variables: str) -> None:
        """With no compiler on the path."""
        self.run(self.bin / "python", shutil.copy(MAIN_JOB, self.folder), PATH=str(self.bin), **variables)


def wheel_pattern(version: str) -> str:
    return f"ferrule-*-cp{version.replace('.', '')}-manylinux*.whl"


def _find(dist: Path, pattern: str) -> Path:
    found = list(dist.glob(pattern))
    if len(found) != 1:
        raise Failure(f"{dist} has {len(found)} files named {pattern}; `tools/release build` makes one")
    return found[0]


def check_wheel(version: str, dist: Path, folder: Path) -> None:
    wheel = _find(dist, wheel_pattern(version))
    if wheel.stat().st_size >= MOST_WHEEL_BYTES or "manylinux_2_28" not in wheel.name:
        raise Failure(f"{wheel.name}, of {wheel.stat().st_size} bytes, is too large or not manylinux_2_28")
    with zipfile.ZipFile(wheel) as archive:
        missing = [ending for ending in WHEEL_FILES if not any(name.endswith(ending) for name in archive.namelist())]
    if missing:
        raise Failure(f"{wheel.name} lacks {', '.join(missing)}")
    environment = Environment(version, folder)
    environment.install(wheel)
    environment.run_main_job()
    old = toolchain.side_prefix("old_libstdcxx", OLD_LIBSTDCXX)
    environment.run_main_job(LD_PRELOAD=str((old / "lib" / "libstdc++.so.6").resolve(strict=True)))
    shutil.copytree(ROOT / "examples" / "c_model", folder, dirs_exist_ok=True)
    environment.run("sh", "-ec", "ferrule export xor.hlo; cc main.c libxor.a -lm -pthread -o xor; ./xor")


def check_jax(version: str, dist: Path, folder: Path) -> None:
    """The plugin's tests, on the installed wheel: with the oldest JAX on the oldest Python, and else the newest."""
    environment = Environment(version, folder)
    pins = [OLDEST_JAX[1]] if version == OLDEST_JAX[0] else []
    environment.install(
        f"{_find(dist, wheel_pattern(version))}[jax,mpi]", "numpyro", "orbax-checkpoint", "scipy", "pytest", *pins
    )
    shutil.copytree(ROOT / "python" / "tests", folder / "tests")
    shutil.copytree(ROOT / "examples", folder / "examples", symlinks=True)
    # jaxlib refuses handlers that were compiled with a later one's headers.
    compiler = toolchain.PREFIX / "bin" / "x86_64-conda-linux-gnu-g++"
    headers = environment.packages / "jaxlib" / "include"
    flags = ["-std=c++20", "-shared", "-fPIC", f"-isystem{headers}", "-static-libstdc++", "-Wl,--exclude-libs=ALL"]
    environment.run(compiler, *flags, "tests/ffi_handlers.cc", "-o", "tests/ffi_handlers.so")
    environment.run("python", "examples/jax_spiral_classifier.py", JAX_PLATFORMS="ferrule")
    environment.run("mpiexec", "-n", "2", "python", "examples/data_parallel.py")
    for test, variables in JAX_TESTS.items():
        environment.run("python", "-m", "pytest", "--quiet", "--tb=short", f"tests/{test}.py", **variables)


def check_jax_releases(version: str, dist: Path, folder: Path) -> None:
    environment = Environment(version, folder)
    for release in JAX_RELEASES:
        environment.install(_find(dist, wheel_pattern(version)), f"jax=={release}", f"jaxlib=={release}")
        environment.run("python", ROOT / "examples" / "jax_spiral_classifier.py", JAX_PLATFORMS="ferrule")


def check_cuda_extra(version: str, dist: Path, folder: Path) -> None:
    """NVIDIA's libraries are where xla/backends/cuda/driver/loader.cc looks, and load. That needs no GPU."""
    environment = Environment(version, folder)
    environment.install(f"{_find(dist, wheel_pattern(version))}[cuda]")
    for library in ["nvidia/cu13/lib/libcublasLt.so.13", "nvidia/cudnn/lib/libcudnn.so.9"]:
        path = environment.packages / library
        environment.run("python", "-c", "import ctypes, ferrule, sys; ctypes.CDLL(sys.argv[1])", path)


def check_sdist(version: str, dist: Path, folder: Path) -> None:
    environment = Environment(version, folder)
    environment.install("--no-cache-dir", _find(dist, SDIST_PATTERN))
    environment.run_main_job()


def check_git(version: str, folder: Path) -> None:
    """Installs the last commit."""
    environment = Environment(version, folder)
    environment.install(f"git+{ROOT.as_uri()}")
    environment.run_main_job()


def check_embedding(folder: Path) -> None:
    shutil.copytree(
        ROOT / "examples" / "cpp_workspace", folder, ignore=shutil.ignore_patterns("bazel-*"), dirs_exist_ok=True
    )
    for name, relative in [("WORKSPACE", "../.."), (".bazelrc", "%workspace%/../..")]:
        (folder / name).write_text((folder / name).read_text().replace(relative, str(ROOT)))
    bazel = ROOT / "tools" / "bazel"
    try:
        subprocess.run([bazel, "run", ":affine", "--progress_report_interval=60"], cwd=folder, check=True)
    finally:
        subprocess.run([bazel, "clean", "--expunge"], cwd=folder, check=False)


def plan(versions: list[str], dist: Path) -> dict[str, Callable[[Path], None]]:
    checks: dict[str, Callable[[Path], None]] = {}
    for version in versions:
        checks[f"wheel-{version}"] = functools.partial(check_wheel, version, dist)
    for version in sorted({versions[0], versions[-1]}):
        checks[f"jax-{version}"] = functools.partial(check_jax, version, dist)
    if "3.12" in versions:  # All of them have wheels for it.
        checks["jax-releases"] = functools.partial(check_jax_releases, "3.12", dist)
    checks["cuda-extra"] = functools.partial(check_cuda_extra, versions[0], dist)
    checks["sdist"] = functools.partial(check_sdist, versions[0], dist)
    checks["git"] = functools.partial(check_git, versions[-1])
    checks["embedding"] = check_embedding
    return checks
