"""Compares a platform with the interpreter, and finds the instruction at which they part.

To expose every value at once would undo the fusions, and with them a fault that needs one. So the program is cut after
an instruction, only the values that are alive there are compared, and the cut is moved by bisection.
"""

import bisect
import functools
import math
from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np

from ferrule import _core
from ferrule._listing import Body, Instruction, list_program
from ferrule.cli._arrays import Array, Tree, call, is_exact, leaves
from ferrule.cli._programs import Program, TargetFlags

_MOST_TRIPS = 10_000  # Each trip that is examined costs four calls from Python.


def _default_tolerance(dtype: np.dtype[Any]) -> float:
    """Half of the type's digits, which leaves room for sums in another order."""
    return math.sqrt(float(ml_dtypes.finfo(dtype).eps))


def _wrong_elements(got: Array, want: Array, tolerance: float | None) -> Array:
    if is_exact(want.dtype):
        return np.asarray(got != want)
    if tolerance is None:
        tolerance = _default_tolerance(want.dtype)
    wide = np.complex128 if want.dtype.kind == "c" else np.float64
    with np.errstate(all="ignore"):
        got, want = got.astype(wide), want.astype(wide)
        # An element that is small by cancellation is held to the size of the others.
        sizes = np.abs(want[np.isfinite(want) & (want != 0)])
        typical = float(np.median(sizes)) if sizes.size else 0.0
        return np.asarray(~np.isclose(got, want, rtol=tolerance, atol=tolerance * typical, equal_nan=True))


def _cuts(body: Body) -> tuple[list[int], dict[int, int]]:
    """The instructions that the root needs, without the parameters, and the position of each one's last user."""
    last_users = {body.root: len(body.instructions)}
    for position in range(body.root, -1, -1):
        if position in last_users:
            for operand in body.instructions[position].operands:
                last_users.setdefault(operand, position)
    return sorted(x for x in last_users if body.instructions[x].opcode != "parameter"), last_users


class Checker:
    def __init__(self, program: Program, target: TargetFlags, tolerance: float | None) -> None:
        self._program = program
        self._bodies = list_program(program.computation)
        self._target = target
        self._tolerance = tolerance

    def mismatch(self, got: Tree, want: Tree) -> str | None:
        """Describes the first array that differs."""
        pairs = list(zip(leaves(got), leaves(want), strict=True))
        for number, (ours, theirs) in enumerate(pairs):
            wrong = _wrong_elements(ours, theirs, self._tolerance)
            if not wrong.any():
                continue
            index = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
            which = f"in array {number}, " if len(pairs) > 1 else ""
            where = f"{wrong.sum()} of {wrong.size} elements; at {list(index)}, " if index else ""
            platform = self._target.platform.value
            return f"{which}{where}{platform} gives {ours[index]!s} and the interpreter {theirs[index]!s}"
        return None

    def explain(self, arguments: Tree) -> list[str]:
        """For arguments on which the whole program differs: lines that name the instruction, and what it is inside."""
        found: tuple[Instruction, str] | None = None
        enclosing: list[str] = []
        candidates = iter([(len(self._bodies) - 1, arguments, "")])
        while candidate := next(candidates, None):
            body, inputs, note = candidate
            if not (difference := self._bisect(body, inputs)):
                continue
            if found:
                enclosing.insert(0, f"  inside {self._title(found[0])}{note}")
            position, detail = difference
            found = self._bodies[body].instructions[position], detail
            candidates = self._callees(body, found[0], inputs)
        if not found:
            return ["No instruction differs when the program is cut short and nothing is donated."]
        lines = [f"The first instruction that differs is {self._title(found[0])}", f"  {found[1]}", *enclosing]
        if found[0].opcode == "while":
            lines.append(f"  No single trip differs (up to {_MOST_TRIPS} are examined), so rounding may be adding up.")
        return lines

    def _title(self, x: Instruction) -> str:
        places = [f"{self._program.name}:{x.line}"] if x.line else []
        places += [x.place()] if x.source_file else []
        shape = "" if x.shape.startswith("(") else f"{x.shape} "
        return f"{x.name} = {shape}{x.opcode}" + (f" ({'; '.join(places)})" if places else "")

    def _part(self, body: int, values: list[int]) -> _core.Computation:
        return _core.extract(self._program.computation, body, values)

    def _bisect(self, body: int, arguments: Tree) -> tuple[int, str] | None:
        positions, last_users = _cuts(self._bodies[body])

        @functools.cache
        def difference_at(cut: int) -> tuple[int, str] | None:
            alive = [x for x in reversed(positions) if x <= cut < last_users[x]]
            part = self._part(body, alive)
            got, want = call(self._target.compile(part), arguments), call(self._target.interpret(part), arguments)
            for position, ours, theirs in zip(alive, got, want, strict=True):
                if detail := self.mismatch(ours, theirs):
                    return position, detail
            return None

        if not positions or not difference_at(positions[-1]):
            return None
        first = bisect.bisect_left(positions, True, hi=len(positions) - 1, key=lambda cut: bool(difference_at(cut)))
        return difference_at(positions[first])

    def _callees(self, body: int, x: Instruction, arguments: Tree) -> Iterator[tuple[int, Tree, str]]:
        """Where inside `x` to look, with the arguments that the interpreter has there."""
        if x.opcode not in ("call", "fusion", "conditional", "while"):
            return
        operands = call(self._target.interpret(self._part(body, x.operands)), arguments)
        if x.opcode == "while":
            yield from self._differing_trips(x, operands)
        elif x.opcode == "conditional":
            chosen = int(not operands[0]) if operands[0].dtype == np.bool_ else int(operands[0])
            branch = chosen if 0 <= chosen < len(x.callees) else len(x.callees) - 1
            yield x.callees[branch], (operands[1 + branch],), f", in branch {branch}"
        else:
            yield x.callees[0], operands, ""

    def _differing_trips(self, loop: Instruction, state: Tree) -> Iterator[tuple[int, Tree, str]]:
        """Each trip starts from the interpreter's state, so that a difference is that trip's own."""
        parts = [self._part(callee, [self._bodies[callee].root]) for callee in loop.callees]
        tested, reference = list(map(self._target.compile, parts)), list(map(self._target.interpret, parts))
        for trip in range(1, _MOST_TRIPS + 1):
            for part, callee in enumerate(loop.callees):
                want = call(reference[part], state)
                if self.mismatch(call(tested[part], state), want):
                    yield callee, state, f", on trip {trip}"
                if part == 0 and not want[0]:
                    return
            state = want
