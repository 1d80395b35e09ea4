"""Gives each process that shares a value of FERRULE_PROFILE a report of its own, while a new job replaces the last."""

import contextlib
import fcntl
import os
import time
from pathlib import Path

# "PID:PATH" of the process that first profiled under that path. Its descendants inherit it.
_OWNER = "FERRULE_PROFILE_OWNER"


def _job_start() -> float:
    """When the oldest ancestor with this value of the variable started, such as a driver script; or else now."""
    setting = b"FERRULE_PROFILE=" + os.environb[b"FERRULE_PROFILE"]
    start, process = time.time(), os.getppid()
    boot = start - time.clock_gettime(time.CLOCK_BOOTTIME)
    with contextlib.suppress(OSError):
        while setting in Path(f"/proc/{process}/environ").read_bytes().split(b"\0"):
            fields = Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()
            # Rounded up, so that the end of the job before is earlier.
            process, start = int(fields[1]), boot + (int(fields[19]) + 1) / os.sysconf("SC_CLK_TCK")
    return start


def _with_infix(path: str, infix: object) -> str:
    return f"{path.removesuffix('.html')}.{infix}.html"


class ReportName:
    def __init__(self, path: str) -> None:
        rank = os.environ.get("PMI_RANK") or os.environ.get("PMIX_RANK", "0")
        self._path = os.path.abspath(path if rank == "0" else _with_infix(path, f"rank{rank}"))
        if os.environ.get(_OWNER, "").partition(":")[2] != self._path:
            os.environ[_OWNER] = self._as_owner()
        self._owner = os.environ[_OWNER]
        self._job_start = _job_start()

    def _as_owner(self) -> str:
        return f"{os.getpid()}:{self._path}"

    def claim(self) -> str:
        """The name that was asked for, unless it is an ancestor's, or another process of the job has taken it."""
        if self._owner == self._as_owner():
            report = Path(self._path)
            folder = os.open(report.parent, os.O_RDONLY)
            try:
                with contextlib.suppress(OSError):  # Network file systems cannot lock a folder.
                    fcntl.flock(folder, fcntl.LOCK_EX)
                if not report.is_file() or report.stat().st_mtime < self._job_start:
                    report.touch()
                    return self._path
            finally:
                os.close(folder)
        return _with_infix(self._path, os.getpid())
