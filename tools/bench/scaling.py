#!/usr/bin/env python3
"""Gives each workload's speed-up over one thread: measured on this machine's cores, and modelled for others.

    scaling.py [REGEX] [--workloads FILE] [--cores 16,64] [--steps N]

The model is that of `ferrule profile --cores`, with unlimited memory bandwidth. Its column for this machine's own
number of cores shows how far it is from the truth. `--steps` lists the kernels that take longest on the most cores.
"""

import argparse
import os
import re
import runpy
import statistics
import time
from pathlib import Path
from typing import Any

import ferrule
import jax
import numpy as np
from ferrule import _core
from ferrule._profile import recording, scaling, summary

SECONDS, MIN_RUNS = 0.1, 3


def profile(text: str, arguments: list[Any], modelled_cores: int) -> summary.Summary:
    _core.set_profiling(True, modelled_cores)
    executable = ferrule.compile(text)
    _core.set_profiling(False)
    deadline, runs = time.monotonic() + SECONDS, 0
    while runs < MIN_RUNS or time.monotonic() < deadline:
        jax.tree.leaves(executable(*arguments))[0].block_until_ready()
        runs += 1
    return summary.summarize(recording.latest(), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("match", nargs="?", default="")
    parser.add_argument("--workloads", default=str(Path(__file__).with_name("workloads.py")))
    parser.add_argument("--cores", default="16,64")
    parser.add_argument("--steps", type=int, default=0)
    args = parser.parse_args()
    own = len(os.sched_getaffinity(0))
    counts = [own, *map(int, args.cores.split(","))]
    print(f"{'':34}{'1 thread, ms':>13}{f'{own} real':>9}", *(f"{f'{count} modelled':>12}" for count in counts))
    table = []
    for name, make in runpy.run_path(args.workloads)["WORKLOADS"].items():
        if not re.search(args.match, name):
            continue
        function, arguments = make()
        lowered = jax.jit(function, keep_unused=True).lower(*arguments)
        placed = [ferrule.device_put(np.asarray(jax.numpy.asarray(x))) for x in jax.tree.leaves(arguments)]
        alone, *others = (profile(lowered.as_text(debug_info=True), placed, count) for count in [1, 0, *counts])
        time_alone = alone.recording.fastest_run.time
        real, *modelled = speed_ups = [time_alone / other.recording.fastest_run.time for other in others]
        table.append(speed_ups)
        print(f"{name:34}{time_alone / 1e6:13.2f}{real:9.2f}", *(f"{ratio:12.1f}" for ratio in modelled), flush=True)
        for row in scaling.compare(alone, others[-1]).rows[: args.steps]:
            print(f"    {row.share:4.0%} {row.speed_up:5.1f}x  {row.kernel.name}: {row.kernel.operations[:60]}")
    real, *modelled = (statistics.geometric_mean(column) for column in zip(*table, strict=True))
    print(f"{'geometric mean':47}{real:9.2f}", *(f"{ratio:12.1f}" for ratio in modelled))


if __name__ == "__main__":
    main()
