"""FERRULE_PROFILE: profiles a whole process, and writes its report however it ends."""

import atexit
import multiprocessing
import multiprocessing.util
import os
import signal
import sys
import threading

from ferrule import _core
from ferrule._files import write_atomically
from ferrule._profile.report_name import ReportName

_LINES_SHOWN = 6


def profile_process(path: str) -> None:
    """Profiles every program from now on. At exit, writes the report to `path` and a trace beside it."""
    _core.set_profiling(True)
    report = _Report(ReportName(path))
    atexit.register(report.write)
    os.register_at_fork(after_in_child=report.start_in_child)
    multiprocessing.util.register_after_fork(report, _Report.hook_worker)
    if multiprocessing.current_process().name != "MainProcess":
        report.hook_worker()


def _say(message: str) -> None:
    print(f"ferrule: {message}", file=sys.stderr, flush=True)


class _Report:
    def __init__(self, name: ReportName) -> None:
        self._name = name
        self._is_ending = False
        self._inherited_runs: dict[int, int] = {}  # By program.

    def start_in_child(self) -> None:
        self._is_ending = False
        self._inherited_runs = {number: fields["run_count"] for number, fields in enumerate(_core.profiles())}

    def hook_worker(self) -> None:
        """A worker of `multiprocessing` skips `atexit`, and `with Pool()` ends it with SIGTERM."""
        multiprocessing.util.Finalize(None, self.write, exitpriority=0)
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, self._terminate)

    def _terminate(self, number: int, _frame: object) -> None:
        if self._is_ending:
            return
        try:
            self.write()
        finally:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    def write(self) -> None:
        if self._is_ending:
            return
        self._is_ending = True
        from ferrule._profile import limits, overview, page, recording, summary, text, trace

        _core.set_profiling(False)
        recordings = [x for i, x in enumerate(recording.recordings()) if x.run_count != self._inherited_runs.get(i)]
        if not recordings:
            return
        try:
            # The process may have left a program that never ends on its own stream.
            with _core.Stream(_core.current_device("cpu")):
                machine = limits.measure() if any(recorded.kernels for recorded in recordings) else None
            summaries = [summary.summarize(recorded, machine) for recorded in recordings]
            _say(text.render_overview(overview.lines(summaries), _LINES_SHOWN))
            report = page.render(summaries, machine, _say)
            path = self._name.claim()
            trace_path = f"{path.removesuffix('.html')}.trace.json"
            _say(f"writing the profile to {path} and {trace_path}")
            write_atomically(path, report)
            write_atomically(trace_path, trace.render(summaries))
        except (_core.Error, OSError) as error:
            _say(f"the profile was not written: {error}")
