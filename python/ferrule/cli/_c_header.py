"""The C header of an exported program. It is C89 with <stdint.h>, and C++."""

import json
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

_C_TYPES = {
    "f32": "float",
    "f64": "double",
    "c64": "float",
    "c128": "double",
    "f16": "uint16_t",
    "bf16": "uint16_t",
    **{f"s{bits}": f"int{bits}_t" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}_t" for bits in (16, 32, 64)},
}
_ONE_BYTE = "uint8_t"  # Every other type.


class Array(NamedTuple):
    label: str
    type: str
    dimensions: Sequence[int]


def _quoted(name: str) -> str:
    """In ASCII, with nothing that could end a comment, start one or be a trigraph."""
    return re.sub(r"[*?]", lambda match: f"\\u{ord(match[0]):04x}", json.dumps(name))


def write_header(
    name: str, module: str, target: str, workspace_bytes: int, arguments: list[Array], results: list[Array]
) -> str:
    """`name` is a C identifier. The structure and the codes are those of xla/export/format.h."""
    macro = name.upper()
    counts, parameters = "", ""
    for kind, qualifier, arrays in [("arg", "const ", arguments), ("result", "", results)]:
        for number, array in enumerate(arrays):
            count = math.prod(array.dimensions) * (2 if array.type.startswith("c") else 1)
            counts += f"#define {macro}_{kind.upper()}{number}_COUNT {count}\n"
            shape = f"{array.type}[{','.join(map(str, array.dimensions))}]"
            note = f"{shape} {_quoted(array.label)}" if array.label else shape
            parameters += f"    {qualifier}{_C_TYPES.get(array.type, _ONE_BYTE)} *{kind}{number}, /* {note} */\n"
    return f"""\
/* The program {_quoted(module)}, compiled by `ferrule export` for {target}.
   Link with its library, and -lm -pthread. */
#ifndef FERRULE_EXPORTED_{name}
#define FERRULE_EXPORTED_{name}

#include <stdint.h>

#ifndef FERRULE_OK
#define FERRULE_OK 0
#define FERRULE_OUT_OF_MEMORY 1
#define FERRULE_UNSUPPORTED_CPU 2 /* It lacks the instruction set. */
#define FERRULE_FAILED 3
#endif

/* The length of each array, in elements of its C type. */
{counts}
#define {macro}_WORKSPACE_BYTES {workspace_bytes}

#ifdef __cplusplus
extern "C" {{
#endif

/* Zero is the default of each. */
typedef struct {name}_options {{
  void *workspace;     /* {macro}_WORKSPACE_BYTES for one call at a time, or null to use malloc. */
  uint64_t seed;       /* For `rng` instructions. */
  int single_threaded; /* Otherwise large operations use worker threads, which start on first use. */
}} {name}_options;

/* Arrays are row-major, and a result overlaps no other array. `options` may be null. Many threads may call at once.
   Returns FERRULE_OK, or else another code with the results undefined. */
int {name}_run(
{parameters}    const {name}_options *options);

#ifdef __cplusplus
}}
#endif

#endif
"""
