"""JAX's features beside plain compiling and running: layouts, memories, options, profiles and partitioning."""

import gzip
import json
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import perfetto
import pytest
from command_line import child_environment
from jax._src.lax import parallel
from jax._src.lib import hlo
from jax.experimental import serialize_executable
from jax.experimental.buffer_callback import buffer_callback
from jax.experimental.custom_partitioning import custom_partitioning
from jax.experimental.layout import Format, Layout
from jax.extend import xla
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

CUBE = np.arange(48, dtype=np.float32).reshape(4, 2, 6)


def cut(*spec, **options):
    return NamedSharding(Mesh(np.reshape(jax.devices(), (2, 2)), ("a", "b")), P(*spec), **options)


def reloaded(compiled, devices):
    return serialize_executable.deserialize_and_load(
        *serialize_executable.serialize(compiled), execution_devices=devices
    )


@pytest.mark.parametrize("order", [(2, 0, 1), (1, 2, 0), (2, 1, 0)])
def test_an_array_lies_in_the_layout_that_it_reports(order):
    wanted = Format(Layout(major_to_minor=order), jnp.zeros(()).sharding)
    x = jax.device_put(CUBE, wanted)
    assert x.format.layout.major_to_minor == order
    shared = np.from_dlpack(x)
    assert shared.transpose(order).flags.c_contiguous
    for seen in [shared, x, x + 0, jax.device_put(x, jax.devices()[1]), jax.device_put(x, may_alias=False)]:
        np.testing.assert_array_equal(seen, CUBE)
    doubled = reloaded(
        jax.jit(lambda x: 2 * x, out_shardings=wanted, donate_argnums=0).lower(x).compile(), jax.devices()[:1]
    )
    result = doubled(doubled(x))
    assert result.format.layout.major_to_minor == order
    np.testing.assert_array_equal(result, 4 * CUBE)


def test_shards_have_layouts_and_memory_kinds():
    wanted = (Format(Layout(major_to_minor=(2, 0, 1)), cut("a", None, "b")), cut("b", memory_kind="pinned_host"))
    x = jax.device_put(CUBE, cut("a", memory_kind="pinned_host"))
    both = jax.jit(lambda x: (-(y := jax.device_put(x, jax.memory.Space.Device)), y), out_shardings=wanted)
    first, second = reloaded(both.lower(x).compile(), jax.devices())(x)
    assert (first.format.layout.major_to_minor, first.sharding.memory_kind) == ((2, 0, 1), "device")
    assert {shard.data.sharding.memory_kind for shard in second.addressable_shards} == {"pinned_host"}
    np.testing.assert_array_equal([-first, np.asarray(second)], [CUBE, CUBE])


@pytest.mark.parametrize("name", ["float6_e2m3fn", "float6_e3m2fn", "float8_e5m3fnu"])
def test_the_newest_floats_round_as_ml_dtypes_does(name):
    if not hasattr(jnp, name):
        pytest.skip("this JAX lacks the type")
    values = np.float32([*np.linspace(-40, 40, 2561), *np.geomspace(1e-7, 1e6, 999), np.inf, -0.0])
    rounded = jax.jit(lambda x: x.astype(name))(values)
    np.testing.assert_array_equal(np.asarray(rounded).view(np.uint8), values.astype(name).view(np.uint8))
    np.testing.assert_array_equal(jnp.asarray(values.astype(name)).astype("f4"), values.astype(name).astype("f4"))


def test_only_an_option_that_xla_does_not_know_is_refused():
    assert jax.jit(jnp.negative, compiler_options={"xla_cpu_enable_fast_math": False})(1) == -1
    with pytest.raises(jax.errors.JaxRuntimeError, match="No such compile option: 'xla_cpu_fast'"):
        jax.jit(jnp.negative, compiler_options={"xla_cpu_fast": False})(1)


def test_a_buffer_callback_that_asks_for_a_stream_gets_an_error():
    def fill(context, out, x):
        with pytest.raises(jax.errors.JaxRuntimeError, match="GPU context is not available"):
            _ = context.stream
        np.asarray(out)[...] = 2 * np.asarray(x)

    np.testing.assert_array_equal(buffer_callback(fill, jax.ShapeDtypeStruct(CUBE.shape, CUBE.dtype))(CUBE), 2 * CUBE)


@pytest.mark.parametrize("is_sharded", [False, True])
def test_an_automatic_layout_spares_a_transpose(is_sharded):
    x = jax.device_put(CUBE, cut("a", None, "b") if is_sharded else None)
    y = jax.jit(lambda x: x.transpose(1, 2, 0), out_shardings=Format(Layout.AUTO))(x)
    assert y.format.layout.major_to_minor == (2, 0, 1)
    np.testing.assert_array_equal(y, CUBE.transpose(1, 2, 0))
    np.testing.assert_array_equal(y + 1, CUBE.transpose(1, 2, 0) + 1)


@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        ("all_gather", (), {"tiled": True, "axis": 1}),
        ("psum", (), {}),
        ("psum_scatter", (), {"tiled": True, "scatter_dimension": 2}),
        ("all_to_all", (2, 1), {"tiled": True}),
        ("ppermute", ([(0, 1)],), {}),
        ("ppermute", ([],), {}),
    ],
)
def test_an_asynchronous_collective_gives_what_the_plain_one_does(name, arguments, options):
    def run(collective):
        return jax.jit(jax.shard_map(collective, mesh=cut().mesh, in_specs=P("a"), out_specs=P("a")))(CUBE)

    np.testing.assert_array_equal(
        run(lambda x: getattr(parallel, f"{name}_start")(x, "a", *arguments, **options).done()),
        run(lambda x: getattr(parallel, name)(x, "a", *arguments, **options)),
    )


@pytest.mark.parametrize("platforms", [None, "cpu", "ferrule"])
def test_a_registered_pass_changes_the_program(platforms):
    def to_cosine(proto):
        text = hlo.HloModule.from_serialized_hlo_module_proto(proto).to_string()
        return hlo.hlo_module_from_text(text.replace(" sine(", " cosine(")).as_serialized_hlo_module_proto()

    xla.register_hlo_module_transformation(to_cosine, name="to_cosine", platforms=platforms)
    try:
        np.testing.assert_allclose(jax.jit(lambda x: jnp.sin(x))(CUBE), np.cos(CUBE), atol=1e-6)
        np.testing.assert_array_equal(jax.jit(lambda x: -x)(jax.device_put(CUBE, cut("a"))), -CUBE)
        for placement in [cut("a"), Format(Layout(major_to_minor=(2, 0, 1)), jnp.zeros(()).sharding)]:
            with pytest.raises(jax.errors.JaxRuntimeError, match="is sharded, or states layouts"):
                jax.jit(lambda x: jnp.sin(x))(jax.device_put(CUBE, placement))
    finally:
        assert xla.clear_hlo_module_transformation("to_cosine", platforms=platforms)
    np.testing.assert_allclose(jax.jit(lambda x: jnp.sin(x))(CUBE), np.sin(CUBE), atol=1e-6)


def test_an_export_for_several_platforms_needs_only_the_calls_of_this_one():
    exported = jax.export.export(jax.jit(jnp.linalg.qr), platforms=["cuda", "cpu"])(CUBE[0])
    assert "cusolver" in exported.mlir_module()
    np.testing.assert_allclose(np.matmul(*exported.call(CUBE[0])), CUBE[0], atol=1e-5)


def test_a_product_of_floats_may_ask_for_integers():
    assert jnp.einsum("i,i", np.float32([1.5, 2.5]), np.float32([3, 1.5]), preferred_element_type=np.int32) == 8


def test_costs_are_known_before_compiling():
    assert jax.jit(jnp.matmul).lower(np.ones((2, 3)), np.ones((3, 5))).cost_analysis()["flops"] == 60


def test_dispatch_can_be_synchronous():
    script = """if True:
        import jax
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        grind = jax.jit(lambda x: jax.lax.fori_loop(0, 40, lambda _, x: jax.numpy.sin(x @ x), x))
        assert grind(jax.numpy.ones((400, 400))).is_ready()
    """
    subprocess.run([sys.executable, "-c", script], env=child_environment(), check=True)


def test_a_trace_has_the_kernels_of_a_program_that_was_compiled_earlier(tmp_path):
    step = jax.jit(lambda x: (x @ x).T)
    x = step(jnp.ones((300, 300))).block_until_ready()
    with jax.profiler.trace(tmp_path, create_perfetto_trace=True), jax.profiler.TraceAnnotation("around"):
        step(x).block_until_ready()
    (path,) = tmp_path.rglob("perfetto_trace.json.gz")
    events = {event.get("name"): event for event in json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]}
    around, product = events["around"], events["dot_general"]
    assert around["ts"] <= product["ts"] < product["ts"] + product["dur"] <= around["ts"] + around["dur"]
    assert "drop_in_test.py:" in product["args"]["source"]


@perfetto.needs_it
def test_perfetto_reads_the_kernels_in_a_trace(tmp_path):
    with jax.profiler.trace(tmp_path, create_perfetto_trace=True):
        jax.jit(lambda x: x @ x)(jnp.ones((300, 300))).block_until_ready()
    (path,) = tmp_path.rglob("perfetto_trace.json.gz")
    sources = "SELECT extract_arg(arg_set_id, 'args.source') FROM slice WHERE name = 'dot_general' AND dur > 0"
    ((source,),) = perfetto.query(gzip.decompress(path.read_bytes()), sources)
    assert "drop_in_test.py:" in source


def test_a_custom_partitioning_may_use_collectives_and_choose_its_shardings():
    seen = []

    def partition(mesh, arguments, _result):
        seen.append(arguments[0].sharding.spec)
        rows, whole = NamedSharding(mesh, P("b")), NamedSharding(mesh, P())
        return mesh, lambda x: (jax.lax.psum(x.sum(0), "b"), x + jax.lax.axis_index("b")), (whole, rows), (rows,)

    split = custom_partitioning(lambda x: (x.sum(0), x))
    split.def_partition(partition=partition, sharding_rule="i j k -> j k, i j k")
    total, marked = jax.jit(lambda x: split(2 * x))(jax.device_put(CUBE, cut("a")))
    assert seen == [P("a", None, None)]
    np.testing.assert_array_equal(total, 2 * CUBE.sum(0))
    np.testing.assert_array_equal(marked, 2 * CUBE + np.reshape([0, 0, 1, 1], (4, 1, 1)))


def test_shardings_spread_backwards_and_can_be_inspected():
    seen, shards = [], []

    def step(x, y):
        made = jnp.sin(y)
        jax.debug.inspect_array_sharding(made, callback=seen.append)
        jax.debug.callback(lambda shard: shards.append(shard.shape), x, partitioned=True)
        return made + x

    jax.block_until_ready(jax.jit(step)(jax.device_put(CUBE, cut("b", "a")), CUBE))
    jax.effects_barrier()
    assert [sharding.spec for sharding in seen] == [P("b", "a")]
    assert shards == [(2, 1, 6)] * 4
