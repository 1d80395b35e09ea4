"""pmap, shard_map and sharded jit on eight devices, against NumPy and against XLA's shardings."""

import functools
import re

import jax
import jax.numpy as jnp
import jax_collectives
import numpy as np
import numpyro
import pytest
from jax import lax
from jax.experimental import serialize_executable
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P


def square(platform="ferrule"):
    return Mesh(np.array(jax.devices(platform)[:4]).reshape(2, 2), ("a", "b"))


def put(x, spec, platform="ferrule"):
    return jax.device_put(x, NamedSharding(square(platform), spec))


def numbers(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize(
    ("count", "group_size", "rows"), [(1, 1, 3), (2, 2, 3), (4, 4, 3), (8, 8, 3), (8, 2, 3000), (8, 4, 3000)]
)
def test_each_collective_matches_the_model(count, group_size, rows):
    jax_collectives.check(jax.devices()[:count][::-1], group_size, rows)


def test_pmap_with_groups_and_gradients():
    x = np.arange(8, dtype=np.float32)
    groups = [[0, 5, 6, 3], [1, 2, 4, 7]]
    sums = jax.pmap(lambda x: lax.psum(x * x, "i", axis_index_groups=groups), "i")
    np.testing.assert_array_equal(sums(x), [70] * 8)
    np.testing.assert_array_equal(jax.grad(lambda x: sums(x)[0])(x), [0, 0, 0, 6, 0, 10, 12, 0])
    assert [shard.device for shard in sums(x).addressable_shards] == jax.devices()


def recurrence(x, w):
    return lax.scan(lambda h, row: (jnp.tanh(h @ w + row), h), jnp.zeros(x.shape[1:]), x)


def classifier_loss(w, x):
    labels = (x[:, :1] > 0).astype(np.int32)
    return -jnp.take_along_axis(jax.nn.log_softmax(x @ w), labels, 1).mean()


def convolution_loss(w, x):
    pooled = lax.reduce_window(lax.conv(x, w, (1,), "SAME"), -np.inf, lax.max, (1, 1, 2), (1, 1, 2), "VALID")
    return (pooled**2).sum()


def like(x, spec):
    return NamedSharding(jax.typeof(x).sharding.mesh, spec)


def partly_manual(x):
    mesh = jax.typeof(x).sharding.mesh
    inner = jax.shard_map(lambda z: z * (1 + lax.axis_index("b")), in_specs=P("b"), out_specs=P("b"), axis_names={"b"})

    def body(y):
        return inner(y).cumsum(0) + lax.psum(y, "a")

    return jax.shard_map(body, mesh=mesh, in_specs=P("a"), out_specs=P("a"), axis_names={"a"})(x)


# A function, its arguments' shapes and shardings, and the kinds of collective that it may need.
AUTOMATIC = {
    "elementwise": (lambda x, y: jnp.sin(x) * y.T, [((4, 8), P("a", "b")), ((8, 4), P("b", "a"))], ""),
    "reshape": (lambda x: x.reshape(4, 1, 2, 2, 3)[..., 1:, ::-1], [((8, 6), P("a"))], ""),
    "reshape across the cut": (lambda x: x.reshape(3, 8), [((4, 6), P("a", "b"))], "gather"),
    "sums": (lambda x: (x.sum(0), x.max(), lax.reduce(x, 1.0, lax.mul, [1])), [((4, 8), P("a", "b"))], "reduce"),
    "argmax": (lambda x: (x.argmax(0), jnp.sort(x, 1), x.cumsum(0)), [((4, 8), P("a", "b"))], "gather"),
    "rolls": (lambda x: jnp.roll(x, 1, 0) - jnp.roll(x, -1, 1), [((12, 8), P("a", "b"))], ""),
    "slices": (lambda x: x.at[1:-1, 1:].add(x[2:, 1:] * x[:-2, :-1]), [((12, 8), P("a", "b"))], ""),
    "pads": (lambda x: (p := jnp.pad(x, 1))[2:, 1:-1] + p[1:-1, :-2], [((12, 8), P("a", "b"))], ""),
    "uneven sum": (lambda x: (jnp.exp(x[1:]).sum(0), x[1:, 3:].max()), [((12, 8), P("a", "b"))], "reduce"),
    "halos": (jax.grad(convolution_loss, (0, 1)), [((3, 2, 3), P()), ((2, 2, 16), P(None, None, "a"))], "reduce"),
    "another axis": (lambda x: lax.with_sharding_constraint(x, like(x, P(None, "a"))), [((4, 8), P("a"))], ""),
    "other devices": (lambda x: lax.with_sharding_constraint(x, like(x, P("b"))), [((4, 8), P("a"))], ""),
    "composites": (lambda x: (lax.erf(x), lax.top_k(x, 1), abs(jnp.sqrt(x + 0j))), [((4, 8), P("a"))], ""),
    "rows": (lambda x: (jnp.sort(x), lax.top_k(x, 2), jnp.pad(x, ((0, 0), (1, 2)))), [((8, 5), P(("b", "a")))], ""),
    "product": (jnp.matmul, [((4, 8), P("a", "b")), ((8, 6), P("b"))], "reduce"),
    "weights in pieces": (jnp.matmul, [((4, 8), P("a")), ((8, 6), P("a"))], "gather"),
    "gradient": (jax.grad(classifier_loss), [((6, 3), P()), ((8, 6), P(("a", "b")))], "reduce"),
    "convolution": (jax.grad(convolution_loss), [((3, 2, 3), P()), ((8, 2, 6), P("a"))], "reduce"),
    "scan": (recurrence, [((40, 4, 6), P(None, "b")), ((6, 6), P())], ""),
    "scan along the cut": (recurrence, [((40, 4, 6), P("a", "b")), ((6, 6), P())], "gather"),
    "branches": (lambda x: lax.cond(x.sum() > 0, jnp.ones_like, jnp.cos, x), [((4, 8), P("b"))], "reduce"),
    "random": (lambda x: x + jax.random.normal(jax.random.key(1), x.shape), [((4, 8), P("a", "b"))], ""),
    "lapack": (lambda x: jnp.linalg.svdvals(x @ x.mT), [((4, 3, 5), P("a"))], ""),
    "lapack across the cut": (jnp.linalg.svdvals, [((2, 40, 50), P("a", "b"))], "gather"),
    "partly manual": (partly_manual, [((8, 4), P("a", "b"))], "gather reduce"),
}


@pytest.mark.parametrize("name", AUTOMATIC)
def test_automatic_sharding_gives_the_values_and_shardings_of_xla(name, tmp_path):
    function, arguments, collectives = AUTOMATIC[name]
    ours, theirs = (
        jax.jit(function, compiler_options=options)(
            *(put(numbers(*shape), spec, platform) for shape, spec in arguments)
        )
        for platform, options in [("ferrule", {"xla_dump_to": str(tmp_path)}), ("cpu", None)]
    )
    # The values come from whole arrays: XLA's partitioner in jax 0.10 doubles a gradient over halos.
    whole = jax.jit(function)(*(put(numbers(*shape), P(), "cpu") for shape, _ in arguments))
    xla_gathers = name == "composites" and jax.__version_info__ < (0, 12)
    for actual, cut, expected in zip(*map(jax.tree.leaves, (ours, theirs, whole)), strict=True):
        assert actual.sharding.spec == (P("a") if xla_gathers else cut.sharding.spec)
        for shard in actual.addressable_shards:
            np.testing.assert_allclose(shard.data, np.asarray(expected)[shard.index], rtol=1e-4, atol=1e-4)
    dumps = "".join(path.read_text() for path in tmp_path.glob("*/*") if path.is_file())
    assert set(re.findall(r" all-(gather|reduce)\(", dumps)) == set(collectives.split())


def test_small_all_reduces_are_merged_and_gradients_are_scattered():
    def step(x, w, *biases):
        return jax.grad(lambda w, bs: sum(map(jnp.sin, [y + b for y in [x @ w] for b in bs])).sum(), (0, 1))(w, biases)

    arguments = [
        put(numbers(64, 8), P("a")),
        put(numbers(8, 6), P("a")),
        *(put(numbers(6) * i, P()) for i in (1, 2, 3)),
    ]
    compiled = jax.jit(step, out_shardings=(arguments[1].sharding, None)).lower(*arguments).compile()
    collectives = re.findall(r" (all-\w+|reduce-scatter)\(", compiled.as_text())
    assert sorted(collectives) == ["all-gather", "all-reduce", "reduce-scatter"]
    for actual, expected in zip(
        *map(jax.tree.leaves, [compiled(*arguments), step(*map(np.asarray, arguments))]), strict=True
    ):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def test_stated_shardings_are_kept_and_arguments_are_donated():
    x = put(numbers(4, 8), P("a", "b"))
    for spec in [P(), P("b", "a"), P(None, ("b", "a")), P("a", "b")]:
        sharding = NamedSharding(square(), spec)
        y = jax.jit(lambda x: x + 1, out_shardings=sharding)(x)
        assert y.sharding == sharding
        np.testing.assert_array_equal(y, numbers(4, 8) + 1)
    before = [shard.data.unsafe_buffer_pointer() for shard in y.addressable_shards]
    z = jax.jit(lambda y: y * 2, donate_argnums=0)(y)
    assert y.is_deleted()
    assert [shard.data.unsafe_buffer_pointer() for shard in z.addressable_shards] == before


def test_an_unreduced_array_is_the_sum_of_its_shards():
    with jax.set_mesh(jax.make_mesh((2, 2), ("a", "b"), (AxisType.Explicit,) * 2)):
        x, w = jax.device_put(numbers(4, 8), P("a", "b")), jax.device_put(numbers(8, 6), P("b"))
        partial = jax.jit(functools.partial(jnp.dot, out_sharding=P("a", unreduced={"b"})))(x, w)
        assert partial.sharding.spec.unreduced == {"b"}
        np.testing.assert_allclose(jax.reshard(partial, P()), numbers(4, 8) @ numbers(8, 6), atol=1e-5)


def test_a_callback_runs_once_on_the_whole_array_or_on_each_shard():
    seen = []

    def whole(x):
        seen.append(x.shape)
        return np.asarray(x)[::-1]

    def each(x):
        return jax.pure_callback(whole, x, x)

    x = put(numbers(4, 8), P("a", "b"))
    np.testing.assert_array_equal(jax.jit(each)(x), numbers(4, 8)[::-1])
    assert seen == [(4, 8)]
    mapped = jax.shard_map(each, mesh=square(), in_specs=P("a", "b"), out_specs=P("a", "b"), check_vma=False)
    np.testing.assert_array_equal(jax.jit(mapped)(x), numbers(4, 8)[[1, 0, 3, 2]])
    assert seen[1:] == [(2, 4)] * 4


def test_a_device_that_fails_is_named():
    def fail_on_five(x):
        return x + np.float32(1 / (int(x) - 5))

    with pytest.raises(jax.errors.JaxRuntimeError, match=r"(?s)device 5: .*division by zero"):
        jax.pmap(lambda x: lax.psum(jax.pure_callback(fail_on_five, x, x), "i"), "i")(
            jnp.arange(8.0)
        ).block_until_ready()


def test_a_serialized_executable_keeps_its_shardings():
    x = put(numbers(4, 8), P("a", "b"))
    compiled = jax.jit(lambda x: x.sum(0)).lower(x).compile()
    devices = list(square().devices.flat)
    loaded = serialize_executable.deserialize_and_load(
        *serialize_executable.serialize(compiled), execution_devices=devices
    )
    assert loaded.runtime_executable().get_output_shardings()[0].tile_assignment_dimensions == [2, 2]
    assert loaded(x).sharding.spec == P("b")
    np.testing.assert_allclose(loaded(x), numbers(4, 8).sum(0), rtol=1e-5)


def test_numpyro_runs_chains_in_parallel():
    kernel = numpyro.infer.HMC(potential_fn=lambda x: (x - 3) ** 2 / 2, trajectory_length=1.5)
    mcmc = numpyro.infer.MCMC(kernel, num_warmup=100, num_samples=500, num_chains=4, chain_method="parallel")
    mcmc.run(jax.random.key(0), init_params=jnp.zeros(4))
    chains = mcmc.get_samples(group_by_chain=True)
    assert len(chains.devices()) == 4
    assert len(set(np.asarray(chains)[:, -1])) == 4
    np.testing.assert_allclose([chains.mean(), chains.std()], [3, 1], atol=0.15)
