"""Connects the PJRT plugin in the core to JAX. Every use of JAX's private API is in this file."""

import os
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.extend.mlir
from jax._src import distributed, xla_bridge
from jax._src.interpreters import mlir as mlir_internals
from jax._src.lib import hlo  # type: ignore[attr-defined]
from jax.extend.mlir import ir, passmanager
from jax.extend.mlir.dialects import chlo, func, stablehlo
from jax.interpreters import mlir
from jaxlib import _jax as jaxlib_core
from jaxlib import xla_client

from ferrule import _core, _mpi

_CALLBACK_TARGETS = ["xla_ffi_python_cpu_callback", "xla_ffi_partitioned_python_cpu_callback"]
# Handlers that jaxlib registers directly with XLA, and whether each calls Python.
_BUILT_IN_HANDLERS = {"dce_sink": False, "xla_buffer_python_cpu_callback": True}
_TYPED_FFI = 1
# XLA has dropped these two, and jaxlib ends the process on a flag that it does not know.
_FLAGS_UNKNOWN_TO_JAXLIB = re.compile(r"(?<!\S)--xla_gpu_(deterministic_reductions|max_kernel_unroll_factor)\b\S*")
# Shardy sees through a call, but not through a composite.
_PROPAGATION = "builtin.module(func.func(stablehlo-legalize-composite-to-call),sdy-propagation-pipeline)"


def _fill_in_shardings(module: Any) -> None:
    """Gives the arguments and results whose shardings JAX left open those that they would get on XLA."""
    attributes = module.operation.attributes
    if "mhlo.num_partitions" not in attributes or attributes["mhlo.num_partitions"].value == 1:
        return
    main: Any = ir.SymbolTable(module.operation)["main"]
    lists = {"arg_attrs": len(main.type.inputs), "res_attrs": len(main.type.results)}
    stated = [
        str(entry["sdy.sharding"])
        for name in lists
        if name in main.attributes
        for entry in main.attributes[name]
        if "sdy.sharding" in entry
    ]
    if len(stated) == sum(lists.values()) and not any("?" in sharding for sharding in stated):
        return
    # Shardy rewrites much more than these attributes, so it gets a copy.
    with module.context:
        stablehlo.register_stablehlo_passes()
        copy = module.operation.clone(ip=False)
        passmanager.PassManager.parse(_PROPAGATION).run(copy.operation)
    propagated = ir.SymbolTable(copy.operation)["main"].attributes
    for name in lists:
        if name in propagated:
            main.attributes[name] = propagated[name]


class _BytecodePrinter:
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
        with self._lock:
            context = self._context or mlir.make_ir_context()
            self._bytes_read += len(bytecode)
            self._context = context
            if self._bytes_read > self._BYTES_PER_CONTEXT:
                self._context, self._bytes_read = None, 0
            module = jax.extend.mlir.deserialize_portable_artifact(bytecode, context)
            _fill_in_shardings(module)
            text: bytes = module.operation.get_asm(binary=True, print_generic_op_form=True, enable_debug_info=True)
            return text


def _hide_complex_function(primitive: Any, name: str, operation: Callable[[Any], Any]) -> None:
    """Wraps the function in a composite when it is complex, which any backend may replace by its decomposition.

    jaxlib otherwise expands it before a plugin sees it, into a formula that is slow, or wrong on a branch cut or at a
    pole.
    """
    usual = mlir_internals._lowerings[primitive].rule

    def lower(context: Any, x: Any, **parameters: Any) -> Any:
        if context.avals_in[0].dtype.kind != "c" or parameters.get("accuracy"):
            return usual(context, x, **parameters)
        result = x.type
        if context.avals_out[0].dtype.kind != "c":
            result = ir.RankedTensorType.get(x.type.shape, ir.ComplexType(x.type.element_type).element_type)
        module = context.module_context
        with ir.InsertionPoint(module.module.body):
            decomposition = func.FuncOp(name, ([x.type], [result]), visibility="private")  # type: ignore[call-arg]
        symbol = module.symbol_table.insert(decomposition).value
        with ir.InsertionPoint(decomposition.add_entry_block()):
            func.return_([operation(decomposition.arguments[0])])
        return stablehlo.CompositeOp([result], [x], name=f"ferrule.{name}", decomposition=symbol).results  # type: ignore[call-arg]

    mlir.register_lowering(primitive, lower, platform="cpu")


def _encode_hlo(text: bytes) -> bytes:
    proto: bytes = hlo.hlo_module_from_text(text.decode()).as_serialized_hlo_module_proto()
    return proto


def _hide_unknown_flags() -> None:
    """Has jaxlib read XLA_FLAGS, which it does only once, without the flags that it would refuse."""
    setting = os.environ.get("XLA_FLAGS", "")
    flags = Path(setting).read_text(errors="surrogateescape") if os.path.isfile(setting) else setting
    known, unknown_count = _FLAGS_UNKNOWN_TO_JAXLIB.subn("", flags)
    if not unknown_count:
        return
    os.environ["XLA_FLAGS"] = known.strip()
    try:
        _ = xla_client.CompileOptions().executable_build_options.debug_options
    finally:
        os.environ["XLA_FLAGS"] = setting


def _register_target(name: str, handler: Any, platform: str, api_version: int = 0, traits: int = 0) -> None:
    # Only one receiver gets the registrations for "cpu", so XLA's own client needs them passed on.
    jaxlib_core.register_custom_call_target(name, handler, platform, api_version, traits)
    if api_version == _TYPED_FFI:
        _core.register_ffi_handler(name, handler if isinstance(handler, dict) else {"execute": handler}, False)


def _register_type(name: str, registration: Any) -> None:
    jaxlib_core.register_custom_type(name, registration)
    _core.register_ffi_type(registration)


def connect(name: str, stands_in_for_cpu: bool) -> Callable[[str], Any]:
    """Loads the plugin under `name`, and returns the factory of each platform's client. No backend may have started.

    Callbacks and DLPack look for a backend registered as "cpu". With `stands_in_for_cpu`, that is ours too.
    """
    _hide_unknown_flags()
    xla_client.load_pjrt_plugin_with_c_api(name, _core.start_pjrt(_BytecodePrinter(), _CALLBACK_TARGETS))
    _core.set_hlo_encoder(_encode_hlo)
    _hide_complex_function(jax.lax.abs_p, "abs", stablehlo.abs)
    _hide_complex_function(jax.lax.sqrt_p, "sqrt", stablehlo.sqrt)
    _hide_complex_function(jax.lax.log1p_p, "log_plus_one", stablehlo.log_plus_one)
    _hide_complex_function(jax.lax.atan_p, "atan", chlo.atan)
    xla_client.register_custom_type_handler("cpu", _register_type)
    xla_client.register_custom_call_handler("cpu", _register_target)
    for target, handler in jaxlib_core.custom_call_targets("Host").items():
        if target in _BUILT_IN_HANDLERS:
            _core.register_ffi_handler(target, handler, _BUILT_IN_HANDLERS[target])

    def make_client(platform: str) -> Any:
        if platform != "cpu":
            client = xla_bridge.make_pjrt_c_api_client(name, {"platform": platform})
            if stands_in_for_cpu and "cpu" not in xla_bridge._backends:
                make_client("cpu")
            return client
        count = jax.config.jax_num_cpu_devices
        options: dict[str, Any] = {"device_count": count} if count >= 0 else {}
        if (job := distributed.global_state).client is not None and job.num_processes > 1:
            count = count if count >= 0 else len(_core.devices("cpu"))
            options = {"device_counts": _mpi.join(job.client, job.process_id, job.num_processes, count)}
        client = xla_bridge.make_pjrt_c_api_client(name, options)
        if stands_in_for_cpu:
            xla_bridge._backends["cpu"] = client
        return client

    return make_client
