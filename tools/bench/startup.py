"""Times a whole process that imports an engine, compiles a small program and runs it, and takes its peak memory.

    tools/run python tools/bench/startup.py

Exits 1 unless ferrule takes under a fifth of JAX's time and a third of its memory. The figures are medians, and both
include starting Python and importing NumPy.
"""

import os
import statistics
import sys
import time
from typing import NamedTuple

REPEATS = 7
MOST_TIME_SHARE = 1 / 5
MOST_MEMORY_SHARE = 1 / 3

FERRULE = """
import ferrule
f = ferrule.compile('''HloModule m
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY e {
  x = f32[8,8] parameter(0)
  product = f32[8,8] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  y = f32[8,8] tanh(product)
  zero = f32[] constant(0)
  ROOT sum = f32[8] reduce(y, zero), dimensions={1}, to_apply=add
}''')
"""
JAX = """
import jax
f = jax.jit(lambda x: jax.numpy.tanh(x @ x).sum(1))
"""
CALL = """
import numpy as np
assert abs(np.asarray(f(np.full((8, 8), 0.25, np.float32)))[0] - 8 * np.tanh(0.5)) < 1e-5
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(script: str) -> Cost:
    start = time.perf_counter()
    child = os.posix_spawn(sys.executable, [sys.executable, "-c", script + CALL], os.environ | {"JAX_PLATFORMS": "cpu"})
    _, status, usage = os.wait4(child, 0)
    if status:
        sys.exit("the program failed")
    return Cost(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)


def main() -> int:
    rounds = [(measure(FERRULE), measure(JAX)) for _ in range(1 + REPEATS)][1:]  # The first fills the caches.
    ours, theirs = (Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True))
    time_share, memory_share = ours.seconds / theirs.seconds, ours.megabytes / theirs.megabytes
    print("| | ferrule | JAX | Share |\n|---|---|---|---|")
    print(f"| time | {ours.seconds * 1e3:.0f} ms | {theirs.seconds * 1e3:.0f} ms | {time_share:.2f} |")
    print(f"| peak memory | {ours.megabytes:.0f} MB | {theirs.megabytes:.0f} MB | {memory_share:.2f} |")
    return 0 if time_share < MOST_TIME_SHARE and memory_share < MOST_MEMORY_SHARE else 1


if __name__ == "__main__":
    sys.exit(main())
