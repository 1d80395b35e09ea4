"""What more cores would gain, from a run on one thread and its replay on modelled cores."""

from typing import NamedTuple

from ferrule._profile.summary import Row, Summary


class ScaledRow(NamedTuple):
    kernel: Row
    time: float  # On the modelled cores.
    share: float
    speed_up: float
    is_bound_by_memory: bool


class Scaling(NamedTuple):
    cores: int
    bandwidth: float | None  # Bytes a second, for all cores. None if it is unlimited.
    time_alone: float
    time: float
    rows: list[ScaledRow]  # The longest first.


# An array that fits the cores' own caches is taken to be there.
_CACHE_BYTES_PER_CORE = 1 << 20


def compare(alone: Summary, replayed: Summary, bandwidth: float | None = None) -> Scaling:
    """Both are of one program."""
    cores = replayed.recording.modelled_cores
    times = []
    for before, row in zip(alone.rows, replayed.rows[: len(replayed.recording.kernels)], strict=False):
        leaves_caches = row.bytes > row.calls * cores * _CACHE_BYTES_PER_CORE and not row.is_loop
        least = 1e9 * row.bytes / bandwidth if bandwidth and leaves_caches else 0
        if row.time and before.time:
            times.append((row, max(row.time, least), before.time, least > row.time))
    total = replayed.mean_time + sum(time - (row.time or 0) for row, time, _, _ in times)
    rows = [ScaledRow(row, time, time / total, before / time, is_bound) for row, time, before, is_bound in times]
    return Scaling(cores, bandwidth, alone.mean_time, total, sorted(rows, key=lambda row: -row.time))
