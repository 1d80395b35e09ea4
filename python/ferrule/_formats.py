"""Turns the binary files that hold a program into what the core reads."""

import os
import re
import struct
import subprocess
import sys
from typing import Any, NamedTuple

from ferrule import _core

_BYTECODE = b"ML\xefR"
_SAVED_EXECUTABLE = b"\x89ferrule"
# Each of XLA's messages for a program starts with its name, or with another such message. No text has what follows it.
_HLO_PROTO = re.compile(rb"\n.{1,400}?[\x12\x1a]", re.DOTALL)
_EXPORTED_MODULE_SLOT = 30  # In the table of fields of a `jax.export.Exported`.


class Source(NamedTuple):
    program: bytes | _core.Computation
    flush_subnormals: bool = False  # As it was compiled, if it was saved.


def decode(contents: bytes) -> Source:
    """Text stays as it is."""
    if contents.startswith(_SAVED_EXECUTABLE):
        return Source(*_core.saved_program(contents))
    if bytecode := (contents if contents.startswith(_BYTECODE) else _exported_module(contents)):
        return Source(_with_jaxlib("StableHLO bytecode", bytecode))
    return Source(_with_jaxlib("an HLO proto", contents) if _HLO_PROTO.match(contents) else contents)


def _exported_module(contents: bytes) -> bytes:
    """Follows three offsets of a FlatBuffer. Gives nothing unless they lead to bytecode."""

    def number(kind: str, offset: int) -> int:
        return int(struct.unpack_from(kind, contents, offset)[0])

    try:
        table = number("<I", 0)
        field = table + number("<H", table - number("<i", table) + _EXPORTED_MODULE_SLOT)
        vector = field + number("<I", field)
        module = contents[vector + 4 : vector + 4 + number("<I", vector)]
    except struct.error:
        return b""
    return module if module.startswith(_BYTECODE) else b""


def _with_jaxlib(kind: str, contents: bytes) -> bytes:
    """In a process of its own, because jaxlib aborts on some damaged files."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "FERRULE_PROFILE": "", "XLA_FLAGS": ""}
    command = [sys.executable, "-P", "-m", __name__]
    ended = subprocess.run(command, input=contents, capture_output=True, env=environment, check=False)
    if ended.returncode == 0:
        return ended.stdout
    reason = ended.stderr.decode(errors="replace").strip().partition("\n")[0]
    raise _core.Error(f"this looks like {kind}, but it cannot be read: {reason or 'jaxlib crashed'}")


def _print_bytecode(bytecode: bytes) -> str:
    import jax.extend.mlir
    from jax.interpreters import mlir

    module: Any = jax.extend.mlir.deserialize_portable_artifact(bytecode, mlir.make_ir_context())
    return str(module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True))


def _print_hlo_proto(message: bytes) -> str:
    from jaxlib import xla_client

    # XLA's dumps wrap the module in an HloProto, and a snapshot wraps that.
    while inner := re.match(rb"\n([\x80-\xff]+[\x00-\x7f])(?=\n)", message):
        size = sum((byte & 0x7F) << 7 * i for i, byte in enumerate(inner[1]))
        message = message[inner.end() : inner.end() + size]
    return str(xla_client.XlaComputation(message).as_hlo_text(print_large_constants=True))


def _main() -> None:
    contents = sys.stdin.buffer.read()
    try:
        text = (_print_bytecode if contents.startswith(_BYTECODE) else _print_hlo_proto)(contents)
    except ImportError:
        sys.exit("that takes JAX, which is not installed (pip install jax)")
    except Exception as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(text.encode())


if __name__ == "__main__":
    _main()
