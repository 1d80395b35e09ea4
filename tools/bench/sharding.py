"""Times programs that `jit` shards over eight devices, on ferrule and on XLA, and compares what each device holds."""

import argparse
import re
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

DEVICES = 8
# A function, and the shape and partitioning of each argument.
Workload = tuple[Callable[..., Any], Sequence[tuple[tuple[int, ...], P]]]


def repeated(step: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda u: jax.lax.fori_loop(0, 20, lambda _, u: step(u), u)


def rolled(u: Any) -> Any:
    return u + 0.1 * (sum(jnp.roll(u, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * u)


def sliced(u: Any) -> Any:
    return u.at[1:-1, 1:-1].set(0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]))


def padded(u: Any) -> Any:
    p = jnp.pad(u, 1)
    return 0.25 * (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2])


def convolutions(x: Any, *kernels: Any) -> Any:
    for kernel in kernels:
        x = jax.lax.conv_general_dilated(x, kernel / 16, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        x = jax.nn.relu(x)
    return x


def convolution_gradient(x: Any, *kernels: Any) -> Any:
    return jax.grad(lambda kernels: jnp.mean(convolutions(x, *kernels) ** 2))(kernels)


def training_step(x: Any, *parameters: Any) -> Any:
    def loss(parameters: Any) -> Any:
        y = x
        for w1, b, w2 in zip(parameters[::3], parameters[1::3], parameters[2::3], strict=True):
            y = y + jax.nn.gelu(jax.nn.standardize(y) @ w1 / 32 + b) @ w2 / 32
        return jnp.mean(jax.nn.logsumexp(y) - y[:, 0])

    return jax.tree.map(lambda p, g: p - 0.1 * g, parameters, jax.grad(loss)(parameters))


ROWS = [((2048, 2048), P("i"))]
IMAGE = [((2, 256, 128, 32), P(None, "i")), *[((3, 3, 32, 32), P())] * 3]
LAYER = [((512, 1024), P("i")), ((1024,), P()), ((1024, 512), P("i"))]
WORKLOADS: dict[str, Workload] = {
    "stencil of rolls": (repeated(rolled), ROWS),
    "stencil of slices": (repeated(sliced), ROWS),
    "stencil of a pad": (repeated(padded), ROWS),
    "convolutions": (convolutions, IMAGE),
    "their gradient": (convolution_gradient, IMAGE),
    "fully sharded training step": (training_step, [((1024, 512), P("i")), *LAYER * 4]),
}


def prepare(workload: Workload, platform: str) -> tuple[Callable[[], Any], int]:
    """Gives a function that runs it, and the bytes that one device holds."""
    function, specifications = workload
    mesh = Mesh(np.array(jax.devices(platform)), ("i",))
    random = np.random.default_rng(0)
    arguments = [
        jax.device_put(random.standard_normal(shape, np.float32), NamedSharding(mesh, spec))
        for shape, spec in specifications
    ]
    compiled = jax.jit(function).lower(*arguments).compile()
    memory: Any = compiled.memory_analysis()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes
    return lambda: jax.block_until_ready(compiled(*arguments)), held


def seconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the names")
    pattern = parser.parse_args().pattern
    jax.config.update("jax_platforms", "ferrule,cpu")
    jax.config.update("jax_num_cpu_devices", DEVICES)
    print("| Program | ferrule | XLA | Speed | MiB on a device | on XLA's |\n|---|---|---|---|---|---|")
    for name, workload in WORKLOADS.items():
        if not re.search(pattern, name):
            continue
        (ours, our_bytes), (theirs, their_bytes) = (prepare(workload, platform) for platform in ("ferrule", "cpu"))
        for actual, expected in zip(jax.tree.leaves(ours()), jax.tree.leaves(theirs()), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4)
        a, b = np.min([[min(seconds(run) for _ in range(3)) for run in (ours, theirs)] for _ in range(3)], axis=0)
        times = f"{a * 1e3:.1f} ms | {b * 1e3:.1f} ms | {b / a:.2f}x"
        print(f"| {name} | {times} | {our_bytes / 2**20:.1f} | {their_bytes / 2**20:.1f} |")


if __name__ == "__main__":
    main()
