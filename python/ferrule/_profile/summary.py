"""From a recording to the figures that every form of the report shows. Times are in nanoseconds."""

import collections
import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

from ferrule._listing import Instruction
from ferrule._profile.limits import Limits
from ferrule._profile.recording import Kernel, Position, Recording

# With fewer, a sampled time is uncertain by over a third, and a rate made from it would mislead.
_LEAST_SAMPLES_FOR_RATE = 10
_PLAIN_NAMES = {"contract": "product", "packed-fft": "fft", "prefix-scan": "scan", "sort-by-keys": "sort"}
_LIBRARY = {*_PLAIN_NAMES, "communicate", "seed", "sort", "topk"}
_COMPOUND = {"fusion", "while"}  # A loop is one kernel if threads share its trips.
_PLUMBING = {"parameter", "constant", "uninitialized", "tuple", "get-tuple-element"}
_VIEWS = {"broadcast", "reshape", "bitcast", "iota"}


@dataclasses.dataclass
class Row:
    """A kernel, or time that belongs to none. Amounts are for one run, on average."""

    name: str
    kind: str  # "fusion", "library", "call", "copy" or "other".
    operations: str
    time: float | None = None  # None if it is not known.
    samples: int | None = None  # What the time rests on, if it was sampled and not clocked.
    calls: float = 0
    tasks: int = 1
    is_inlined: bool = False
    is_loop: bool = False  # Each trip of one moves the same block again, which stays in the cache.
    flops: float = 0
    transcendentals: float = 0
    bytes: float = 0
    limit_share: float | None = None
    bound: str = ""  # The limit that it is nearer to: "arithmetic" or "memory".
    shape: str = ""
    op_name: str = ""
    source: str = ""
    members: list[Instruction] = dataclasses.field(default_factory=list)
    position: Position | None = None


class PhaseTotal(NamedTuple):
    name: str
    time: int
    note: str


class Temporary(NamedTuple):
    name: str
    source: str
    offset: int
    bytes: int
    first: int
    last: int


@dataclasses.dataclass
class Memory:
    arguments: int
    results: int  # Without those that take the place of a donated argument.
    temporaries: int
    peak: int
    buffers: list[Temporary]  # The largest first.
    fullest_moment: int  # When most bytes of temporaries are alive.

    def alive_at_peak(self) -> list[tuple[str, str, int]]:
        """The name, source and bytes of each instruction's temporaries, the largest first."""
        totals: collections.Counter[tuple[str, str]] = collections.Counter()
        for buffer in self.buffers:
            if buffer.first <= self.fullest_moment <= buffer.last:
                totals[buffer.name, buffer.source] += buffer.bytes
        return [(name, source, size) for (name, source), size in totals.most_common()]


@dataclasses.dataclass
class Summary:
    recording: Recording
    text_name: str
    phases: list[PhaseTotal]  # The longest first.
    rows: list[Row]  # One for each kernel, in their order, and then the rest.
    rows_by_step: list[list[int]]
    memory: Memory
    # What a call from Python takes without and with the profiler, if that was measured.
    plain_call: float | None = None
    profiled_call: float | None = None

    @property
    def mean_time(self) -> float:
        return self.recording.run_time / max(self.recording.run_count, 1)

    def step_name(self, step: int) -> str:
        rows = self.rows_by_step[step]
        return self.rows[rows[0]].name if len(rows) == 1 else f"{len(rows)} inlined kernels" if rows else "control flow"


def _members(recording: Recording, x: Instruction) -> Iterator[tuple[Instruction, int]]:
    """The operations that a kernel is made of, each with the number of elements that it works on."""
    if x.opcode not in _COMPOUND:
        yield x, x.elements
        return
    instructions = recording.bodies[x.callees[-1]].instructions
    for inner in instructions:
        if inner.opcode in _COMPOUND:
            yield from _members(recording, inner)
        elif inner.opcode not in _PLUMBING:
            reduced = instructions[inner.operands[0]].elements if inner.opcode == "reduce" else 0
            yield inner, 0 if inner.opcode in _VIEWS else max(inner.elements, reduced, 1)


def _operation_name(x: Instruction) -> str:
    return x.target or _PLAIN_NAMES.get(x.opcode, x.opcode)


def _describe(recording: Recording, kernel: Kernel, text_name: str) -> Row:
    x = recording.instruction(kernel.position)
    if kernel.is_copy:
        body = recording.bodies[kernel.position[0]]
        name = f"copies at the end of {body.name}" if kernel.position[1] == body.root else f"copies before {x.name}"
        return Row(name, "copy", "copy", source=x.place(text_name), position=kernel.position)
    members = list(_members(recording, x))
    operations: collections.Counter[str] = collections.Counter()
    sources: collections.Counter[str] = collections.Counter()
    for member, work in members:
        operations[_operation_name(member)] += work
        if member.source_file:
            sources[member.place()] += work
    return Row(
        x.name,
        "fusion"
        if x.opcode in _COMPOUND
        else "library"
        if x.opcode in _LIBRARY or x.target.startswith("__")
        else "call",
        ", ".join([name for name, work in operations.most_common() if work] or operations) or "copy",
        is_loop=x.opcode == "while",
        shape=x.shape,
        op_name=x.op_name,
        source=sources.most_common(1)[0][0] if sources else x.place(text_name),
        members=[member for member, _ in members],
        position=kernel.position,
    )


def _share_out_time(recording: Recording, rows: list[Row], rows_by_step: list[list[int]]) -> list[Row]:
    """A step's time is clocked, and is split among its inlined kernels by their samples. Returns rows for the rest."""
    runs = recording.run_count
    control = float(recording.run_time - sum(step.time for step in recording.steps))
    unsampled = 0.0
    for step, numbers in zip(recording.steps, rows_by_step, strict=True):
        kernels = [recording.kernels[number] for number in numbers]
        samples = step.samples + sum(kernel.samples for kernel in kernels)
        if not kernels:
            control += step.time
        elif not step.calls or (len(kernels) == 1 and (not kernels[0].is_inlined or kernels[0].calls == step.calls)):
            for number in numbers:
                rows[number].time = step.time / runs
        elif not samples:
            unsampled += step.time
        else:
            control += step.time * step.samples / samples
            for number, kernel in zip(numbers, kernels, strict=True):
                rows[number].time, rows[number].samples = step.time * kernel.samples / samples / runs, kernel.samples
    rest = [Row("control flow and dispatch", "other", "", control / runs)]
    return [*rest, Row("inlined kernels too brief to sample", "other", "", unsampled / runs)] if unsampled else rest


def _compare_with_limits(row: Row, kernel: Kernel, limits: Limits) -> None:
    if not row.time or row.kind == "call" or (row.samples is not None and row.samples < _LEAST_SAMPLES_FOR_RATE):
        return
    byte_rate = limits.byte_rate(0 if row.is_loop else kernel.bytes)
    # A vector holds half as many f64.
    least_seconds = {
        "memory": kernel.bytes / byte_rate,
        "arithmetic": (kernel.flops + kernel.double_flops) / limits.flops
        + kernel.transcendentals / limits.exponentials,
    }
    row.bound = max(least_seconds, key=least_seconds.__getitem__)
    row.limit_share = 1e9 * least_seconds[row.bound] * row.calls / row.time


def _total_phases(recording: Recording) -> list[PhaseTotal]:
    by_name = collections.defaultdict(list)
    for phase in recording.phases:
        by_name[phase.name].append(phase)
    totals = [
        PhaseTotal(name, sum(phase.time for phase in phases), f"{len(phases)} times" if phases[1:] else phases[0].note)
        for name, phases in by_name.items()
    ]
    totals.append(
        PhaseTotal("between phases", max(0, recording.compile_time - sum(total.time for total in totals)), "")
    )
    return sorted(totals, key=lambda total: -total.time)


def _memory(recording: Recording, text_name: str) -> Memory:
    buffers = []
    changes: collections.Counter[int] = collections.Counter()
    for position, offset, size, first, last in recording.buffers:
        x = recording.instruction(position) if position else None
        name, source = (x.name, x.place(text_name)) if x else ("a copy", "")
        buffers.append(Temporary(name, source, offset, size, first, last))
        changes[first] += size
        changes[last + 1] -= size
    alive = most = fullest_moment = 0
    for moment in sorted(changes):
        alive += changes[moment]
        if alive > most:
            most, fullest_moment = alive, moment
    arguments, temporaries = sum(recording.argument_bytes), recording.temporary_bytes
    results = sum(recording.result_bytes) - sum(recording.result_bytes[leaf] for leaf in recording.donated_results)
    buffers.sort(key=lambda buffer: -buffer.bytes)
    return Memory(arguments, results, temporaries, arguments + results + temporaries, buffers, fullest_moment)


def summarize(recording: Recording, limits: Limits | None, text_name: str = "") -> Summary:
    """An instruction without a line of the user's code is placed by its line in `text_name`, if that is given."""
    rows = [_describe(recording, kernel, text_name) for kernel in recording.kernels]
    rows_by_step: list[list[int]] = [[] for _ in recording.steps]
    for number, (row, kernel) in enumerate(zip(rows, recording.kernels, strict=True)):
        rows_by_step[kernel.step].append(number)
        row.calls = (kernel.calls if kernel.is_inlined else recording.steps[kernel.step].calls) / (
            recording.run_count or 1
        )
        row.tasks, row.is_inlined = kernel.tasks, kernel.is_inlined
        row.flops, row.bytes = kernel.flops * row.calls, kernel.bytes * row.calls
        row.transcendentals = kernel.transcendentals * row.calls
    rest = _share_out_time(recording, rows, rows_by_step) if recording.run_count and rows else []
    if limits:
        for row, kernel in zip(rows, recording.kernels, strict=True):
            _compare_with_limits(row, kernel, limits)
    return Summary(
        recording, text_name, _total_phases(recording), rows + rest, rows_by_step, _memory(recording, text_name)
    )
