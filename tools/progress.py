"""Runs a long command behind one line of progress."""

from __future__ import annotations

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_QUIET_SECONDS = 3  # A command that ends sooner shows nothing.


def run(activity: str, command: Sequence[str | Path], **options: Any) -> None:
    """Shows the command's own output only if it fails, and then raises CalledProcessError."""
    start, is_shown = time.monotonic(), False
    with tempfile.NamedTemporaryFile() as output:
        log = Path(output.name)
        with subprocess.Popen(command, stdout=output, stderr=output, **options) as process:
            while not _ends_within(process, 0.5):
                seconds = time.monotonic() - start
                if seconds > _QUIET_SECONDS and sys.stderr.isatty():
                    counts = re.findall(r"(?m)^\[[\d,]+ / [\d,]+\] ", log.read_text(errors="replace")) or [""]
                    print(f"\rferrule: {activity}: {counts[-1]}{seconds:.0f} s\033[K", end="", file=sys.stderr)
                elif seconds > _QUIET_SECONDS and not is_shown:
                    print(f"ferrule: {activity}", file=sys.stderr)
                is_shown = seconds > _QUIET_SECONDS
        if is_shown and sys.stderr.isatty():
            print("\r\033[K", end="", file=sys.stderr, flush=True)
        if process.returncode:
            sys.stderr.write(log.read_text(errors="replace"))
            raise subprocess.CalledProcessError(process.returncode, command)


def _ends_within(process: subprocess.Popen[Any], seconds: float) -> bool:
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    return True
