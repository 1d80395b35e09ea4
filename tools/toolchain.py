"""Installs the pinned toolchain outside the checkout, and runs Bazel with it.

Needs only Python 3.9 or later. Everything goes under $FERRULE_CACHE, by default ~/.cache/ferrule. What the build does
not need is installed when it is first used.
"""

from __future__ import annotations

import fcntl
import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import progress

ROOT = Path(__file__).resolve().parent.parent
PINS = ROOT / "third_party"
CONDA_PINS = PINS / "conda.txt"
PYTHON_PINS = PINS / "requirements.txt"
DEVELOPMENT_PINS = PINS / "requirements_dev.txt"
HEADER_PINS = PINS / "xla_headers.txt"
PYPROJECT = ROOT / "pyproject.toml"
INSTALLER = "py-rattler==0.30.0"
INSTALLER_RUNS_HERE = "t" not in sys.abiflags  # It has no wheel for a free-threaded Python.
_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("FERRULE_CACHE") or _USER_CACHE / "ferrule").resolve()


def _digest(lines: list[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:12]


def pins_in(path: Path) -> list[str]:
    return [line for line in path.read_text().splitlines() if line and not line.startswith("#")]


PREFIX = CACHE / f"toolchain-{_digest(pins_in(CONDA_PINS))}"
PYTHON = PREFIX / "bin" / "python"
_TEST_TOOLS = "test_tools"  # xla/testing/filecheck.cc looks there too.


def _stamp(pins: list[str]) -> Path:
    return PREFIX / f".installed-{_digest(pins)}"


def once(pins: list[str], install: Callable[[], None]) -> None:
    """Calls `install` unless it has ended well with these pins before."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if _stamp(pins).exists():
            return
        try:
            install()
        except subprocess.CalledProcessError:
            sys.exit("ferrule: the toolchain could not be installed (see above); run the command again to resume")
        _stamp(pins).touch()


def pip_install(activity: str, python: str | Path, *arguments: str | Path) -> None:
    # -E, because a build under pip has a PYTHONPATH of packages for another interpreter.
    progress.run(activity, [python, "-E", "-m", "pip", "install", "--disable-pip-version-check", *arguments])


def _conda_install(what: str, prefix: Path, specs: list[str], platform: str = "linux-64") -> None:
    activity = f"fetching {what} into {CACHE}"
    script = ROOT / "tools" / "conda_install.py"
    arguments: list[str | Path] = [script, prefix, CACHE / "packages", platform, *specs]
    if importlib.util.find_spec("rattler"):  # The environment that builds a wheel has it, and may have no pip.
        progress.run(activity, [sys.executable, *arguments])
        return
    python = sys.executable if INSTALLER_RUNS_HERE else shutil.which("python3", path=f"{PYTHON.parent}:{os.defpath}")
    if not python:
        sys.exit("ferrule: a free-threaded Python cannot fetch the toolchain; run tools/run once with another")
    with tempfile.TemporaryDirectory() as installer:
        pip_install(activity, python, "--no-compile", "--target", installer, INSTALLER)
        progress.run(activity, [python, *arguments], env=os.environ | {"PYTHONPATH": installer})


def side_prefix(folder: str, *specs: str, platform: str = "linux-64") -> Path:
    """Installs conda-forge packages that must stay apart from the toolchain's. The compiler may read headers there."""
    prefix = PREFIX / "lib" / folder
    once([folder, *specs], lambda: _conda_install(folder.replace("_", " "), prefix, list(specs), platform))
    return prefix


def environment(for_development: bool = True) -> dict[str, str]:
    """Installs whatever is missing, and returns the environment in which the tools run."""

    def from_pypi(what: str, pins: Path) -> None:
        options = ["--no-deps", "--no-compile", "--requirement"]  # Few of the modules are ever imported.
        once(pins_in(pins), lambda: pip_install(f"fetching {what}", PYTHON, *options, pins))

    once(pins_in(CONDA_PINS), lambda: _conda_install("a compiler, Bazel and LLVM", PREFIX, pins_in(CONDA_PINS)))
    from_pypi("JAX", PYTHON_PINS)
    headers: list[str | Path] = [PYTHON, "-E", ROOT / "tools" / "xla_headers.py", HEADER_PINS, PREFIX / "include"]
    once(pins_in(HEADER_PINS), lambda: progress.run("fetching XLA's headers", headers))
    if for_development:
        side_prefix(_TEST_TOOLS, *pins_in(PINS / "conda_dev.txt"))
        from_pypi("the tests' libraries", DEVELOPMENT_PINS)
    folders = [PREFIX / "bin", PREFIX / "lib" / _TEST_TOOLS / "bin", os.environ["PATH"]]
    return os.environ | {
        "PATH": os.pathsep.join(map(str, folders)),
        "JAVA_HOME": str(PREFIX / "lib" / "jvm"),
        "FERRULE_TOOLCHAIN": str(PREFIX),
    }


def is_set_up_for_development() -> bool:
    return _stamp(pins_in(DEVELOPMENT_PINS)).exists()


def libfuzzer() -> Path:
    """Installs libFuzzer if it is missing, and returns its archive."""
    prefix = side_prefix("libfuzzer", *pins_in(PINS / "conda_fuzz.txt"))
    return next(prefix.glob("lib/clang/*/lib/*/libclang_rt.fuzzer-x86_64.a"))


def python_prefix(version: str) -> Path:
    """An interpreter such as "3.11" or the free-threaded "3.14t", with headers, where python/versions.bzl looks."""
    if (PREFIX / "bin" / f"python{version}").exists():
        return PREFIX
    abi = f"python_abi * *_cp{version.replace('.', '')}"
    return side_prefix(f"pythons/{version}", f"python {version.removesuffix('t')}.*", abi, "pip")


def bazel_command(*arguments: str) -> list[str]:
    """The command line for Bazel. Its action cache is shared by all checkouts."""
    settings = PREFIX / "bazelrc"
    if not settings.exists():
        settings.write_text(
            f"build --disk_cache='{CACHE / 'actions'}'\n"
            f"build --action_env=PATH='{PREFIX / 'bin'}:/usr/bin:/bin'\n"
            f"build --host_action_env=PATH='{PREFIX / 'bin'}:/usr/bin:/bin'\n"
            f"test --test_env=FERRULE_TOOLCHAIN='{PREFIX}'\n"
        )
    # conda's `bazel` is a wrapper that does not quote its arguments. Only the copy of Bazel's helper programs under
    # share/bazel can find its libraries.
    bazel = PREFIX / "bin" / "bazel-real"
    return [str(bazel), f"--output_user_root={PREFIX / 'share' / 'bazel'}", f"--bazelrc={settings}", *arguments]


def build(activity: str, *arguments: str) -> None:
    """Behind one line of progress. Ends the process if that fails."""
    command = bazel_command("build", "--show_result=0", "--show_progress_rate_limit=1", *arguments)
    try:
        progress.run(activity, command, cwd=ROOT, env=environment(for_development=False))
    except subprocess.CalledProcessError:
        sys.exit("ferrule: the build failed")
