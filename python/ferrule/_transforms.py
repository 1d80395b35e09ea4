"""Runs the passes that users register through `jax.extend.xla`. They see the program before any of ferrule's own."""

import importlib.util
from collections.abc import Callable
from typing import Any

from jaxlib import _jax as jaxlib_core
from jaxlib import xla_client

# By stage and name.
_registered: dict[tuple[int, str], Callable[[bytes], bytes | None]] = {}


def watch() -> None:
    """A pass for the CPU or for ferrule serves both, as an FFI handler does."""
    if not importlib.util.find_spec("jax._src.xla_transform"):
        return
    module: Any = importlib.import_module("jax._src.xla_transform")
    xla = module._xla
    register_with_xla, clear_with_xla = xla.register_xla_transform, xla.clear_xla_transform

    def register(name: str, stage: int, callback: Callable[..., Any], **options: bool) -> None:
        register_with_xla(name, stage, callback, **options)
        _registered[stage, name] = (lambda x: callback(x, b"")) if options.get("pass_module_config") else callback

    def clear(name: str, stage: int) -> Any:
        _registered.pop((stage, name), None)
        return clear_with_xla(name, stage)

    xla.register_xla_transform, xla.clear_xla_transform = register, clear
    if platforms := getattr(module, "_normalize_platforms", None):  # From jax 0.11.
        module._normalize_platforms = lambda given: {"cpu" if x.startswith("ferrule") else x for x in platforms(given)}


def are_registered() -> bool:
    return bool(_registered)


def apply(stablehlo: bytes, is_sharded: bool) -> bytes | None:
    """HLO text, or None if no pass changes the program."""
    if not _registered:
        return None
    computation = jaxlib_core.mlir.mlir_module_to_xla_computation(stablehlo, use_tuple_args=False, return_tuple=False)
    proto = computation.as_serialized_hlo_module_proto()
    for _, transform in sorted(_registered.items(), key=lambda entry: entry[0][0]):
        proto = transform(proto) or proto
    # One program has many serialised forms.
    before, after = (x.as_hlo_text(print_large_constants=True) for x in (computation, xla_client.XlaComputation(proto)))
    if after == before:
        return None
    if is_sharded or b"mhlo.layout_mode" in stablehlo:
        raise NotImplementedError("an HLO transformation may not change a program that is sharded, or states layouts")
    return str(after).encode()
