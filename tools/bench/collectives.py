"""Times a psum on two host devices beside XLA's, and across two processes beside a bare MPI_Allreduce.

Usage: tools/run python tools/bench/collectives.py
"""

import ctypes
import functools
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from ferrule import mpi
from jax.sharding import Mesh, NamedSharding, PartitionSpec

SIZES = {"4 B": 4, "4 KiB": 4 << 10, "16 MiB": 16 << 20}
ROUNDS = 20
# A loop hides the cost of a call from Python, which a bare MPI_Allreduce does not have.
LARGEST_IN_LOOP = 4 << 10
TRIPS = 5000
BARE_LOOP = """
enum { kFloat = 0x4c00040a, kSum = 0x58000003, kWorld = 0x44000000 };
void repeat(int (*all_reduce)(void*, void*, int, int, int, int), void* in, void* out, int count, int trips) {
  while (trips--) all_reduce(in, out, count, kFloat, kSum, kWorld);
}
"""
MACHINES = 64
MAX_BYTES_IN_ONE_ROUND = 64 << 10  # As in xla/collectives/rendezvous.cc.


def psum(devices: list[jax.Device], size: int, trips: int = 1) -> Callable[[], Any]:
    mesh, spec = Mesh(np.array(devices), "i"), PartitionSpec("i")

    def step(x: jax.Array) -> Any:
        if trips == 1:
            return jax.lax.psum(x, "i")
        return jax.lax.fori_loop(0, trips, lambda _, x: jax.lax.psum(x, "i"), x)

    zeros = np.zeros(len(devices) * size // 4, np.float32)
    x = jax.make_array_from_callback(zeros.shape, NamedSharding(mesh, spec), lambda index: zeros[index] + 0)
    compiled = jax.jit(jax.shard_map(step, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False))
    return lambda: compiled(x).block_until_ready()


def microseconds(*work: tuple[Callable[[], Any], int]) -> list[float]:
    """The best time of a call of each function. They take turns, with the given number of calls a turn."""
    times: list[list[float]] = [[] for _ in work]
    for _ in range(ROUNDS):
        for samples, (function, calls) in zip(times, work, strict=True):
            function()
            start = time.perf_counter()
            for _ in range(calls):
                function()
            samples.append((time.perf_counter() - start) / calls * 1e6)
    return [min(samples) for samples in times]


def on_host_devices() -> None:
    jax.config.update("jax_platforms", "ferrule,cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    print(f"{'2 host devices':24}{'ferrule µs':>12}{'XLA µs':>12}{'speed':>8}")
    for name, trips, calls in [("4 KiB", 1, 50), ("4 KiB", TRIPS, 1), ("16 MiB", 1, 2)]:
        work = [(psum(jax.devices(platform), SIZES[name], trips), calls) for platform in ("ferrule", "cpu")]
        ours, theirs = (total / trips for total in microseconds(*work))
        print(
            f"{name + (', in a loop' if trips > 1 else ''):24}{ours:12.2f}{theirs:12.2f}{theirs / ours:7.2f}x",
            flush=True,
        )


@functools.cache
def bare_loop() -> Callable[..., Any]:
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/bare.so"
        command = ["x86_64-conda-linux-gnu-gcc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", library]
        subprocess.run(command, input=BARE_LOOP, text=True, check=True)
        return ctypes.CDLL(library).repeat


def bare_all_reduce(size: int, trips: int) -> Callable[[], Any]:
    function = ctypes.CDLL(mpi.library_path()).MPI_Allreduce
    arrays = np.ones((2, size // 4), np.float32)
    pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in arrays]
    return functools.partial(bare_loop(), function, *pointers, size // 4, trips)


def expected_costs(latency: float, bytes_per_microsecond: float) -> list[str]:
    """The model of docs/distributed.md."""
    lines = [f"{MACHINES} machines, from {latency:.2f} µs a message and {bytes_per_microsecond / 1e3:.2f} GB/s"]
    for name, size in SIZES.items():
        rounds, piece = (1, size) if size * (MACHINES - 1) <= MAX_BYTES_IN_ONE_ROUND else (2, size / MACHINES)
        lines.append(f"{name:24}{rounds * (MACHINES - 1) * (latency + piece / bytes_per_microsecond):12.0f}")
    return lines


def in_each_process(address: str) -> None:
    jax.config.update("jax_platforms", "ferrule")
    jax.distributed.initialize(address, 2, int(os.environ["PMI_RANK"]), coordinator_bind_address=address)
    lines = [f"{'2 processes':24}{'ferrule µs':>12}{'MPI µs':>12}{'time':>8}"]
    times = {}
    for name, size in SIZES.items():
        trips, calls = (TRIPS, 1) if size <= LARGEST_IN_LOOP else (1, 2)
        work = [(psum(jax.devices(), size, trips), calls), (bare_all_reduce(size, trips), calls)]
        ours, theirs = (total / trips for total in microseconds(*work))
        times[name] = ours
        lines.append(f"{name + (', in a loop' if trips > 1 else ''):24}{ours:12.2f}{theirs:12.2f}{ours / theirs:7.2f}x")
    (call,) = microseconds((psum(jax.devices(), SIZES["4 KiB"]), 20))
    lines.append(f"{'4 KiB, with its call':24}{call:12.2f}")
    lines += expected_costs(times["4 B"], SIZES["16 MiB"] / times["16 MiB"])
    if jax.process_index() == 0:
        print("\n".join(lines))


def main() -> None:
    if "PMI_RANK" in os.environ:
        in_each_process(sys.argv[1])
        return
    on_host_devices()
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = ["mpiexec", "-hosts", "127.0.0.1", "-iface", "lo", "-n", "2", sys.executable, __file__, address]
    subprocess.run(command, env=os.environ | {"UCX_TLS": "self,sm"}, stdin=subprocess.DEVNULL, check=True)


if __name__ == "__main__":
    main()
