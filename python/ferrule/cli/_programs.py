"""The program that a command works on, and the flags that say how it is compiled."""

import os
import sys
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from absl import flags

import ferrule
from ferrule import _core
from ferrule._files import read_with
from ferrule._formats import Source, decode
from ferrule._listing import list_program
from ferrule.cli._terminal import UsageError, progress

_STANDARD_INPUT = "-"
_Made = TypeVar("_Made")


class Program(NamedTuple):
    name: str
    source: Source
    computation: _core.Computation

    def opcodes(self) -> set[str]:
        return {x.opcode for body in list_program(self.computation) for x in body.instructions}


def parse(source: Source) -> _core.Computation:
    return _core.parse(source.program) if isinstance(source.program, bytes) else source.program


def read_source(path: str, make: Callable[[Source], _Made]) -> _Made:
    if path.endswith(".py"):
        ways = f"`ferrule compare {path}`, or `JAX_PLATFORMS=ferrule FERRULE_PROFILE=report.html python {path}`"
        raise ferrule.Error(f"{path} is a script, and this takes HLO or StableHLO; for a script, use {ways}")
    if path == _STANDARD_INPUT:
        return make(decode(sys.stdin.buffer.read()))
    return read_with(path, lambda contents: make(decode(contents)))


def read_program(arguments: list[str]) -> Program:
    """The first of the arguments is the file."""
    if not arguments:
        raise UsageError("a program is needed: a file of HLO or StableHLO, or - for the standard input")
    name = "<stdin>" if arguments[0] == _STANDARD_INPUT else arguments[0]
    with progress("Reading the program"):
        return read_source(arguments[0], lambda source: Program(name, source, parse(source)))


def refuse_feeds(program: Program) -> None:
    if program.opcodes() & {"infeed", "outfeed"}:
        raise ferrule.Error(f"{program.name} has an infeed or an outfeed, which the command line cannot serve")


def check_destination(path: str) -> None:
    """Finds the likely mistakes in an output's path before the work is done, and not after."""
    if os.path.isdir(path) or not path:
        raise ferrule.Error(f"cannot write {path!r}: it is not the name of a file")
    if not os.path.isdir(os.path.dirname(path) or "."):
        raise ferrule.Error(f"cannot write {path}: there is no such folder")


class TargetFlags:
    def __init__(self, values: flags.FlagValues, platforms: str) -> None:
        self._values = values
        self.platform = flags.DEFINE_string("platform", "cpu", f"{platforms}.", flag_values=values)
        self.instruction_set = flags.DEFINE_string(
            "instruction_set",
            "",
            "For cpu: baseline, avx2, avx512 or neon; by default the host's best. For cuda: sm_80 and the like.",
            flag_values=values,
        )
        for name in (self.platform, self.instruction_set):
            flags.register_validator(name, str.isascii, "there is none of that name", flag_values=values)
        self.flush_subnormals = flags.DEFINE_bool(
            "flush_subnormals", False, "Count subnormal numbers as zero, as under JAX.", flag_values=values
        )

    def adopt(self, program: Program) -> Program:
        """A saved executable keeps its treatment of subnormal numbers, unless the flag says otherwise."""
        self._values.set_default(self.flush_subnormals.name, program.source.flush_subnormals)
        return program

    def compile(self, source: bytes | _core.Computation) -> ferrule.Executable:
        options = (self.platform.value, b"", self.instruction_set.value, self.flush_subnormals.value)
        executable = _core.compile(source, *options)
        if executable.device_count > 1:
            raise ferrule.Error(
                f"the program needs {executable.device_count} devices, and the command line runs on one"
            )
        return executable

    def interpret(self, source: _core.Computation) -> ferrule.Executable:
        # The interpreter has no LAPACK, so it gets the loops that the compilers make of small calls.
        source = _core.Backend("cpu", "", False).run_passes(source, ["expand-small-lapack-calls"])
        return ferrule.compile(source, "interpreter", flush_subnormals=self.flush_subnormals.value)

    def backend(self) -> _core.Backend:
        return _core.Backend(self.platform.value, self.instruction_set.value, self.flush_subnormals.value)
