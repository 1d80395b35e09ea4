"""Where the time of all programs went, by line of the user's code, and what might be done about it."""

import collections
from typing import NamedTuple

from ferrule._profile.summary import Row, Summary

_NEAR_LIMIT = 0.4
_LONG_SERIAL_NANOSECONDS = 1e6
_MANY_COMPILES = 5
_MANY_EAGER_PROGRAMS = 20
_LEAST_SHARE_FOR_ADVICE = 0.05


class Line(NamedTuple):
    source: str
    time: float  # In all runs.
    share: float  # Of those and of all compilations.
    operations: str
    advice: str


def _advice(row: Row) -> str:
    if row.kind == "other":
        return "Many small steps: batch them with vmap, or move Python's loop into lax.scan."
    if row.kind == "call":
        return "Runs outside ferrule, in LAPACK or a handler: call it less often, or in a batch."
    if row.kind == "copy":
        return "Copies an array: donate the argument, or drop its old value before the update."
    if (row.limit_share or 0) >= _NEAR_LIMIT:
        if row.bound == "memory":
            return "Near the speed of memory: use a narrower type, or fewer passes over the array."
        return "Near the speed of arithmetic: only less work, or more cores, will help."
    if row.tasks == 1 and (row.time or 0) > _LONG_SERIAL_NANOSECONDS * row.calls and not row.is_inlined:
        return "One long step: see whether more cores would help with `ferrule profile --cores`."
    if row.is_inlined:
        return "Small arrays in a loop: batch independent loops with vmap."
    return "Below the machine's limits: check with `ferrule compare`, and report it if XLA is faster."


def _compiling(summaries: list[Summary]) -> tuple[str, str]:
    name, count = collections.Counter(summary.recording.name for summary in summaries).most_common(1)[0]
    programs = f"{len(summaries)} program{'s' * (len(summaries) > 1)}"
    if sum(len(summary.recording.kernels) <= 1 for summary in summaries) >= _MANY_EAGER_PROGRAMS:
        return programs, "Outside jit, each new operation or shape is a program: put them in a jitted function."
    if count >= _MANY_COMPILES:
        return programs, f"{name} was compiled {count} times: keep shapes and static arguments fixed."
    return programs, "Paid once in each process: a persistent cache or a saved executable keeps the result."


def lines(summaries: list[Summary], with_compiling: bool = True) -> list[Line]:
    """The longest first. Each takes the advice for its longest kernel."""
    by_source: dict[str, list[tuple[float, Row]]] = collections.defaultdict(list)
    for summary in summaries:
        for row in summary.rows:
            if row.time:
                by_source[row.source or row.name].append((row.time * summary.recording.run_count, row))
    compiling = sum(summary.recording.compile_time for summary in summaries) if with_compiling else 0
    whole = compiling + sum(summary.recording.run_time for summary in summaries)
    found = [Line("compiling", compiling, compiling / whole, *_compiling(summaries))] if compiling else []
    for source, kernels in by_source.items():
        time, (_, longest) = sum(time for time, _ in kernels), max(kernels, key=lambda kernel: kernel[0])
        found.append(Line(source, time, time / whole, longest.operations, _advice(longest)))
    found = [line if line.share >= _LEAST_SHARE_FOR_ADVICE else line._replace(advice="") for line in found]
    return sorted(found, key=lambda line: -line.time)
