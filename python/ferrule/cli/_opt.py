"""Prints a stage of a program's compilation, or what some passes make of it. Nothing is run.

Usage: ferrule opt PROGRAM [FLAGS...]
       ferrule opt --list_passes

PROGRAM is a file of HLO or StableHLO, or - for the standard input. The host need not have
the instruction set, a GPU, or the targets of the program's custom calls.

Examples:
  ferrule opt model.hlo
  ferrule opt model.hlo --passes=inline-calls,simplify
  ferrule opt model.hlo --after=fuse-loops
  ferrule opt model.hlo --stage=assembly --instruction_set=avx512
  ferrule opt model.hlo --stage=ptx --instruction_set=sm_90 -o model.ptx
"""

import difflib
import sys

from absl import flags

import ferrule
from ferrule import _core
from ferrule._files import write_atomically
from ferrule.cli._programs import TargetFlags, check_destination, read_program
from ferrule.cli._terminal import UsageError, progress, say

# How the name of each stage's text ends in a dump.
_DUMP_SUFFIXES = {
    "schedule": "schedule.txt",
    "plan": "plan.txt",
    "loops": "loops.txt",
    "llvm": ".ll",
    "assembly": ".s",
    "ptx": ".ptx",
}

FLAGS = flags.FlagValues()
_STAGE = flags.DEFINE_enum(
    "stage",
    None,
    ["input", "hlo", *_DUMP_SUFFIXES],
    "What to print: the input as HLO, the optimised HLO (the default), the schedules, the plan of steps and buffers, "
    "the loop IR, the LLVM IR, the assembly or the PTX.",
    FLAGS,
)
_AFTER = flags.DEFINE_string("after", None, "Print the HLO as the pipeline's last pass of this name leaves it.", FLAGS)
_PASSES = flags.DEFINE_list("passes", None, "Run only these passes, in this order, and print the HLO.", FLAGS)
_LIST = flags.DEFINE_bool("list_passes", False, "Print the platform's passes, in the order of its pipeline.", FLAGS)
_OUTPUT = flags.DEFINE_string(
    "output", None, "Write to this file instead of the standard output.", FLAGS, short_name="o"
)
_TARGET = TargetFlags(FLAGS, "cpu or cuda, which --stage=ptx and an sm_ instruction set imply")


def _check_pass_names(names: list[str], backend: _core.Backend) -> None:
    known = backend.pass_names()
    for name in names:
        if name not in known:
            guess = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, known, 1))
            raise UsageError(f"{_TARGET.platform.value} has no pass {name!r}.{guess} --list_passes names them all.")


def _after_pass(backend: _core.Backend, program: _core.Computation, wanted: str) -> str:
    stages, error = backend.stages(program)
    latest, found, is_wanted = str(program), None, False
    for name, text in stages:
        if text is None:
            is_wanted = name == wanted
        elif name.endswith(".hlo"):
            latest = text
        if is_wanted:
            found = latest
    if found is None:
        raise ferrule.Error(error or f"{wanted} did not run on this program")
    return found


def _generated(backend: _core.Backend, program: _core.Computation, stage: str) -> str:
    stages, error = backend.stages(program)
    texts = [text for name, text in stages if text is not None and name.endswith(_DUMP_SUFFIXES[stage])]
    if not texts:
        raise ferrule.Error(error or f"{_TARGET.platform.value} has no stage {stage}")
    if not texts[-1]:
        say("No code is generated, because this program runs on precompiled kernels; --stage=plan shows them.")
    return texts[-1]


def _text(arguments: list[str]) -> str:
    backend = _TARGET.backend()
    if _LIST.value:
        return "".join(f"{name}\n" for name in backend.pass_names())
    _check_pass_names(_PASSES.value or ([] if _AFTER.value is None else [_AFTER.value]), backend)
    program = _TARGET.adopt(read_program(arguments)).computation
    backend = _TARGET.backend()
    with progress("Compiling"):
        if _PASSES.value is not None:
            return str(backend.run_passes(program, _PASSES.value))
        if _AFTER.value is not None:
            return _after_pass(backend, program, _AFTER.value)
        if _STAGE.value in _DUMP_SUFFIXES:
            return _generated(backend, program, _STAGE.value)
        return str(program if _STAGE.value == "input" else backend.optimize(program))


def main(arguments: list[str]) -> None:
    if len(chosen := [f"--{flag.name}" for flag in (_STAGE, _AFTER, _PASSES, _LIST) if flag.present]) > 1:
        raise UsageError(f"{' and '.join(chosen)} cannot be used together")
    if len(arguments) > 1:
        raise UsageError(f"one program is needed, but there are {len(arguments)}")
    if _STAGE.value == "ptx" or _TARGET.instruction_set.value.startswith("sm_"):
        FLAGS.set_default(_TARGET.platform.name, "cuda")
    if _OUTPUT.value is None:
        sys.stdout.write(_text(arguments))
    else:
        check_destination(_OUTPUT.value)
        write_atomically(_OUTPUT.value, _text(arguments).encode())
