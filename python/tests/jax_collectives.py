"""Checks JAX's collectives against NumPy, on devices of one process or of several."""

import functools
from collections.abc import Sequence

import jax
import numpy as np
from jax import lax
from jax._src.lax import parallel
from jax.interpreters import mlir
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

# JAX sends a collective-broadcast only to GPUs.
mlir.register_lowering(parallel.pbroadcast_p, parallel._pbroadcast_lowering, platform="cpu")


def spread(array: np.ndarray, mesh: Mesh, spec: P) -> jax.Array:
    return jax.make_array_from_callback(array.shape, NamedSharding(mesh, spec), array.__getitem__)


def check(devices: Sequence[jax.Device], group_size: int, rows: int) -> None:
    """Each `group_size` devices are a group. A sum must have the bits of a sum in that order."""
    mesh = Mesh(np.array(devices).reshape(-1, group_size), ("groups", "members"))
    n, spec = group_size, P("groups", "members")

    def on_each_device(x: jax.Array) -> list[jax.Array]:
        x = x[0, 0]
        results = (
            lax.psum(x, "members"),
            lax.pmax(x, "members"),
            lax.psum_scatter(x, "members", scatter_dimension=1, tiled=True),
            lax.all_gather(x, "members", axis=1, tiled=True),
            lax.all_to_all(x, "members", 1, 0, tiled=True),
            lax.ppermute(x, "members", [(i, i + 1) for i in range(n - 1)]),
            lax.pbroadcast(x, ("members",), n - 1),
            lax.axis_index("members"),
        )
        return [result[None, None] for result in results]

    rng = np.random.default_rng(0)
    shape = (*mesh.devices.shape, rows, 8)
    x = (rng.normal(size=shape) * 10.0 ** rng.integers(-3, 4, shape)).astype(np.float32)
    mapped = jax.shard_map(on_each_device, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    results = jax.jit(mapped)(spread(x, mesh, spec))
    assert len(results[0].addressable_shards) == len(mesh.local_devices)
    for shards in zip(*(result.addressable_shards for result in results), strict=True):
        group, i = (index.start or 0 for index in shards[0].index[:2])
        members = x[group]
        total = functools.reduce(np.add, members)
        expected = (
            total,
            members.max(0),
            np.split(total, n, 1)[i],
            np.concatenate(members, 1),
            np.concatenate([np.split(member, n, 1)[i] for member in members], 0),
            members[i - 1] if i > 0 else np.zeros_like(total),
            members[-1],
            i,
        )
        for shard, wanted in zip(shards, expected, strict=True):
            np.testing.assert_array_equal(np.asarray(shard.data)[0, 0], wanted)
