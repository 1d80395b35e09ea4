"""Compiles a program ahead of time, to a static library and a C header.

Usage: ferrule export PROGRAM [FLAGS...]

PROGRAM is a file of HLO or StableHLO, or - for the standard input, which needs --name.
It writes libNAME.a and NAME.h, which declares the function NAME_run. They need only a C compiler, and
the result needs neither Python, LLVM nor ferrule.

Examples:
  ferrule export model.hlo
  cc main.c libmodel.a -lm -pthread -o main

  ferrule export model.mlir --name=digits --instruction_set=baseline --output=build

  ferrule export model.hlo --target=aarch64-linux
  aarch64-linux-gnu-gcc main.c libmodel.a -lm -pthread -o main
"""

import os
import platform
import re
import subprocess
from pathlib import Path

from absl import flags

from ferrule import Error, _core
from ferrule._files import write_atomically
from ferrule._formats import Source
from ferrule.cli._c_header import Array, write_header
from ferrule.cli._parameters import list_parameters
from ferrule.cli._programs import parse, read_source
from ferrule.cli._terminal import UsageError, progress

FLAGS = flags.FlagValues()
_NAME = flags.DEFINE_string(
    "name", None, "A C identifier for the files and the function. By default, the program file's.", flag_values=FLAGS
)
_OUTPUT = flags.DEFINE_string("output", ".", "The folder for the two files.", short_name="o", flag_values=FLAGS)
_HOST = f"{platform.machine()}-linux"
# Of each instruction set. A target's least capable one comes first.
_TARGETS = {name: f"{triple.split('-')[0]}-linux" for name, triple in _core.instruction_sets().items()}
_TARGET = flags.DEFINE_enum(
    "target",
    None,
    sorted(set(_TARGETS.values())),
    "The system that will run it. By default, this one.",
    flag_values=FLAGS,
)
_INSTRUCTION_SET = flags.DEFINE_enum(
    "instruction_set",
    None,
    list(_TARGETS),
    "What the CPUs that run it will have. By default, the best that this one has; for another target, its least.",
    flag_values=FLAGS,
)
_FLUSH_SUBNORMALS = flags.DEFINE_bool(
    "flush_subnormals", False, "Subnormal operands and results count as zero, as under JAX.", flag_values=FLAGS
)


def _choose_target() -> tuple[str, str]:
    """The target, and its instruction set, which is empty for the host's best."""
    chosen = _INSTRUCTION_SET.value
    target = _TARGET.value or _TARGETS.get(chosen or "", _HOST)
    names = [name for name in _TARGETS if _TARGETS[name] == target]
    if chosen and chosen not in names:
        raise UsageError(f"{target} has no instruction set {chosen}; it has {', '.join(names)}")
    return target, chosen or ("" if target == _HOST else names[0])


def _runtime_for(target: str) -> bytes:
    name = "_export_runtime" if target == _HOST else f"_export_runtime_{target.split('-')[0]}"
    path = Path(__file__).parent.parent / f"{name}.a"
    if not path.exists() and (checkout := os.environ.get("FERRULE_CHECKOUT")):  # tools/run has not built it.
        built = subprocess.run(
            [Path(checkout, "tools", "build_file"), f"//python/ferrule:{name}"], stdout=subprocess.PIPE, check=False
        )
        path = Path(os.fsdecode(built.stdout.strip()))
    if not path.is_file():
        raise Error(f"this build of ferrule cannot export for {target}")
    return path.read_bytes()


def _name_for(program: Path) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", program.stem).strip("_") if _NAME.value is None else _NAME.value
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise UsageError(f"{name!r} cannot be a name in C; give --name a letter and then letters, digits or _")
    return name


def _export(source: Source, name: str, runtime: bytes) -> tuple[bytes, str]:
    """The library and its header."""
    program = parse(source)
    FLAGS.set_default(_FLUSH_SUBNORMALS.name, source.flush_subnormals)
    target, instruction_set = _choose_target()
    made = _core.export(program, f"{name}_run", instruction_set, _FLUSH_SUBNORMALS.value, runtime)
    arguments = [Array(x.name, *array) for x, array in zip(list_parameters(program), made["arguments"], strict=True)]
    results = [Array("", *array) for array in made["results"]]
    module = made["module"].decode(errors="replace")
    header = write_header(
        name, module, f"{target} ({made['instruction_set']})", made["workspace_bytes"], arguments, results
    )
    return made["archive"], header


def main(arguments: list[str]) -> None:
    if len(arguments) != 1:
        raise UsageError(f"it takes one program, not {len(arguments)}")
    name = _name_for(Path(arguments[0]))
    runtime = _runtime_for(_choose_target()[0])
    with progress("Compiling"):
        archive, header = read_source(arguments[0], lambda source: _export(source, name, runtime))

    folder = Path(_OUTPUT.value)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot make the folder {folder}: {error.strerror}") from error
    for path, contents in [(folder / f"lib{name}.a", archive), (folder / f"{name}.h", header.encode())]:
        write_atomically(path, contents)
        print(path)
