"""Installs the pinned toolchain outside the checkout, and runs Bazel with it.

Needs only Python 3.9 or later. Everything goes under $FERRULE_CACHE, by default ~/.cache/ferrule.
"""

from __future__ import annotations

import fcntl
import hashlib
import importlib.util
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONDA_PINS = ROOT / "third_party" / "conda.txt"
PYTHON_PINS = ROOT / "third_party" / "requirements.txt"
HEADER_PINS = ROOT / "third_party" / "xla_headers.txt"
PYPROJECT = ROOT / "pyproject.toml"
_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("FERRULE_CACHE") or _USER_CACHE / "ferrule").resolve()
TIDY_PINS = ROOT / "third_party" / "conda_tidy.txt"


def _digest(pins: Path) -> str:
    return hashlib.sha256(pins.read_bytes()).hexdigest()[:12]


PREFIX = CACHE / f"toolchain-{_digest(CONDA_PINS)}"
TIDY_PREFIX = CACHE / f"tidy-{_digest(TIDY_PINS)}"


def _pins(path: Path) -> list[str]:
    return [line for line in path.read_text().splitlines() if line and not line.startswith("#")]


def _say(message: str) -> None:
    print(f"ferrule: {message}", file=sys.stderr, flush=True)


def _pip(python: str | Path, command: str, *arguments: str | Path) -> None:
    environment = os.environ | {"PIP_ROOT_USER_ACTION": "ignore", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    # -E, because a build under pip has a PYTHONPATH of packages for another interpreter.
    subprocess.run([python, "-E", "-m", "pip", command, "--quiet", *arguments], check=True, env=environment, stdout=2)


def _install_conda_packages(pins: Path = CONDA_PINS, prefix: Path = PREFIX, megabytes: int = 800) -> None:
    _say(f"fetching about {megabytes} MB from conda-forge into {prefix}: {', '.join(_pins(pins))}")
    script = ROOT / "tools" / "conda_install.py"
    command: list[str | Path] = [sys.executable, script, prefix, CACHE / "packages", *_pins(pins)]
    if importlib.util.find_spec("rattler"):  # The environment that builds a wheel has it, and may have no pip.
        subprocess.run(command, check=True)
        return
    with tempfile.TemporaryDirectory() as installer:
        (pin,) = re.findall(r"py-rattler==[\w.]+", PYPROJECT.read_text())
        _pip(sys.executable, "install", "--target", installer, pin)
        subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": installer})


def _install_python_packages() -> None:
    _say(f"fetching the {len(_pins(PYTHON_PINS))} packages of {PYTHON_PINS} from PyPI")
    _pip(PREFIX / "bin" / "python", "install", "--no-deps", "--requirement", PYTHON_PINS)


def _install_xla_headers() -> None:
    _say("fetching about 300 MB from PyPI for the headers of the PJRT and FFI C APIs")
    include = "tensorflow/include/"
    with tempfile.TemporaryDirectory() as folder:
        _pip(PREFIX / "bin" / "python", "download", "--no-deps", "--dest", folder, "--requirement", HEADER_PINS)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            for name in wheel.namelist():
                if name.startswith((include + "xla/pjrt/c/", include + "xla/ffi/api/")) and name.endswith(".h"):
                    header = PREFIX / "include" / name[len(include) :]
                    header.parent.mkdir(parents=True, exist_ok=True)
                    header.write_bytes(wheel.read(name))


def _once(pins: Path, install: Callable[[], None]) -> None:
    stamp = PREFIX / f".installed-{_digest(pins)}"
    if not stamp.exists():
        install()
        stamp.touch()


def environment(with_tidy: bool = False) -> dict[str, str]:
    """Installs whatever is missing, and returns the environment in which the tools run."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            _once(CONDA_PINS, _install_conda_packages)
            if with_tidy:
                _once(TIDY_PINS, lambda: _install_conda_packages(TIDY_PINS, TIDY_PREFIX, 50))
            _once(PYTHON_PINS, _install_python_packages)
            _once(HEADER_PINS, _install_xla_headers)
        except subprocess.CalledProcessError:
            sys.exit("ferrule: the toolchain could not be installed (see above); run the command again to resume")
    return os.environ | {
        "PATH": f"{PREFIX / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "JAVA_HOME": str(PREFIX / "lib" / "jvm"),
        "FERRULE_TOOLCHAIN": str(PREFIX),
    }


def libfuzzer() -> Path:
    """Installs libFuzzer if it is missing, and returns its archive."""
    pins = ROOT / "third_party" / "conda_fuzz.txt"
    prefix = CACHE / f"fuzz-{_digest(pins)}"
    _once(pins, lambda: _install_conda_packages(pins, prefix, 50))
    return next(prefix.glob("lib/clang/*/lib/*/libclang_rt.fuzzer-x86_64.a"))


def side_prefix(folder: str, *specs: str) -> Path:
    """Installs conda-forge packages that must stay apart from the toolchain's. The compiler may read headers there."""
    prefix = PREFIX / "lib" / folder
    pins = prefix / "pins.txt"
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        pins.write_text("\n".join(specs))
        _once(pins, lambda: _install_conda_packages(pins, prefix, 50))
    return prefix


def python_prefix(version: str) -> Path:
    """An interpreter such as "3.11" and its headers, where python/versions.bzl expects them."""
    if (PREFIX / "bin" / f"python{version}").exists():
        return PREFIX
    # The build string of python_abi rules out the free-threaded interpreter.
    return side_prefix(
        f"pythons/{version}", f"python {version}.*", f"python_abi * *_cp{version.replace('.', '')}", "pip"
    )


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
