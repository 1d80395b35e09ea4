"""What the core has recorded about a program. xla/inspect/profile.h explains the fields; times are in nanoseconds."""

import dataclasses
from typing import Any, NamedTuple, TypeAlias

from ferrule import _core
from ferrule._listing import Body, Instruction, list_program

Position: TypeAlias = tuple[int, int]  # Of a computation in the listing, and of an instruction in that.


class Phase(NamedTuple):
    name: str
    note: str
    start: int
    time: int


class Kernel(NamedTuple):
    position: Position
    is_copy: bool
    tasks: int
    step: int
    is_inlined: bool
    flops: float
    double_flops: float
    transcendentals: float
    bytes: float
    calls: int
    samples: int


class Step(NamedTuple):
    calls: int
    time: int
    samples: int


class Buffer(NamedTuple):
    position: Position | None
    offset: int
    bytes: int
    first: int
    last: int


class Run(NamedTuple):
    start: int
    time: int
    thread: int
    events: list[tuple[int, int, int, int]]  # The step, its depth, its start and its time.
    has_all_events: bool


@dataclasses.dataclass(frozen=True)
class Recording:
    name: str
    platform: str
    modelled_cores: int  # If it is not 0, the times of runs are predictions for so many.
    bodies: list[Body]
    compile_start: int
    compile_time: int
    compile_thread: int
    phases: list[Phase]
    kernels: list[Kernel]
    steps: list[Step]
    buffers: list[Buffer]
    argument_bytes: list[int]
    result_bytes: list[int]
    donated_results: list[int]
    temporary_bytes: int
    run_count: int
    run_time: int
    first_runs: list[Run]
    fastest_run: Run

    def instruction(self, position: Position) -> Instruction:
        return self.bodies[position[0]].instructions[position[1]]


def _well_named(x: Instruction) -> Instruction:
    """StableHLO only numbers its values, so "%7" becomes "dot_general.7"."""
    if not x.name.startswith("%") or not x.name[1:2].isdigit():
        return x
    return x._replace(name=f"{x.op_name.rpartition('/')[2] or x.opcode}.{x.name[1:]}")


def _inherit_sources(bodies: list[Body]) -> None:
    """What a loop inside a library function runs has no line of the user's code, and takes the loop's."""
    for body in reversed(bodies):
        for caller in body.instructions:
            if caller.opcode not in ("while", "conditional", "fusion") or not caller.source_file:
                continue
            file, line = caller.source_file, caller.source_line
            for inner in (bodies[callee].instructions for callee in caller.callees):
                inner[:] = [x if x.source_file else x._replace(source_file=file, source_line=line) for x in inner]


def _typed(fields: dict[str, Any]) -> Recording:
    for key, kind in {"phases": Phase, "kernels": Kernel, "steps": Step, "buffers": Buffer, "first_runs": Run}.items():
        fields[key] = [kind(*row) for row in fields[key]]
    fields["fastest_run"] = Run(*fields["fastest_run"])
    module = fields.pop("module")
    bodies = list_program(module) if module else []
    _inherit_sources(bodies)
    return Recording(
        bodies=[body._replace(instructions=list(map(_well_named, body.instructions))) for body in bodies], **fields
    )


def recordings() -> list[Recording]:
    """One for each program that was compiled while profiling was on."""
    return [_typed(fields) for fields in _core.profiles()]


def latest() -> Recording:
    return _typed(_core.profiles()[-1])
