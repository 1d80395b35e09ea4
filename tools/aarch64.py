"""Installs what building for AArch64 and emulating it need. As a script, only the compiler and the emulator."""

from __future__ import annotations

import hashlib
import io
import lzma
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
from pathlib import Path

import toolchain
from toolchain import PINS, PREFIX, PYTHON, PYTHON_PINS, pins_in, side_prefix

# third_party/toolchain.bzl and tools/emulate know these folders too.
LIBRARIES = PREFIX / "lib" / "aarch64_libraries"
# conda-forge's LLVM and GoogleTest for AArch64 are not on every mirror. Debian's need a newer C library than ours.
_DEBIAN_PACKAGES = {
    "debian-security/dists/bookworm-security": ["llvm-22-dev"],
    "debian/dists/bookworm": ["libgmock-dev", "libgtest-dev"],
}


def install_compiler() -> None:
    side_prefix("aarch64_compiler", *pins_in(PINS / "conda_aarch64.txt"))


def _download(path: str) -> bytes:
    with urllib.request.urlopen(f"https://deb.debian.org/{path}") as reply:
        return bytes(reply.read())


def _install_from_debian(suite: str, names: list[str]) -> None:
    index = lzma.decompress(_download(f"{suite}/main/binary-arm64/Packages.xz")).decode()
    paragraphs = {paragraph.partition("\n")[0]: paragraph for paragraph in index.split("\n\n")}
    for name in names:
        fields = dict(line.partition(": ")[::2] for line in paragraphs[f"Package: {name}"].splitlines())
        package = _download(f"{suite.split('/')[0]}/{fields['Filename']}")
        if hashlib.sha256(package).hexdigest() != fields["SHA256"]:
            sys.exit(f"ferrule: the download of {name} is damaged; run the command again")
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(package)
            files = subprocess.check_output([PREFIX / "bin" / "llvm-ar", "p", file.name, "data.tar.xz"])
        with tarfile.open(fileobj=io.BytesIO(files)) as archive:
            archive.extractall(LIBRARIES / "debian", filter(tarfile.TarInfo.isfile, archive), filter="data")


def install_libraries() -> None:
    """For the whole core. The runtime of exported programs needs none."""
    install_compiler()
    side_prefix(LIBRARIES.name, *pins_in(PINS / "conda_aarch64_libraries.txt"), platform="linux-aarch64")
    side_prefix("aarch64_system", "sysroot_linux-aarch64 ==2.39")
    for suite, names in _DEBIAN_PACKAGES.items():
        toolchain.once([suite, *names], lambda: _install_from_debian(suite, names))  # noqa: B023
    platforms = [f"--platform=manylinux_2_{minor}_aarch64" for minor in range(17, 29)]
    options = [*platforms, "--no-deps", "--upgrade", f"--target={LIBRARIES / 'lib' / 'python3.12' / 'site-packages'}"]
    toolchain.once(
        ["aarch64", *pins_in(PYTHON_PINS)],
        lambda: toolchain.pip_install("fetching JAX for AArch64", PYTHON, *options, "--requirement", PYTHON_PINS),
    )


if __name__ == "__main__":
    install_compiler()
