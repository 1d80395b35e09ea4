"""Trains a small network with each batch spread over several devices, and checks it against training on one.

python examples/data_parallel.py                # four devices in one process
mpiexec -n 2 python examples/data_parallel.py   # two processes with one device each
"""

import functools
import os

import ferrule.mpi  # noqa: F401  It tells jax.distributed what the launcher knows.
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

STEPS = 200
BATCH = 384
WIDTH = 32
LEARNING_RATE = 0.1

Layers = list[tuple[jax.Array, jax.Array]]


def start() -> None:
    jax.config.update("jax_platforms", "ferrule")
    if {"PMI_RANK", "PMIX_RANK"} & os.environ.keys():  # Which mpiexec sets.
        jax.distributed.initialize()
    else:
        jax.config.update("jax_num_cpu_devices", 4)


def loss(layers: Layers, x: jax.Array, y: jax.Array) -> jax.Array:
    for weights, bias in layers[:-1]:
        x = jnp.tanh(x @ weights + bias)
    weights, bias = layers[-1]
    return jnp.mean((x @ weights + bias - y) ** 2)


def train(devices: list[jax.Device]) -> list[float]:
    mesh = Mesh(np.array(devices), "batch")
    whole, by_rows = PartitionSpec(), PartitionSpec("batch")

    @jax.jit
    @functools.partial(jax.shard_map, mesh=mesh, in_specs=(whole, by_rows, by_rows), out_specs=whole)
    def step(layers: Layers, x: jax.Array, y: jax.Array) -> tuple[Layers, jax.Array]:
        value, gradients = jax.value_and_grad(lambda layers: jax.lax.pmean(loss(layers, x, y), "batch"))(layers)
        return jax.tree.map(lambda p, g: p - LEARNING_RATE * g, layers, gradients), value

    # Every process draws the same numbers, and keeps the rows of its own devices.
    def place(array: np.ndarray, spec: PartitionSpec) -> jax.Array:
        return jax.make_array_from_callback(
            array.shape, NamedSharding(mesh, spec), array.astype(np.float32).__getitem__
        )

    rng = np.random.default_rng(0)
    layers = [
        (place(rng.normal(0, inputs**-0.5, (inputs, outputs)), whole), place(np.zeros(outputs), whole))
        for inputs, outputs in [(2, WIDTH), (WIDTH, WIDTH), (WIDTH, 1)]
    ]
    losses = []
    for _ in range(STEPS):
        x = rng.uniform(-2, 2, (BATCH, 2))
        layers, value = step(layers, place(x, by_rows), place(np.sin(x[:, :1]) + np.cos(x[:, 1:]), by_rows))
        losses.append(value)
    return [float(value) for value in losses]


def main() -> None:
    start()
    together, alone = train(jax.devices()), train(jax.local_devices()[:1])
    np.testing.assert_allclose(together, alone, rtol=1e-3)
    assert together[-1] < together[0] / 10
    if jax.process_index() == 0:
        print(f"step   {jax.device_count()} devices in {jax.process_count()} process(es)   1 device")
        for i in [*range(0, STEPS, STEPS // 5), STEPS - 1]:
            print(f"{i:4}   {together[i]:26.6f}   {alone[i]:.6f}")


if __name__ == "__main__":
    main()
