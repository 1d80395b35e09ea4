"""Brings each of JAX's programs to the core as text.

jaxlib converts a program to its portable form and serialises that, only for it to be read and converted back. So
wherever it can, jaxlib gets a stand-in with the same signature, and the text goes around it.
"""

import os
import re
import threading
import uuid
from typing import Any

import jax.extend.mlir
from jax._src import compiler
from jax.extend.mlir import ir
from jax.interpreters import mlir

from ferrule import _mlir, _shardy, _transforms

_ASYNC_COLLECTIVE = b"async_collective_config"
# The core lacks some of the others. The rest should round as they do on XLA, and so in a sharded program.
_EXPANDED_BY_JAXLIB = re.compile(rb'"chlo\.(?!(?:a?cosh?|a?sinh?|atanh?|conj|erf|mulhi|square|top_k)")')

_texts: dict[str, bytes] = {}  # By the target of the stand-in that is being compiled.


def _printed(module: Any) -> bytes:
    text: bytes = module.operation.get_asm(binary=True, print_generic_op_form=True, enable_debug_info=True)
    return text


def _needs_jaxlib(text: bytes) -> bool:
    return b'"mhlo.' in text or _ASYNC_COLLECTIVE in text or bool(_EXPANDED_BY_JAXLIB.search(text))


def _stand_in(module: Any, target: str) -> Any:
    with module.context, ir.Location.unknown():
        made = ir.Module.create()
        for name in module.operation.attributes:
            made.operation.attributes[name] = module.operation.attributes[name]
        main: Any = ir.SymbolTable(module.operation)["main"]
        with ir.InsertionPoint(made.body):
            for op in module.body.operations:
                if op.operation.name == "sdy.mesh":
                    op.operation.clone()
            attributes = {name: main.attributes[name] for name in main.attributes}
            body = ir.Operation.create("func.func", attributes=attributes, regions=1).regions[0]
        with ir.InsertionPoint(body.blocks.append(*main.type.inputs)):
            attributes = {"call_target_name": ir.StringAttr.get(target), "has_side_effect": ir.BoolAttr.get(True)}
            call = ir.Operation.create("stablehlo.custom_call", main.type.results, attributes=attributes)
            ir.Operation.create("func.return", operands=list(call.results))
    return made


def go_around_jaxlib() -> None:
    """From now on, ferrule's clients compile stand-ins."""
    usual = compiler.backend_compile_and_load

    def compile_and_load(backend: Any, module: Any, *rest: Any) -> Any:
        may_go_around = "ferrule" in backend.platform_version and not _transforms.are_registered()
        if not may_go_around or _shardy.is_sharded(module) or _needs_jaxlib(text := _printed(module)):
            return usual(backend, module, *rest)
        target = uuid.uuid4().hex
        _texts[target] = text
        try:
            return usual(backend, _stand_in(module, target), *rest)
        finally:
            del _texts[target]

    compiler.backend_compile_and_load = compile_and_load


class BytecodePrinter:
    """Turns MLIR bytecode into text. A context takes milliseconds to make and never frees what it has read."""

    _BYTES_PER_CONTEXT = 1 << 18

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)  # Another thread may have held the lock.

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._context: Any = None
        self._bytes_read = 0

    def __call__(self, bytecode: bytes) -> bytes:
        for target, text in _texts.copy().items():
            if target.encode() in bytecode:
                return text
        with self._lock:
            context = self._context or mlir.make_ir_context()
            self._bytes_read += len(bytecode)
            self._context = context
            if self._bytes_read > self._BYTES_PER_CONTEXT:
                self._context, self._bytes_read = None, 0
            module = jax.extend.mlir.deserialize_portable_artifact(bytecode, context)
            if transformed := _transforms.apply(bytecode, _shardy.is_sharded(module)):
                return transformed
            if _ASYNC_COLLECTIVE in bytecode:
                _mlir.finish_collectives_at_once(module)
            _shardy.propagate(module)
            return _printed(module)
