"""A program's arguments: random ones, or the arrays of files, matched to its parameters."""

import re
from typing import NamedTuple

import ml_dtypes
import numpy as np
from absl import flags

import ferrule
from ferrule import _core
from ferrule._listing import printable
from ferrule.cli import _array_files
from ferrule.cli._arrays import Array, Tree, is_exact, map_leaves, type_text
from ferrule.cli._parameters import Parameter, list_parameters
from ferrule.cli._terminal import say

# Small enough to be an index or a number of trips, and for a product of a few not to wrap.
_RANDOM_INTEGER_LIMIT = 8


class _Input(NamedTuple):
    path: str
    key: str  # Empty in an .npy file.
    array: Array
    has_name: bool = True

    def __str__(self) -> str:
        return f"{printable(self.key)} in {self.path}" if self.key else self.path


def define_seed(values: flags.FlagValues) -> flags.FlagHolder[int]:
    return flags.DEFINE_integer("seed", 0, "The seed of the random inputs.", lower_bound=0, flag_values=values)


def _random_array(generator: np.random.Generator, parameter: Parameter) -> Array:
    shape, dtype = parameter.shape, parameter.dtype
    if is_exact(dtype):
        limit = 2 if dtype == np.bool_ else min(_RANDOM_INTEGER_LIMIT, int(ml_dtypes.iinfo(dtype).max) + 1)
        return np.asarray(generator.integers(limit, size=shape, dtype=np.uint8)).astype(dtype)
    values = np.asarray(generator.standard_normal(shape))
    if dtype.kind == "c":
        values = values + 1j * generator.standard_normal(shape)
    return np.asarray(values).astype(dtype)


def _read(path: str, positions: dict[str, int]) -> list[_Input]:
    """The arrays without names come first, in their order."""
    arrays = _array_files.load(path)
    if arrays.keys() <= positions.keys():
        return [_Input(path, key, array) for key, array in arrays.items()]
    count = sum(bool(re.fullmatch(r"arr_\d+", key)) for key in arrays)
    unnamed = [""] if arrays.keys() == {""} else [f"arr_{number}" for number in range(count)]
    if gap := next((key for key in unnamed if key not in arrays), None):
        raise ferrule.Error(f"{path} has arrays that go by their number, but no {gap}")
    inputs = [_Input(path, key, arrays.pop(key), has_name=False) for key in unnamed]
    return inputs + [_Input(path, key, array) for key, array in arrays.items()]


def _match(paths: list[str], parameters: list[Parameter]) -> list[_Input]:
    """One for each parameter. Those that have no name go, in order, to the parameters that are left."""
    positions = {name: i for i, parameter in enumerate(parameters) for name in (parameter.name, parameter.name_in_text)}
    given = [x for path in paths for x in _read(path, positions)]

    def mismatch(problem: str, *advice: str) -> ferrule.Error:
        taken, held = ", ".join(x.name for x in parameters), ", ".join(x.key or x.path for x in given)
        lines = [problem, f"The program takes: {taken or 'nothing'}", f"The files hold: {held or 'nothing'}", *advice]
        return ferrule.Error("\n  ".join(map(printable, lines)))

    named: dict[int, _Input] = {}
    for x in (x for x in given if x.has_name):
        if x.key not in positions:
            raise mismatch(
                f"{x} is not the name of a parameter",
                "Arrays that are saved without names, as by np.savez(file, a, b), go by position.",
            )
        if (other := named.setdefault(positions[x.key], x)) is not x:
            raise mismatch(f"{other} and {x} are for the same parameter")
    if len(given) != len(parameters):
        raise mismatch(
            f"the number of arrays that the program takes is {len(parameters)}, but the files hold {len(given)}"
        )
    unnamed = (x for x in given if not x.has_name)
    return [named[i] if i in named else next(unnamed) for i in range(len(parameters))]


def _fitted(given: _Input, parameter: Parameter) -> Array:
    array, dtype = given.array, parameter.dtype
    if _array_files.is_raw(array, dtype):
        array = array.view(dtype)
        if dtype.itemsize == 1:  # A dozen types have that size, and only bfloat16 is wider.
            say(f"Warning: {given} is raw bytes with no type, and is taken to be {dtype.name}.")
    if (array.dtype.name, array.shape) != (dtype.name, parameter.shape):
        found, wanted = type_text(array.dtype, array.shape), type_text(dtype, parameter.shape)
        raise ferrule.Error(f"{given} is {found}, but the parameter {printable(parameter.name)} is {wanted}")
    return array


def make_arguments(program: _core.Computation, paths: list[str], seed: int) -> Tree:
    """Reads one array for each array of the parameters, or without any paths makes random ones."""
    parameters = list_parameters(program)
    if paths:
        arrays = map(_fitted, _match(paths, parameters), parameters)
    else:
        arrays = map(_random_array, [np.random.default_rng(seed)] * len(parameters), parameters)
    return map_leaves(lambda _: next(arrays), _core.parameter_types(program))
