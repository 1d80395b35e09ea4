"""What XLA writes with --xla_dump_to gives XLA's results."""

import os
import pathlib
import tempfile

DUMPS = pathlib.Path(tempfile.mkdtemp(dir=os.environ.get("TEST_TMPDIR")))
os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count=8 --xla_dump_to={DUMPS}"

import ferrule  # noqa: E402
import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402
import pytest  # noqa: E402
from jax import lax  # noqa: E402
from jax.sharding import Mesh, NamedSharding  # noqa: E402
from jax.sharding import PartitionSpec as P  # noqa: E402

jax.config.update("jax_platforms", "cpu")

X = np.random.default_rng(0).standard_normal((8, 8), np.float32)
MESH = Mesh(np.array(jax.devices()).reshape(2, 4), ("a", "b"))


def dumped(function, name, x, **options):
    """XLA's result, and its texts before and after optimisation."""

    def named(x):
        return function(x)

    named.__name__ = name
    result = jax.jit(named, **options)(x)
    return result, *(next(DUMPS.glob(f"*.jit_{name}.*{stage}_optimizations.txt")) for stage in ["before", "after"])


ON_ONE_DEVICE = {
    "loop": lambda x: lax.scan(lambda total, row: (jnp.tanh(total) + row, total.max()), x[0], x)[1],
    "branch": lambda x: lax.switch(x[0].argmax() % 3, [jnp.sin, jnp.cos, jnp.square], x),
    "random": lambda x: x + jax.random.normal(jax.random.key(1), x.shape),
    "order": lambda x: jnp.sort(x, 0)[:, :3] + lax.top_k(x, 3)[0],
    "layers": lambda x: jax.nn.softmax(jnp.maximum(x @ x.T, 0) @ x) + x.cumsum(0),
    "narrow": lambda x: (x.astype(jnp.bfloat16) * 2).astype(jnp.float32) + (x > 0).astype(jnp.int4).astype(x.dtype),
}


@pytest.mark.parametrize("name", ON_ONE_DEVICE)
def test_program_for_one_device(name):
    want, *texts = dumped(ON_ONE_DEVICE[name], name, X)
    for text in texts:
        np.testing.assert_allclose(ferrule.compile(text)(X), want, rtol=1e-4, atol=1e-5)


def per_shard(function, before, after, **options):
    return jax.shard_map(function, mesh=MESH, in_specs=before, out_specs=after, **options)


def pair(x):
    body = per_shard(lambda u, v: (u + lax.axis_index("a"), lax.psum(v, "a")), P("a"), (P("a"), P()), axis_names={"a"})
    first, second = body(x, -x)
    return first + second.sum()


ON_THE_MESH = {
    "columns": lambda x: x.sum(1, keepdims=True) * x,
    "parts_of_an_axis": lambda x: jnp.tile(x.T.reshape(2, 4, 8).sum(1), (4, 1)),
    "manual": per_shard(lambda x: x * lax.psum(x, "b"), P("a", "b"), P("a", "b")),
    "two_axes": per_shard(lambda x: x + lax.axis_index("b"), P(("b", "a")), P(None, ("b", "a"))),
    "partly_manual": pair,
}


@pytest.mark.parametrize("name", ON_THE_MESH)
def test_program_for_a_mesh(name):
    def shards(array):
        return [{shard.device: np.asarray(shard.data) for shard in array.addressable_shards}[d] for d in jax.devices()]

    x = jax.device_put(X, NamedSharding(MESH, P("a", "b")))
    with jax.set_mesh(MESH):
        want, before, after = dumped(ON_THE_MESH[name], name, x)
    for text, arguments, results in [(before, [X] * 8, [np.asarray(want)] * 8), (after, shards(x), shards(want))]:
        got = ferrule.compile(text).run_replicated([[argument] for argument in arguments])
        np.testing.assert_allclose(got, results, rtol=1e-5, atol=1e-5)
