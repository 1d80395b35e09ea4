"""The names by which users know the arrays that a program takes."""

import collections
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ferrule import _core
from ferrule._listing import list_program


class Parameter(NamedTuple):
    """One array. That of a tuple is named as JAX would name it: `state[1][0]`."""

    name: str  # The front end's, or else `name_in_text` without the number that XLA adds.
    name_in_text: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def _arrays(types: Any, path: str = "") -> Iterator[tuple[str, tuple[int, ...], np.dtype[Any]]]:
    if isinstance(types, tuple):
        for index, element in enumerate(types):
            yield from _arrays(element, f"{path}[{index}]")
    elif types is not None:
        yield path, tuple(types[0]), types[1]


def list_parameters(program: _core.Computation) -> list[Parameter]:
    """In order, without the tokens. A name that several would have is given to none."""
    instructions = {x.number: x for x in list_program(program)[-1].instructions if x.opcode == "parameter"}
    parameters = []
    for number, types in enumerate(_core.parameter_types(program)):
        x, arrays = instructions[number], list(_arrays(types))
        name = x.op_name or re.sub(r"\.\d+$", "", x.name)
        for path, shape, dtype in arrays:
            index = path if len(arrays) > 1 else ""
            parameters.append(Parameter(name + index, x.name + index, shape, dtype))
    counts = collections.Counter(name for x in parameters for name in {x.name, x.name_in_text})
    return [x if counts[x.name] == 1 else x._replace(name=x.name_in_text) for x in parameters]
