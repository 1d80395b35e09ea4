"""Runs a JAX script, and compares each function that it compiles with the same on XLA.

Usage: ferrule compare [FLAGS...] SCRIPT [ARGUMENTS...]

The script runs once, on ferrule. The first call of each function is repeated on both engines, with
the same inputs. What follows SCRIPT is the script's own. The status is 1 if any results differ.

Examples:
  ferrule compare train.py data.npz
  ferrule compare --save=report train.py
"""

import os
import re
import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

import numpy as np
from absl import flags

import ferrule
from ferrule import _comparison
from ferrule._comparison import Comparison
from ferrule._files import write_atomically
from ferrule._profile.text import duration, table
from ferrule.cli import _array_files
from ferrule.cli._terminal import UsageError

# Less than these is noise, or the cost of a call.
_MIN_SLOWDOWN = 1.1
_MIN_LOST_SECONDS = 20e-6

FLAGS = flags.FlagValues()
FLAGS.set_gnu_getopt(False)
_SAVE = flags.DEFINE_string(
    "save", None, "Write each slower or differing function and its inputs into this folder, for a bug report.", FLAGS
)
_TOP = flags.DEFINE_integer(
    "top", 15, "How many functions to list, besides the slower and differing ones.", lower_bound=0, flag_values=FLAGS
)


def _verdict(found: Comparison) -> str:
    ours, theirs = found.run_times
    is_slower = ours > max(_MIN_SLOWDOWN * theirs, theirs + _MIN_LOST_SECONDS)
    return "DIFFERS" if found.differs else "slower" if is_slower else ""


def _save(folder: Path, found: Comparison, text: str, inputs: list[np.ndarray]) -> str:
    """Never over an earlier report."""
    name = re.sub(r"\W+", "_", found.name).strip("_")[:60]
    number = 1
    while any(folder.glob(f"{name}.{number}.*")):
        number += 1
    path = folder / f"{name}.{number}"
    write_atomically(f"{path}.mlir", text.encode())
    _array_files.save(f"{path}.npz", inputs)
    return f"ferrule run {path}.mlir {path}.npz --flush_subnormals"


def _cells(times: tuple[float, float]) -> list[str]:
    return [duration(1e9 * times[0]), duration(1e9 * times[1]), f"{times[1] / times[0]:.1f}x"]


def _report(everything: list[Comparison]) -> list[str]:
    compared = sorted((x for x in everything if not x.not_compared), key=lambda x: -max(x.run_times))
    rows = [["function", "run", "on XLA", "gain", "compile", "on XLA", "gain", "difference", ""]]
    shown = [x for i, x in enumerate(compared) if i < _TOP.value or _verdict(x)]
    rows += [
        [x.name, *_cells(x.run_times), *_cells(x.compile_times), f"{x.difference:.1g}", _verdict(x)] for x in shown
    ]
    lines = []
    if compared:
        runs, compiles = (tuple(total) for total in np.sum([[x.run_times, x.compile_times] for x in compared], 0))
        largest = f"{max(x.difference for x in compared):.1g}"
        rows.append([f"all {len(compared)}, one call each", *_cells(runs), *_cells(compiles), largest, ""])
        lines = [*table("<>>>>>>><", rows), "  A difference is a share of the largest magnitude in its array."]
    reasons = dict.fromkeys((x.name, x.not_compared) for x in everything if x.not_compared)
    return lines + table("<<", [["Not compared:", f"{name} {reason}"] for name, reason in reasons])


def _run_script(arguments: list[str]) -> object:
    """Gives what it would have exited with."""
    os.environ |= {"JAX_PLATFORMS": "ferrule", "JAX_ENABLE_COMPILATION_CACHE": "0"}
    sys.argv = arguments
    sys.path.insert(0, os.path.dirname(os.path.realpath(arguments[0])))
    try:
        runpy.run_path(arguments[0], run_name="__main__")
    except SystemExit as ended:
        return ended.code
    except Exception:
        traceback.print_exc()
        return 1
    return 0


def main(arguments: list[str]) -> None:
    if not arguments:
        raise UsageError("a Python script is needed")
    if not os.path.isfile(arguments[0]):
        raise ferrule.Error(f"cannot read {arguments[0]}: there is no such file")
    folder = Path(_SAVE.value).absolute() if _SAVE.value else None  # The script may move to another.
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    everything: list[Comparison] = []
    commands: list[str] = []

    def note(found: Comparison, text: Callable[[], str], inputs: list[np.ndarray]) -> None:
        everything.append(found)
        if folder and _verdict(found):
            commands.append(_save(folder, found, text(), inputs))

    _comparison.listener = note
    status = _run_script(arguments)
    if everything:
        print("\nferrule beside XLA:", *_report(everything), sep="\n")
    if commands:
        print("Saved, with the script's own data in the inputs. To repeat:", *commands, sep="\n  ")
    elif any(map(_verdict, everything)):
        print("--save=FOLDER keeps the slower and differing functions, with their inputs, for a bug report.")
    if status:
        raise ferrule.Error(f"{arguments[0]} failed: it ended with {status}")
    if not everything:
        raise ferrule.Error(f"{arguments[0]} ran no JAX function on ferrule; does it choose its own platform?")
    if differing := sum(x.differs for x in everything):
        raise ferrule.Error(f"the results of {differing} of the functions differ from XLA's")
