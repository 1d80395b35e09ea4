"""Times ferrule beside peers other than XLA, and beside the machine's limits, in one run.

    tools/run python tools/bench/peers.py [numba] [numpy] [limits] [threads]

numba:    explicit loops (needs `pip install numba`); the first call, which compiles, is not timed.
numpy:    sorts, and products on NumPy's BLAS.
limits:   each large workload's share of the best copy or product rate that this run measured.
threads:  all threads against one, on workloads that are bound by arithmetic.

A ratio above 1 means that ferrule is ahead.
"""

import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import ferrule
import jax
import numpy as np
from compare import check, finished, median_seconds
from ferrule._profile import limits
from workloads import WORKLOADS

COMPUTE_BOUND = ["fused/nearest_centre", "fused/random_normal", "fused/bias_gelu", "dense/matmul"]
MEMORY_BOUND = ["broadcast_add", "bias_gelu", "softmax", "layer_norm_grad", "column_moments", "transpose_scale"]
PRODUCT_BOUND = ["matmul", "mlp_gradient", "convnet_gradient", "transformer_forward", "transformer_gradient"]


class Workload:
    def __init__(self, name: str) -> None:
        function, arguments = WORKLOADS[name]()
        self.lowered: Any = jax.jit(function).lower(*arguments)
        self.inputs = jax.tree.leaves(arguments)
        executable = ferrule.compile(self.lowered.as_text())
        placed = [ferrule.device_put(x) for x in self.inputs]
        self.results = finished(executable(*placed))
        self.seconds = min(median_seconds(lambda: executable(*placed)) for _ in range(3))


def race(peers: dict[str, Callable[..., Any]]) -> None:
    for name, peer in peers.items():
        ours = Workload(name)
        check(ours.results, jax.tree.leaves(peer(*ours.inputs)), ours.inputs)

        def call(peer: Callable[..., Any] = peer, inputs: list[Any] = ours.inputs) -> list[Any]:
            peer(*inputs)
            return []

        theirs = min(median_seconds(call) for _ in range(3))
        print(f"{name:32}peer {1e3 * theirs:8.3f} ms   ours {1e3 * ours.seconds:8.3f} ms {theirs / ours.seconds:7.2f}x")


def against_numba() -> None:
    from numba_loops import LOOPS

    race(LOOPS)


def against_numpy() -> None:
    race(
        {
            "index/sort": np.sort,
            "index/argsort_rows": lambda x: np.argsort(x, kind="stable").astype(np.int32),
            "dense/small_batched_matmul": np.matmul,
            "dense/matmul": np.matmul,
        }
    )


def against_limits() -> None:
    bandwidth = limits.memory_rate()
    print(f"one pass over 16 MiB in and 16 MiB out: {bandwidth / 1e9:.0f} GB/s")
    for name in MEMORY_BOUND:
        ours = Workload(f"fused/{name}")
        moved = sum(np.asarray(x).nbytes for x in [*ours.inputs, *ours.results])
        print(f"fused/{name:26}{moved / ours.seconds / bandwidth:6.0%} of that")

    products = {name: Workload(f"dense/{name}") for name in PRODUCT_BOUND}
    rates = {name: ours.lowered.cost_analysis()["flops"] / ours.seconds for name, ours in products.items()}
    peak = max(*rates.values(), limits.product_rate(2048))
    print(f"the best product, ours or NumPy's: {peak / 1e9:.0f} GFLOP/s")
    for name, rate in rates.items():
        print(f"dense/{name:26}{rate / peak:6.0%} of that")


def against_one_thread() -> None:
    script = "import peers; print(*(peers.Workload(name).seconds for name in peers.COMPUTE_BOUND))"
    alone = subprocess.check_output(
        [sys.executable, "-c", script], cwd=sys.path[0], env=os.environ | {"FERRULE_NUM_THREADS": "1"}
    )
    for name, seconds in zip(COMPUTE_BOUND, alone.split(), strict=True):
        print(f"{name:32}{float(seconds) / Workload(name).seconds:6.2f}x one thread")


def main() -> None:
    parts = {"threads": against_one_thread, "numba": against_numba, "limits": against_limits, "numpy": against_numpy}
    if not set(sys.argv[1:]) <= parts.keys():
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        print(f"-- {name}")
        parts[name]()


if __name__ == "__main__":
    main()
