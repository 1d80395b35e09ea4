"""What a command says besides its results: help, errors and progress."""

import contextlib
import sys
import textwrap
import threading
import time
from collections.abc import Iterator

from absl import flags

_HELP_WIDTH = 100
_QUIET_SECONDS = 2.0  # Shorter work is over before anyone wonders.
_SECONDS_BETWEEN_LOG_LINES = 15.0


class UsageError(Exception):
    """The command line itself is wrong."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def describe_flags(values: flags.FlagValues) -> str:
    lines = []
    for flag in dict.fromkeys(values[name] for name in values):
        short = f"-{flag.short_name}, " if flag.short_name else ""
        lines.append(f"  {short}--{flag.name}{'' if flag.boolean else '=...'}")
        default = "" if flag.default in (None, False, "", []) else f" Default: {flag.default_unparsed}."
        lines += textwrap.wrap(flag.help + default, _HELP_WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 6)
    return "\n".join(lines)


@contextlib.contextmanager
def progress(activity: str) -> Iterator[None]:
    """If the block takes long, says on stderr what is going on and for how long it has been."""
    done = threading.Event()
    start = time.monotonic()
    in_place = sys.stderr.isatty()

    def tick() -> None:
        if done.wait(_QUIET_SECONDS):
            return
        while not done.is_set():
            line = f"{activity}... {time.monotonic() - start:.0f} s"
            print(f"\r\x1b[K{line}" if in_place else line, end="" if in_place else "\n", file=sys.stderr, flush=True)
            done.wait(1 if in_place else _SECONDS_BETWEEN_LOG_LINES)
        if in_place:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
