"""Trees of arrays, as programs take and give them."""

import re
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

import ferrule

Array: TypeAlias = npt.NDArray[Any]
Tree: TypeAlias = Any  # Nested tuples, with None for a token.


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
