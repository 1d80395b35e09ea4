"""A program's arguments and results: random ones, and those in .npy and .npz files."""

import io
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import numpy.typing as npt
from absl import flags

import ferrule
from ferrule import _core
from ferrule._files import write_atomically
from ferrule._listing import list_program

Array: TypeAlias = npt.NDArray[Any]
Tree: TypeAlias = Any  # Nested tuples, with None for a token.

# Small enough to be an index or a number of trips, and for a product of a few not to wrap.
_RANDOM_INTEGER_LIMIT = 8


def leaves(tree: Tree) -> Iterator[Any]:
    """Without the tokens."""
    if isinstance(tree, tuple):
        for element in tree:
            yield from leaves(element)
    elif tree is not None:
        yield tree


def map_leaves(function: Callable[[Any], Any], tree: Tree) -> Tree:
    if isinstance(tree, tuple):
        return tuple(map_leaves(function, element) for element in tree)
    return None if tree is None else function(tree)


def call(executable: ferrule.Executable, arguments: Tree) -> Tree:
    """Gives NumPy arrays, and None for a token."""
    types = iter(re.findall(r"(\w+)\[", executable.result_shape))
    return map_leaves(lambda array: None if next(types) == "token" else np.asarray(array), executable(*arguments))


def is_exact(dtype: np.dtype[Any]) -> bool:
    return dtype.name.startswith(("bool", "int", "uint"))


def type_text(dtype: np.dtype[Any], shape: tuple[int, ...]) -> str:
    return f"{dtype.name}[{','.join(map(str, shape))}]"


def define_seed(values: flags.FlagValues) -> flags.FlagHolder[int]:
    return flags.DEFINE_integer("seed", 0, "The seed of the random inputs.", lower_bound=0, flag_values=values)


def _random_array(generator: np.random.Generator, shape: list[int], dtype: np.dtype[Any]) -> Array:
    if is_exact(dtype):
        limit = 2 if dtype == np.bool_ else min(_RANDOM_INTEGER_LIMIT, int(ml_dtypes.iinfo(dtype).max) + 1)
        return np.asarray(generator.integers(limit, size=shape, dtype=np.uint8)).astype(dtype)
    values = np.asarray(generator.standard_normal(shape))
    if dtype.kind == "c":
        values = values + 1j * generator.standard_normal(shape)
    return np.asarray(values).astype(dtype)


def _load(path: str) -> dict[str, Array]:
    """The arrays of an .npz file by their names, or that of an .npy file under ""."""
    try:
        with open(path, "rb") as file:
            contents = np.load(file, allow_pickle=False)
            arrays = {"": contents} if isinstance(contents, np.ndarray) else dict(contents)
    except OSError as error:
        raise ferrule.Error(f"cannot read {path}: {error.strerror or error}") from error
    except MemoryError:
        raise
    except Exception as error:  # NumPy passes on whatever the tokenizer, the zip reader or a decompressor raises.
        raise ferrule.Error(f"{path} is not a whole .npy or .npz file of numbers") from error
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise ferrule.Error(f"{path} holds something other than arrays")
    return arrays


def _fitted(source: str, array: Array, shape: list[int], dtype: np.dtype[Any], role: str) -> Array:
    # The format has no names for the types of ml_dtypes, and keeps only their bytes.
    if array.dtype.kind == "V" and not array.dtype.names and array.itemsize == dtype.itemsize and _is_foreign(dtype):
        array = array.view(dtype)
    if (array.dtype.name, list(array.shape)) != (dtype.name, shape):
        given, wanted = type_text(array.dtype, array.shape), type_text(dtype, tuple(shape))
        raise ferrule.Error(f"{source} is {given}, but {role} is {wanted}")
    return array


def _is_foreign(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__module__ != "numpy"


def make_arguments(program: _core.Computation, paths: list[str], seed: int) -> Tree:
    """Reads one array for each array of the parameters, or without any paths makes random ones."""
    types = _core.parameter_types(program)
    if not paths:
        generator = np.random.default_rng(seed)
        return map_leaves(lambda leaf: _random_array(generator, *leaf), types)

    parameters = (x for x in list_program(program)[-1].instructions if x.opcode == "parameter")
    # Those of StableHLO have no names of their own.
    names = {x.number: f"number {x.number}" if x.name == x.opcode else x.name for x in parameters}
    roles = [names[number] for number, tree in enumerate(types) for _ in leaves(tree)]
    given = [(key, path, array) for path in paths for key, array in _load(path).items()]
    if len(given) != len(roles):
        raise ferrule.Error(
            f"the number of arrays that the program takes is {len(roles)}, but the files hold {len(given)}"
        )
    positions = {name: position for position, name in enumerate(roles)}
    if len(positions) == len(roles) and {key for key, _, _ in given} == positions.keys():
        given.sort(key=lambda entry: positions[entry[0]])
    fitted = (
        _fitted(f"{key} in {path}" if key else path, array, shape, dtype, f"the parameter {role}")
        for (key, path, array), (shape, dtype), role in zip(given, leaves(types), roles, strict=True)
    )
    return map_leaves(lambda _: next(fitted), types)


def save(path: str, arrays: list[Array]) -> None:
    """`path` ends in .npy or .npz."""
    plain = [array.view(f"V{array.itemsize}") if _is_foreign(array.dtype) else array for array in arrays]
    contents = io.BytesIO()
    if path.endswith(".npz"):
        np.savez(contents, *plain)
    elif len(plain) == 1:
        np.save(contents, plain[0])
    else:
        raise ferrule.Error(f"cannot write {path}: an .npy file holds one array, and there are {len(plain)}; use .npz")
    write_atomically(path, contents.getvalue())
