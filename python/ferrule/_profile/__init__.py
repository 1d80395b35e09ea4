"""The profiler behind `ferrule profile` and FERRULE_PROFILE. Its modules load only to make a report."""

import atexit
import os
import sys

from ferrule import _core
from ferrule._files import write_atomically


def profile_process(path: str) -> None:
    """Profiles every program from now on. At exit, writes the report to `path` and a trace beside it."""
    _core.set_profiling(True)
    atexit.register(_write_report, os.path.abspath(path), os.getpid())


def _say(message: str) -> None:
    print(f"ferrule: {message}", file=sys.stderr, flush=True)


def _write_report(path: str, process: int) -> None:
    from ferrule._profile import limits, page, recording, summary, trace

    _core.set_profiling(False)
    # A child inherits the variable, and must not replace its parent's report with an empty or a repeated one.
    if os.getpid() != process or not (recordings := recording.recordings()):
        return
    trace_path = f"{path.removesuffix('.html')}.trace.json"
    _say(f"writing the profile to {path} and {trace_path}")
    try:
        # The process may have left a program that never ends on its own stream.
        with _core.Stream(_core.current_device("cpu")):
            machine = limits.measure() if any(recorded.kernels for recorded in recordings) else None
        summaries = [summary.summarize(recorded, machine) for recorded in recordings]
        write_atomically(path, page.render(summaries, machine, _say))
        write_atomically(trace_path, trace.render(summaries))
    except _core.Error as error:
        _say(str(error))
