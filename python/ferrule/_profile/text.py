"""The report for a terminal."""

import os
from collections.abc import Sequence

from ferrule._listing import printable
from ferrule._profile import overview
from ferrule._profile.limits import Limits
from ferrule._profile.scaling import Scaling
from ferrule._profile.summary import Row, Summary

_LONGEST_CELL = 36
_LEAST_PARALLEL_GAIN = 1.2


def _scaled(amount: float, units: Sequence[str], base: int = 1000) -> str:
    power = 0
    while amount >= 999.5 and power + 1 < len(units):
        amount, power = amount / base, power + 1
    return f"{amount:.{3 if amount < 999.5 else 12}g} {units[power]}".rstrip()


def duration(nanoseconds: float) -> str:
    return _scaled(nanoseconds, ["ns", "us", "ms", "s"])


def _bytes(count: float) -> str:
    return _scaled(count, ["B", "KiB", "MiB", "GiB", "TiB"], 1024)


def _count(count: float) -> str:
    return _scaled(count, ["", "k", "M", "G", "T", "P"])


def _share(part: float, whole: float) -> str:
    return f"{part / (whole or 1):.1%}"


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL - 3]}..."


def table(alignments: str, rows: Sequence[Sequence[str]]) -> list[str]:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "".join(f"  {cell:{side}{width}}" for cell, side, width in zip(row, alignments, widths, strict=True)).rstrip()
        for row in rows
    ]


def _compilation(summary: Summary, top: int) -> list[str]:
    whole, shown, rest = summary.recording.compile_time, summary.phases[:top], summary.phases[top:]
    rows = [[duration(phase.time), _share(phase.time, whole), phase.name, phase.note] for phase in shown]
    if rest:
        time = sum(phase.time for phase in rest)
        rows.append([duration(time), _share(time, whole), f"{len(rest)} more", ""])
    return [f"Compile: {duration(whole)}", *table(">><<", rows)]


def _kernel_cells(row: Row, whole: float) -> list[str]:
    time = (
        ["", ""]
        if row.time is None
        else ["~" * (row.samples is not None) + duration(row.time), _share(row.time, whole)]
    )
    work = ["", "", ""] if row.kind == "other" else [_count(row.calls), _count(row.flops), _bytes(row.bytes)]
    limit = ["", ""] if row.limit_share is None else [f"{row.limit_share:.0%}", row.bound]
    return [*time, *work, *limit, _short(row.name), _short(row.operations), os.path.basename(row.source)]


def _run(summary: Summary, limits: Limits | None, top: int) -> list[str]:
    recording = summary.recording
    mean, best = duration(summary.mean_time), duration(recording.fastest_run.time)
    lines = [f"Run: {mean} on average, {best} at best, of {recording.run_count}"]
    if summary.rows:
        rows = sorted(summary.rows, key=lambda row: -(row.time or 0))
        cells = [["time", "share", "calls", "FLOPs", "bytes", "limit", "of", "kernel", "operations", "source"]]
        cells += [_kernel_cells(row, summary.mean_time) for row in rows[:top]]
        if rest := rows[top:]:
            together = Row(f"{len(rest)} more", "other", "", sum(row.time or 0 for row in rest))
            cells.append(_kernel_cells(together, summary.mean_time))
        lines += table(">>>>>><<<<", cells)
        if any(row.samples is not None for row in rows[:top]):
            lines.append("  ~ Inlined with other kernels. Their total is clocked, and is split by sampling.")
    elif recording.platform != "cpu":
        lines.append(f"  {recording.platform} has no times by kernel.")
    if summary.plain_call is not None and summary.profiled_call is not None:
        calls = f"{duration(summary.plain_call)} without the profiler, and {duration(summary.profiled_call)} with it"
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
        lines += table("><<", [[_bytes(size), _short(name), os.path.basename(source)] for name, source, size in alive])
    return lines


def render_overview(lines: list[overview.Line], top: int) -> str:
    shown = lines[:top]
    rows = [[duration(x.time), f"{x.share:.0%}", os.path.basename(x.source), _short(x.operations)] for x in shown]
    text = ["Where the time went:"]
    for row, line in zip(table(">><<", rows), shown, strict=True):
        text += [row, f"      {printable(line.advice)}"] if line.advice else [row]
    return "\n".join(text)


def render_scaling(scaling: Scaling, top: int) -> str:
    memory = f"{scaling.bandwidth / 1e9:g} GB/s of memory" if scaling.bandwidth else "unlimited memory bandwidth"
    gain = f"{duration(scaling.time)}, {scaling.time_alone / scaling.time:.1f}x as fast as on one"
    rows = [["time", "share", "gain", "", "kernel", "source"]]
    for row in scaling.rows[:top]:
        limit = "memory" if row.is_bound_by_memory else "serial" if row.speed_up < _LEAST_PARALLEL_GAIN else ""
        place = [_short(row.kernel.name), os.path.basename(row.kernel.source)]
        rows.append([duration(row.time), f"{row.share:.1%}", f"{row.speed_up:.1f}x", limit, *place])
    return "\n".join([f"Modelled for {scaling.cores} cores and {memory}: {gain}", *table(">>><<<", rows)])


def render(summary: Summary, limits: Limits | None, top: int) -> str:
    """Each table has at most `top` rows, and one for the rest."""
    title = [printable(f"{summary.recording.name} on {summary.recording.platform}")]
    runs = summary.recording.run_count
    by_line = [line._replace(time=line.time / runs) for line in overview.lines([summary], with_compiling=False)]
    opening = [[render_overview(by_line, top)]] if by_line else []
    parts = [title, *opening, _compilation(summary, top), _run(summary, limits, top), _memory(summary, top)]
    return "\n\n".join("\n".join(lines) for lines in parts)
