"""The report for a terminal."""

import os
from collections.abc import Sequence

from ferrule._listing import printable
from ferrule._profile.limits import Limits
from ferrule._profile.summary import Row, Summary

_LONGEST_CELL = 36


def _scaled(amount: float, units: Sequence[str], base: int = 1000) -> str:
    power = 0
    while amount >= 999.5 and power + 1 < len(units):
        amount, power = amount / base, power + 1
    return f"{amount:.{3 if amount < 999.5 else 12}g} {units[power]}".rstrip()


def _time(nanoseconds: float) -> str:
    return _scaled(nanoseconds, ["ns", "us", "ms", "s"])


def _bytes(count: float) -> str:
    return _scaled(count, ["B", "KiB", "MiB", "GiB", "TiB"], 1024)


def _count(count: float) -> str:
    return _scaled(count, ["", "k", "M", "G", "T", "P"])


def _share(part: float, whole: float) -> str:
    return f"{part / (whole or 1):.1%}"


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL - 3]}..."


def _table(alignments: str, rows: Sequence[Sequence[str]]) -> list[str]:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "".join(f"  {cell:{side}{width}}" for cell, side, width in zip(row, alignments, widths, strict=True)).rstrip()
        for row in rows
    ]


def _compilation(summary: Summary, top: int) -> list[str]:
    whole, shown, rest = summary.recording.compile_time, summary.phases[:top], summary.phases[top:]
    rows = [[_time(phase.time), _share(phase.time, whole), phase.name, phase.note] for phase in shown]
    if rest:
        time = sum(phase.time for phase in rest)
        rows.append([_time(time), _share(time, whole), f"{len(rest)} more", ""])
    return [f"Compile: {_time(whole)}", *_table(">><<", rows)]


def _kernel_cells(row: Row, whole: float) -> list[str]:
    time = (
        ["", ""] if row.time is None else ["~" * (row.samples is not None) + _time(row.time), _share(row.time, whole)]
    )
    work = ["", "", ""] if row.kind == "other" else [_count(row.calls), _count(row.flops), _bytes(row.bytes)]
    limit = ["", ""] if row.limit_share is None else [f"{row.limit_share:.0%}", row.bound]
    return [*time, *work, *limit, _short(row.name), _short(row.operations), os.path.basename(row.source)]


def _run(summary: Summary, limits: Limits | None, top: int) -> list[str]:
    recording = summary.recording
    mean, best = _time(summary.mean_time), _time(recording.fastest_run.time)
    lines = [f"Run: {mean} on average, {best} at best, of {recording.run_count}"]
    if summary.rows:
        rows = sorted(summary.rows, key=lambda row: -(row.time or 0))
        table = [["time", "share", "calls", "FLOPs", "bytes", "limit", "of", "kernel", "operations", "source"]]
        table += [_kernel_cells(row, summary.mean_time) for row in rows[:top]]
        if rest := rows[top:]:
            together = Row(f"{len(rest)} more", "other", "", sum(row.time or 0 for row in rest))
            table.append(_kernel_cells(together, summary.mean_time))
        lines += _table(">>>>>><<<<", table)
        if any(row.samples is not None for row in rows[:top]):
            lines.append("  ~ Inlined with other kernels. Their total is clocked, and is split by sampling.")
    elif recording.platform != "cpu":
        lines.append(f"  {recording.platform} has no times by kernel.")
    if summary.plain_call is not None and summary.profiled_call is not None:
        calls = f"{_time(summary.plain_call)} without the profiler, and {_time(summary.profiled_call)} with it"
        lines.append(f"  A call from Python takes {calls}.")
    if limits:
        traffic = ", ".join(f"{rate / 1e9:.0f} GB/s over {_bytes(size)}" for size, rate in limits.traffic)
        lines.append(
            f"  Measured limits, in f32: {limits.flops / 1e9:.0f} GFLOP/s, {limits.exponentials / 1e9:.1f} G exp/s,"
        )
        lines.append(f"    {traffic}.")
    return lines


def _memory(summary: Summary, top: int) -> list[str]:
    memory = summary.memory
    parts = f"{_bytes(memory.arguments)} of arguments, {_bytes(memory.results)} of results"
    lines = [f"Memory: {_bytes(memory.peak)} at the peak: {parts}, {_bytes(memory.temporaries)} of temporaries"]
    if alive := memory.alive_at_peak()[:top]:
        lines.append("  The largest temporaries at their fullest:")
        lines += _table("><<", [[_bytes(size), _short(name), os.path.basename(source)] for name, source, size in alive])
    return lines


def render(summary: Summary, limits: Limits | None, top: int) -> str:
    """Each table has at most `top` rows, and one for the rest."""
    title = [printable(f"{summary.recording.name} on {summary.recording.platform}")]
    parts = [title, _compilation(summary, top), _run(summary, limits, top), _memory(summary, top)]
    return "\n\n".join("\n".join(lines) for lines in parts)
