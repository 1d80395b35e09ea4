"""Connects the PJRT plugin in the core to JAX. docs/jax.md lists the files that use JAX's private API."""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.extend.mlir
from jax._src import distributed, xla_bridge
from jax._src.buffer_callback import ExecutionContext
from jax._src.interpreters import mlir as mlir_internals
from jax._src.interpreters import pxla
from jax._src.lib import _profiler
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import chlo, func, stablehlo
from jax.interpreters import mlir
from jaxlib import _jax as jaxlib_core
from jaxlib import xla_client

from ferrule import _comparison, _core, _handover, _jax_gpu, _shardy, _transforms, mpi

_CALLBACK_TARGETS = ["xla_ffi_python_cpu_callback", "xla_ffi_partitioned_python_cpu_callback"]
# Handlers that jaxlib registers directly with XLA, and whether each calls Python.
_BUILT_IN_HANDLERS = {"dce_sink": False, "xla_buffer_python_cpu_callback": True}
_TYPED_FFI = 1
# XLA has dropped these two, and jaxlib ends the process on a flag that it does not know.
_DROPPED_FLAGS = "xla_gpu_(deterministic_reductions|max_kernel_unroll_factor)"
_FLAGS_UNKNOWN_TO_JAXLIB = re.compile(rf"(?<!\S)--{_DROPPED_FLAGS}\b\S*")
_OWN_OPTIONS = re.compile(f"{_DROPPED_FLAGS}|xla_cpu_ftz|xla_dump_.*|xla_disable_hlo_passes")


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
    hlo = getattr(xla_client, "hlo", jaxlib_core)  # It moved in jaxlib 0.10.2.
    proto: bytes = hlo.hlo_module_from_text(text.decode()).as_serialized_hlo_module_proto()
    return proto


@functools.cache
def _xla_client() -> Any:
    """XLA's own, for what only it knows. It runs programs only for `ferrule compare`."""
    return jaxlib_core.get_tfrt_cpu_client(num_devices=1)


def _check_options(serialized: bytes) -> bytes:
    """XLA's list of options is not exposed, so it compiles an empty program with those that ferrule does not read."""
    given = xla_client.CompileOptions.ParseFromString(serialized).env_option_overrides
    _check_overrides(tuple((name, value) for name, value in given if not _OWN_OPTIONS.fullmatch(name)))
    return b""


@functools.cache
def _check_overrides(overrides: tuple[tuple[str, Any], ...]) -> None:
    if overrides:
        options = xla_client.CompileOptions()
        options.env_option_overrides = list(overrides)
        devices = xla_client.DeviceList(tuple(_xla_client().devices()))
        _xla_client().compile_and_load("module { func.func @main() { return } }", devices, options)


def _estimate_costs_before_compiling() -> None:
    """JAX refuses that for any plugin, although the estimate depends only on the program."""
    usual = pxla.MeshComputation.cost_analysis

    def cost_analysis(self: Any) -> Any:
        if "ferrule" not in self.compile_args["backend"].platform_version:
            return usual(self)
        return jaxlib_core.hlo_module_cost_analysis(_xla_client(), self.hlo().as_hlo_module())

    pxla.MeshComputation.cost_analysis = cost_analysis  # type: ignore[method-assign]


def _explain_missing_stream() -> None:
    """jaxlib reads only the code of a plugin's error, so a `buffer_callback` would get an empty message."""
    usual = ExecutionContext.stream

    def stream(context: Any) -> Any:
        try:
            return usual.__get__(context)
        except jax.errors.JaxRuntimeError as error:
            message = "UNIMPLEMENTED: XLA FFI GPU context is not available, since the callback runs on the host"
            raise jax.errors.JaxRuntimeError(message) from error

    ExecutionContext.stream = property(stream)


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
    plugin = _core.start_pjrt(_handover.BytecodePrinter(), _CALLBACK_TARGETS)
    xla_client.load_pjrt_plugin_with_c_api(name, plugin)
    _profiler.register_plugin_profiler(plugin)
    _core.set_option_checker(_check_options)
    _estimate_costs_before_compiling()
    _handover.go_around_jaxlib()
    _comparison.attach(_xla_client)
    _core.set_hlo_encoder(_encode_hlo)
    _shardy.watch_for_inspections()
    _transforms.watch()
    _explain_missing_stream()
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
            _jax_gpu.override_lowerings()
            client = xla_bridge.make_pjrt_c_api_client(name, {"platform": platform})
            if stands_in_for_cpu and "cpu" not in xla_bridge._backends:
                make_client("cpu")
            return client
        count = jax.config.jax_num_cpu_devices
        options: dict[str, Any] = {"device_count": count} if count >= 0 else {}
        if (job := distributed.global_state).client is not None and job.num_processes > 1:
            count = count if count >= 0 else len(_core.devices("cpu"))
            options = {"device_counts": mpi.join(job.client, job.process_id, job.num_processes, count)}
        options["synchronous"] = int(not xla_bridge._CPU_ENABLE_ASYNC_DISPATCH.value)
        if stands_in_for_cpu:  # Orbax finds a checkpoint's device by this name.
            options["device_name"] = "cpu"
        client = xla_bridge.make_pjrt_c_api_client(name, options)
        if stands_in_for_cpu:
            xla_bridge._backends["cpu"] = client
        return client

    return make_client
