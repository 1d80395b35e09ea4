"""The best rates of arithmetic and of memory traffic that this machine shows, measured on the spot."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import ferrule

_SECONDS_PER_RATE = 0.03  # There are eight, and a process waits for them when it exits.
_MIN_TRIES = 3
_LARGE_ARRAY_BYTES = 16 << 20
# For the levels of a usual CPU's caches.
_SMALL_ARRAY_BYTES = 16 << 10
_MIDDLING_ARRAY_BYTES = [256 << 10, 2 << 20]


def _best_seconds(work: Callable[[], object]) -> float:
    best, tries = math.inf, 0
    deadline = time.perf_counter() + _SECONDS_PER_RATE
    while tries < _MIN_TRIES or time.perf_counter() < deadline:
        start = time.perf_counter()
        work()
        best, tries = min(best, time.perf_counter() - start), tries + 1
    return best


def _best_run(text: str, shape: tuple[int, ...], *scalars: np.int32) -> float:
    executable = ferrule.compile(text)
    array = ferrule.device_put(np.ones(shape, np.float32), ferrule.current_device("cpu"))
    return _best_seconds(lambda: executable(array, *scalars).block_until_ready())


def _pass_seconds(size: int) -> float:
    return _best_run(f"HloModule m ENTRY e {{ x = f32[{size // 4}] parameter(0)  ROOT y = negate(x) }}", (size // 4,))


def memory_rate() -> float:
    """Bytes a second, of one pass over 16 MiB in and 16 MiB out."""
    return 2 * _LARGE_ARRAY_BYTES / _pass_seconds(_LARGE_ARRAY_BYTES)


def _element_rate(operation: str) -> float:
    """Of many passes over a small array, in a loop that hides the cost of a call."""
    size = _SMALL_ARRAY_BYTES
    trips, array = 4 * _LARGE_ARRAY_BYTES // size, f"f32[{size // 4}]"
    state = f"s = (s32[], {array}) parameter(0)  i = get-tuple-element(s), index=0"
    text = f"""HloModule m
        more {{ {state}  zero = s32[] constant(0)  ROOT c = compare(i, zero), direction=GT }}
        pass {{ {state}  x = get-tuple-element(s), index=1  one = s32[] constant(1)
                j = subtract(i, one)  y = {operation}(x)  ROOT t = tuple(j, y) }}
        ENTRY e {{ x = {array} parameter(0)  trips = s32[] parameter(1)  s = tuple(trips, x)
                   w = while(s), condition=more, body=pass  ROOT y = get-tuple-element(w), index=1 }}"""
    return size // 4 * trips / _best_run(text, (size // 4,), np.int32(trips))


def product_rate(size: int = 1024) -> float:
    """FLOPs a second, of a product of two square f32 matrices: ferrule's or NumPy's, whichever is faster."""
    ours = _best_run(
        f"""HloModule m ENTRY e {{ x = f32[{size},{size}] parameter(0)
            ROOT y = f32[{size},{size}] dot(x, x), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}} }}""",
        (size, size),
    )
    matrix = np.ones((size, size), np.float32)
    return 2 * size**3 / min(ours, _best_seconds(lambda: np.matmul(matrix, matrix)))


class Limits(NamedTuple):
    flops: float  # A second, in f32.
    exponentials: float
    traffic: list[tuple[int, float]]  # The bytes that one pass moves, and the bytes a second; by rising size.

    def byte_rate(self, moved: float) -> float:
        """For a kernel that moves so many bytes in a call. A small one may find them all in a cache."""
        sizes, rates = np.log(self.traffic).T
        return math.exp(np.interp(math.log(max(moved, 1)), sizes, rates))


def measure() -> Limits:
    """Takes under a second. Profiling must be off."""
    # A loop would not do for the middling sizes, because the compiler would run it on one small block at a time.
    call = _pass_seconds(4)
    rates = {_SMALL_ARRAY_BYTES: 2 * 4 * _element_rate("negate"), _LARGE_ARRAY_BYTES: memory_rate()}
    for size in _MIDDLING_ARRAY_BYTES:
        seconds = _pass_seconds(size)
        rates[size] = 2 * size / max(seconds - call, seconds / 2)
    # Whatever fits in one level fits in the next.
    traffic = [(2 * size, max(rates[larger] for larger in rates if larger >= size)) for size in sorted(rates)]
    exponentials = _element_rate("exponential")
    # Last, because the threads of NumPy's BLAS go on spinning.
    return Limits(product_rate(), exponentials, traffic)
