"""Compiles and runs a program, and prints or saves its results.

Usage: ferrule run PROGRAM [INPUTS...] [FLAGS...]

PROGRAM is a file of HLO or StableHLO, or - for the standard input. INPUTS are .npy and .npz
files, with an array for each of the program's. Those with names go by name, and the others in
order. Without any, the inputs are random.

Examples:
  ferrule run model.hlo
  ferrule run model.hlo x.npy weights.npz -o results.npz
  ferrule run model.hlo --seed=7 --check
  ferrule run model.hlo --platform=interpreter
"""

from absl import flags

import ferrule
from ferrule._listing import printable
from ferrule.cli import _array_files, _arrays, _inputs
from ferrule.cli._check import Checker
from ferrule.cli._programs import Program, TargetFlags, check_destination, read_program, refuse_feeds
from ferrule.cli._terminal import UsageError, progress

FLAGS = flags.FlagValues()
_OUTPUT = flags.DEFINE_string(
    "output", None, "Save the results in this .npz or .npy file, and print only their types.", FLAGS, short_name="o"
)
_CHECK = flags.DEFINE_bool(
    "check",
    False,
    "Compare the results with the interpreter's. If they differ, name the first instruction that does, and fail.",
    FLAGS,
)
_TOLERANCE = flags.DEFINE_float(
    "tolerance",
    None,
    "The relative difference that --check allows in floats. The default is the square root of the type's epsilon.",
    lower_bound=0,
    flag_values=FLAGS,
)
_SEED = _inputs.define_seed(FLAGS)
_TARGET = TargetFlags(FLAGS, "cpu, cuda, cuda_sim or interpreter")


def _check_flags() -> None:
    if _OUTPUT.value is not None:
        if not _OUTPUT.value.endswith((".npy", ".npz")):
            raise UsageError(f"--output must end in .npz or .npy, but is {_OUTPUT.value!r}")
        check_destination(_OUTPUT.value)
    if _CHECK.value and _TARGET.platform.value == "interpreter":
        raise UsageError("--check compares with the interpreter, so it needs another --platform")
    if _TOLERANCE.value is not None and not _CHECK.value:
        raise UsageError("--tolerance needs --check")


def _check(program: Program, inputs: _arrays.Tree, results: _arrays.Tree) -> None:
    checker = Checker(program, _TARGET, _TOLERANCE.value)
    with progress("Running the interpreter"):
        mismatch = checker.mismatch(results, _arrays.call(_TARGET.interpret(program.computation), inputs))
    if not mismatch:
        print(f"{_TARGET.platform.value} agrees with the interpreter.")
        return
    with progress("The results differ. Looking for the first instruction that does"):
        lines = [f"the results differ: {mismatch}", *checker.explain(inputs)]
    raise ferrule.Error("\n".join(map(printable, lines)))


def main(arguments: list[str]) -> None:
    _check_flags()
    program = _TARGET.adopt(read_program(arguments))
    refuse_feeds(program)
    if _CHECK.value and "rng" in program.opcodes():
        raise ferrule.Error(f"{program.name} cannot be checked, because its rng gives other numbers on every run")
    with progress("Preparing the inputs"):
        inputs = _inputs.make_arguments(program.computation, arguments[1:], _SEED.value)
    with progress("Compiling"):
        executable = _TARGET.compile(program.computation)
    with progress("Running"):
        results = _arrays.call(executable, inputs)
    arrays = list(_arrays.leaves(results))
    if _OUTPUT.value:
        with progress("Saving the results"):
            _array_files.save(_OUTPUT.value, arrays)
    for number, array in enumerate(arrays):
        print(f"result {number}: {_arrays.type_text(array.dtype, array.shape)}")
        if not _OUTPUT.value and not _CHECK.value:
            print(array)
    if _CHECK.value:
        _check(program, inputs, results)
