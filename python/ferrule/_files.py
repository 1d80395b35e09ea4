"""Reading and writing files, with errors that name them."""

import contextlib
import os
from collections.abc import Callable
from typing import TypeVar

from ferrule import _core

_Made = TypeVar("_Made")


def load(path: str | os.PathLike[str], platform: str | None = None) -> _core.Executable:
    """Reads what `Executable.save` wrote, in this or any earlier release. Raises `ferrule.Error` for a damaged file.

    The file holds machine code, so load only what you trust. One from another build or CPU is compiled again.

    Args:
        path: The file.
        platform: Where it is to run. The default is what it was compiled for.
    """
    return read_with(path, lambda contents: _core.load(contents, platform or ""))


def read_with(path: str | os.PathLike[str], make: Callable[[bytes], _Made]) -> _Made:
    """Calls `make` on the file's contents. Every error names the file."""
    name = os.fspath(path)
    try:
        with open(name, "rb") as file:
            return make(file.read())
    except OSError as error:
        raise _core.Error(f"cannot read {name}: {error.strerror}") from error
    except _core.Error as error:
        raise type(error)(f"{name}: {error}") from None


def write_atomically(path: str | os.PathLike[str], contents: bytes) -> None:
    """A reader sees the old file or the whole new one, even after a crash. The permissions stay."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise _core.Error(f"cannot write {os.fspath(path)}: it is not a regular file")
    destination = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(destination), f".ferrule-{os.urandom(12).hex()}")
    try:
        with open(temporary, "xb") as file:
            with contextlib.suppress(OSError):  # There may be no old file, or no modes on this file system.
                os.fchmod(file.fileno(), os.stat(destination).st_mode & 0o777)
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, destination)
    except OSError as error:
        raise _core.Error(f"cannot write {os.fspath(path)}: {error.strerror}") from error
    finally:
        with contextlib.suppress(OSError):
            os.remove(temporary)
