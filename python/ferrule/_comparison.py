"""While a JAX program runs on ferrule, repeats the first call of each compiled function on both engines."""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

_SECONDS_PER_ENGINE = 0.05
_MAX_RUNS = 200


@dataclasses.dataclass
class Comparison:
    """Each pair has ferrule's seconds, and then XLA's."""

    name: str
    not_compared: str = ""  # The reason.
    compile_times: tuple[float, float] = (0, 0)
    run_times: tuple[float, float] = (0, 0)
    difference: float = 0  # The largest, as a share of the largest magnitude in its array.
    differs: bool = False


# Takes each one, with a function that gives its program's text, and its inputs. Set before JAX starts.
listener: Callable[[Comparison, Callable[[], str], list[np.ndarray]], None] | None = None


def difference(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, bool]:
    """Gives it, and whether it is more than rounding explains."""
    is_exact = ours.dtype.kind in "biu" or "int" in ours.dtype.name
    if ours.tobytes() == theirs.tobytes():
        return 0, False
    a, b = (x.astype(np.complex128 if x.dtype.kind == "c" else np.float64) for x in (ours, theirs))
    is_finite = np.isfinite(b)
    if not np.array_equal(a[~is_finite], b[~is_finite], equal_nan=True) or not np.isfinite(a[is_finite]).all():
        return math.inf, True
    a, b = a[is_finite], b[is_finite]
    share = float(np.abs(a - b).max(initial=0) / (max(np.abs(a).max(initial=0), np.abs(b).max(initial=0)) or 1))
    return share, is_exact or share > math.sqrt(float(ml_dtypes.finfo(ours.dtype).eps))


def _timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def _run(executable: Any, inputs: list[np.ndarray]) -> tuple[float, list[np.ndarray]]:
    import jax

    def call(arguments: list[Any]) -> Any:
        return jax.block_until_ready(executable.execute_sharded(arguments).disassemble_into_single_device_arrays())

    times: list[float] = []
    while len(times) < 2 or (sum(times) < _SECONDS_PER_ENGINE and len(times) < _MAX_RUNS):
        # New copies each time, since a run may take them as donations.
        arguments = [jax.device_put(x.copy(), executable.local_devices()[0]) for x in inputs]
        seconds, results = _timed(call, jax.block_until_ready(arguments))
        times.append(seconds)
    return min(times), [np.asarray(shards[0]) for shards in results]


def attach(xla_client: Callable[[], Any]) -> None:
    """Does nothing without a listener."""
    if not (tell := listener):
        return
    import jax
    from jax._src import compiler
    from jax._src.interpreters import pxla
    from jaxlib.xla_client import DeviceAssignment, DeviceList

    compile_usually, call_usually = compiler.backend_compile_and_load, pxla.ExecuteReplicated.__call__
    uncalled: dict[Any, tuple[float, Any, Any]] = {}

    def compile_and_note(backend: Any, module: Any, devices: Any, options: Any, *rest: Any) -> Any:
        seconds, executable = _timed(compile_usually, backend, module, devices, options, *rest)
        uncalled[executable] = seconds, module, options
        return executable

    def compare(call: Any, arguments: tuple[Any, ...]) -> None:
        our_seconds, module, options = uncalled.pop(call.xla_executable)
        found, inputs = Comparison(call.name), []
        if call.has_host_callbacks or call.ordered_effects or call.has_unordered_effects or call.mut:
            found.not_compared = "has effects, which must not be repeated"
        elif options.num_replicas * options.num_partitions > 1:
            found.not_compared = "runs on several devices"
        else:
            inputs = [np.array(x) for x in call.in_handler([arguments[i] for i in sorted(call.kept_var_idx)])]
            devices = DeviceList(tuple(xla_client().devices()))
            options.device_assignment = DeviceAssignment.create(np.zeros((1, 1), np.int32))
            try:
                their_seconds, theirs = _timed(compile_usually, xla_client(), module, devices, options, [])
                (our_run, actual), (their_run, expected) = _run(call.xla_executable, inputs), _run(theirs, inputs)
                if our_run > their_run:  # Another process may have had the cores. Both get a second chance.
                    our_run = min(our_run, _run(call.xla_executable, inputs)[0])
                    their_run = min(their_run, _run(theirs, inputs)[0])
            except jax.errors.JaxRuntimeError as error:
                found.not_compared = f"failed: {error}".partition("\n")[0]
            else:
                differences = list(map(difference, actual, expected))
                found.compile_times, found.run_times = (our_seconds, their_seconds), (our_run, their_run)
                found.difference = max((share for share, _ in differences), default=0)
                found.differs = any(differs for _, differs in differences)
        tell(found, lambda: module.operation.get_asm(enable_debug_info=True), inputs)

    def compare_and_call(call: Any, *arguments: Any) -> Any:
        if call.xla_executable in uncalled:
            with jax.core.eval_context(), jax.transfer_guard("allow"):
                compare(call, arguments)
        return call_usually(call, *arguments)

    compiler.backend_compile_and_load = compile_and_note
    pxla.ExecuteReplicated.__call__ = compare_and_call  # type: ignore[method-assign]
