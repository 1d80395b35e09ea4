"""The report as a trace, in the JSON trace event format that Perfetto opens."""

import json
import os
from collections.abc import Iterator
from typing import Any

from ferrule._profile.summary import Summary

_Span = tuple[str, str, int, int, int, dict[str, Any]]  # The category, name, thread, start, time and details.


def _step_details(summary: Summary, step: int) -> dict[str, Any]:
    numbers = summary.rows_by_step[step]
    if len(numbers) != 1:
        return {}
    row, kernel = summary.rows[numbers[0]], summary.recording.kernels[numbers[0]]
    return {"operations": row.operations, "source": row.source, "flops": kernel.flops, "bytes": kernel.bytes}


def _spans(summary: Summary) -> Iterator[_Span]:
    recording = summary.recording
    thread = recording.compile_thread
    yield "compile", f"compile {recording.name}", thread, recording.compile_start, recording.compile_time, {}
    for phase in recording.phases:
        yield "phase", phase.name, thread, phase.start, phase.time, {"note": phase.note}
    runs = {run.start: run for run in [*recording.first_runs, recording.fastest_run] if recording.run_count}
    for run in runs.values():
        yield "run", recording.name, run.thread, run.start, run.time, {"shows every kernel": run.has_all_events}
        for step, _, start, time in run.events:
            yield "kernel", summary.step_name(step), run.thread, start, time, _step_details(summary, step)


def render(summaries: list[Summary]) -> bytes:
    process = os.getpid()
    origin = min(summary.recording.compile_start for summary in summaries)
    events: list[dict[str, Any]] = [{"ph": "M", "name": "process_name", "pid": process, "args": {"name": "ferrule"}}]
    for summary in summaries:
        for category, name, thread, start, time, details in _spans(summary):
            span = {"ts": (start - origin) / 1000, "dur": time / 1000}
            events.append(
                {"ph": "X", "cat": category, "name": name, "pid": process, "tid": thread, "args": details} | span
            )
    return json.dumps({"displayTimeUnit": "ns", "traceEvents": events}).encode()
