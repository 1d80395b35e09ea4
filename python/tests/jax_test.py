"""JAX on ferrule, beside XLA's own cpu backend, which gives the expected values."""

import ctypes
import gzip
import inspect
import pathlib
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.extend.backend
import jax.extend.mlir
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
import pytest
from ferrule import _core
from jax import lax
from jax.experimental import checkify, io_callback, serialize_executable, topologies, transfer

jax.config.update("jax_enable_x64", True)

OURS, SECOND = jax.devices("ferrule")
XLA = jax.devices("cpu")[0]
RANDOM = np.random.default_rng(0)


def check(function, *arguments, tolerance=1e-9):
    got = jax.jit(function)(*arguments)
    with jax.default_device(XLA):
        want = jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})(*arguments)
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert (ours.device, theirs.device, ours.dtype) == (OURS, XLA, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


@jax.jit
def slow(x):
    """Too long to run on the caller's thread."""
    return lax.fori_loop(0, 200_000, lambda _, y: y * 3 + 1, x)


def aligned(values):
    raw = np.empty(values.nbytes + 64, np.uint8)
    array = raw[-raw.ctypes.data % 64 :][: values.nbytes].view(values.dtype)
    array[:] = values
    return array


def test_devices_name_ferrule():
    assert repr(jax.devices()) == "[FerruleDevice(id=0), FerruleDevice(id=1)]"
    assert (OURS.device_kind, OURS.platform) == ("ferrule", "cpu")
    assert "ferrule" in OURS.client.platform_version


def test_transformations_and_control_flow():
    def energy(x):
        y, _ = lax.scan(lambda c, row: (jnp.tanh(c @ row * c + row), None), x[0], x)
        return lax.cond(y.sum() > 0, jnp.sin, jnp.cos, y).sum()

    check(jax.vmap(jax.value_and_grad(energy)), RANDOM.normal(size=(3, 4, 5)))
    check(lambda seed: jax.random.normal(jax.random.key(seed), (7,)), 3)


@pytest.mark.parametrize(
    "dtype", ["bool", "int4", "uint8", "bfloat16", "float8_e5m2", "float32", "int64", "complex128"]
)
def test_arrays_arrive_whatever_their_strides(dtype):
    whole = RANDOM.integers(0, 7, (3, 40, 70)).astype(jnp.dtype(dtype))
    for view in [whole, whole.T, whole[::-1, 1::2], whole[..., ::-3], whole[0, 0, 0, ...], whole[:, :0]]:
        np.testing.assert_array_equal(jax.device_put(view), view, strict=True)
        np.testing.assert_array_equal(jax.jit(lambda x: x.T)(view), view.T, strict=True)


def test_numpy_and_dlpack_share_memory():
    host = aligned(np.arange(8.0))
    for x in [jax.device_put(host), jnp.from_dlpack(host, device=OURS)]:
        assert x.device == OURS
        assert np.asarray(x).ctypes.data == np.from_dlpack(x).ctypes.data == host.ctypes.data


def test_donation_updates_in_place_but_spares_what_others_see():
    double = jax.jit(lambda x: x * 2, donate_argnums=0)
    x = jnp.arange(8.0)
    address = x.unsafe_buffer_pointer()
    y = double(x)
    assert x.is_deleted() and y.unsafe_buffer_pointer() == address
    view, host = np.asarray(y), aligned(np.arange(8.0))
    np.testing.assert_array_equal(double(y), 4 * np.arange(8))
    np.testing.assert_array_equal(double(jax.device_put(host)), view)
    np.testing.assert_array_equal(host, np.arange(8))
    with pytest.raises(jax.errors.JaxRuntimeError, match="same buffer"):
        jax.jit(jnp.add, donate_argnums=0)(*[jnp.arange(8.0)] * 2)


def test_queued_results_flow_between_devices_clients_and_threads():
    def chain(start):
        x = jax.device_put(slow(np.uint32(start)), SECOND)
        y = slow(x)
        assert y.device == SECOND
        return int(jax.device_put(jax.device_put(y, XLA) + 1, OURS))

    power = pow(3, 400_000, 2**33)
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(chain, range(6))) == [(i * power + power // 2 + 1) % 2**32 for i in range(6)]


def test_subnormals_are_flushed_unless_asked_otherwise():
    tiny = np.float32(1e-40)
    assert np.asarray(jax.jit(lambda x: x * 2)(tiny)) == 0
    assert np.asarray(jax.jit(lambda x: x * 2, compiler_options={"xla_cpu_ftz": False})(tiny)) == tiny * 2 > 0
    with pytest.raises(jax.errors.JaxRuntimeError, match="No such compile option: 'speed'"):
        jax.jit(lambda x: x, compiler_options={"speed": 11})(1)


def test_callbacks_run_in_order_and_may_use_jax(capsys):
    seen = []

    def body(i, total):
        io_callback(lambda i: seen.append(int(i)), None, i, ordered=True)
        jax.debug.print("step {}", i, ordered=True)
        return total + jax.pure_callback(lambda i: int(slow(jax.device_put(i, OURS)) * 0) + i, i, i)

    assert jax.jit(lambda n: lax.fori_loop(0, n, body, 0))(3) == 3
    jax.effects_barrier()
    assert seen == [0, 1, 2]
    assert capsys.readouterr().out == "step 0\nstep 1\nstep 2\n"


def test_errors_name_the_users_line():
    def fail(_):
        raise ValueError("out of cheese")

    place = f"{pathlib.Path(__file__).name}:{inspect.currentframe().f_lineno + 2}"
    with pytest.raises(jax.errors.JaxRuntimeError, match=f"{place}.*ValueError: out of cheese"):
        jax.jit(lambda x: jax.pure_callback(fail, x, x))(1.0).block_until_ready()
    place = f"{pathlib.Path(__file__).name}:{inspect.currentframe().f_lineno + 2}"
    with pytest.raises(jax.errors.JaxRuntimeError, match=f"{place}.*nowhere.* is not registered"):
        jax.jit(lambda x: jax.ffi.ffi_call("nowhere", x)(x))(1.0)


def test_checkify():
    checked = jax.jit(checkify.checkify(lambda x, i: x[i], errors=checkify.index_checks))
    assert checked(jnp.arange(3), 2)[0].get() is None
    assert "out-of-bounds" in checked(jnp.arange(3), 5)[0].get()


@pytest.mark.parametrize("shape", [(2, 3, 3), (70, 70)])
@pytest.mark.parametrize("imaginary", [0, 1j])
def test_linear_algebra(shape, imaginary):
    def everything(a):
        positive = a @ a.conj().mT + jnp.eye(shape[-1])
        u, s, vh = jnp.linalg.svd(a[..., :2], full_matrices=False)
        signs = jnp.sign(u[..., :1, :].real)  # A pair of singular vectors may have either.
        return (
            jnp.linalg.cholesky(positive),
            jnp.linalg.solve(a, a.mT[..., :2]),
            jsp.linalg.lu_factor(a),
            jnp.linalg.qr(a[..., :2]),
            (u * signs, s, vh * signs.mT),
            jnp.linalg.eigvalsh(positive),
            jnp.linalg.eigvals(a),
        )

    check(everything, RANDOM.normal(size=shape) + imaginary * RANDOM.normal(size=shape))


@pytest.fixture(scope="module")
def handlers():
    library = ctypes.CDLL(str(pathlib.Path(__file__).with_name("ffi_handlers.so")))
    capsule = jax.ffi.pycapsule
    counter = {"type_id": ctypes.c_void_p.in_dll(library, "counter_id"), "type_info": library.counter_info}
    jax.ffi.register_ffi_type("counter", {key: capsule(pointer) for key, pointer in counter.items()})
    jax.ffi.register_ffi_target("add_weights", capsule(library.add_weights))
    jax.ffi.register_ffi_target(
        "count", {"instantiate": capsule(library.make_counter), "execute": capsule(library.count)}
    )
    jax.ffi.register_ffi_target("runs", {"prepare": capsule(library.note_run), "execute": capsule(library.read_runs)})


def add_weights(x, complaint="", **options):
    weights = np.arange(x.size, dtype=np.int32) * 100
    call = jax.ffi.ffi_call("add_weights", x, **options)
    return call(x, scale=np.float32(0.1), weights=weights, complaint=complaint, more={"negate": True})


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"input_layouts": [(1, 2, 0)]},
        {"output_layouts": (2, 0, 1)},
        {"input_layouts": [(1, 2, 0)], "output_layouts": (1, 2, 0), "input_output_aliases": {0: 0}},
    ],
)
def test_a_handler_gets_its_attributes_and_layouts(handlers, options):
    check(lambda x: (add_weights(x, **options), x), RANDOM.normal(size=(2, 3, 4)).astype(np.float32))


def test_a_handlers_error_reaches_the_caller(handlers):
    with pytest.raises(jax.errors.JaxRuntimeError, match=r'INVALID_ARGUMENT.*too "salty"'):
        add_weights(jnp.ones(2, np.float32), 'too "salty"').block_until_ready()


def test_a_handler_keeps_its_state_and_may_finish_on_another_thread(handlers):
    call = jax.ffi.ffi_call("count", jax.ShapeDtypeStruct((), np.int32), has_side_effect=True)
    count = jax.jit(lambda: call(start=np.int32(5)))
    assert [int(count()) for _ in range(3)] == [5, 6, 7]


def test_a_handler_is_prepared_once_in_each_run(handlers):
    call = jax.ffi.ffi_call("runs", jax.ShapeDtypeStruct((), np.int32), has_side_effect=True)
    in_a_loop = jax.jit(lambda: lax.fori_loop(0, 100, lambda *_: call(), np.int32(0)))
    assert [int(in_a_loop()) for _ in range(2)] == [1, 2]


def test_a_compiled_function_describes_itself():
    compiled = (
        jax.jit(lambda x, y: jnp.sin(x) @ y, donate_argnums=0).lower(jnp.ones((4, 8)), jnp.ones((8, 8))).compile()
    )
    assert "sine" in compiled.as_text() and " fusion(" in compiled.as_text() and " dot(" not in compiled.as_text()
    memory = compiled.memory_analysis()
    assert (memory.argument_size_in_bytes, memory.output_size_in_bytes, memory.alias_size_in_bytes) == (768, 256, 256)


def test_the_cost_analysis_is_of_the_optimised_program():
    def f(x, w):
        return jnp.tanh(x @ w) + x @ w

    costs = jax.jit(f).lower(jnp.ones((256, 64), "float32"), jnp.ones((64, 512), "float32")).compile().cost_analysis()
    outputs = 256 * 512  # The product is computed once. It is written, and one kernel reads it and writes the result.
    moved = 4 * (256 * 64 + 64 * 512 + 3 * outputs)
    assert costs == {"flops": 2 * 64 * outputs + outputs, "transcendentals": outputs, "bytes accessed": moved}


@pytest.mark.parametrize(
    ("function", "mark"),
    [
        (lambda x: jax.nn.softmax(x @ x), "kind=kCustom"),
        (lambda x: jax.lax.scan(lambda c, row: (c + row, c * row), x[0], x), " while("),
        (lambda x: jnp.fft.rfft(jnp.sort(x).cumsum(0)), "packed-fft"),
        (lambda x: jax.lax.cond(x[0, 0] > 0, jnp.linalg.inv, lambda y: y.at[jnp.arange(3)].add(1), x), "lapack_"),
        (lambda x: (jax.debug.print("{}", x[0, 0], ordered=True), x.astype(jnp.bfloat16) + 1), "callback"),
        (lambda x: jnp.concatenate([x * x + 1, jax.random.normal(jax.random.key(0), x.shape)]), "metadata={op_name"),
    ],
)
def test_all_that_the_passes_make_can_be_shown(function, mark):
    assert mark in jax.jit(function).lower(jnp.ones((512, 512))).compile().as_text()


def test_no_slot_of_the_c_api_is_empty():
    pointer_of = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_size_t), ctypes.py_object, ctypes.c_char_p)
    words = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(_core.start_pjrt(print, []), b"pjrt_c_api")
    header_words = 5  # The size, the extensions and the version.
    slots = words[header_words : words[0] // 8]
    assert len(slots) > 100 and all(slots)


def test_the_memory_profile_has_buffers_and_code():
    compiled = slow.lower(np.uint32(1)).compile()
    kept = compiled(np.uint32(1))
    profile = gzip.decompress(jax.profiler.device_memory_profile())
    assert b"executable" in profile and str(kept.device).encode() in profile
    code_bytes = compiled.runtime_executable().size_of_generated_code_in_bytes()
    assert code_bytes == compiled.memory_analysis().generated_code_size_in_bytes > 0


def test_a_topology_survives_serialization_and_can_be_compiled_for():
    topology = topologies.TopologyDescription([OURS, SECOND])
    if not hasattr(topology, "serialize"):
        pytest.skip("this jax cannot serialize one")
    devices = topologies.TopologyDescription.deserialize(topology.serialize()).devices
    assert [(device.id, device.device_kind) for device in devices] == [(0, "ferrule"), (1, "ferrule")]
    rows = jax.NamedSharding(jax.sharding.Mesh(np.array(devices), "i"), jax.P("i"))
    compiled = jax.jit(jnp.negative).lower(jax.ShapeDtypeStruct((8,), np.float32, sharding=rows)).compile()
    assert compiled.memory_analysis().output_size_in_bytes == 16


def test_a_transfer_server_moves_arrays_in_pieces():
    server = transfer.start_transfer_server(OURS.client, "127.0.0.1:0", transfer_size=4096)
    arrays = [slow(np.arange(5, dtype=np.uint32)), jnp.arange(5000.0)]
    server.await_pull(1, arrays)
    on_second = jax.sharding.SingleDeviceSharding(SECOND)
    wanted = [jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=on_second) for x in arrays]
    for got, sent in zip(server.connect(server.address()).pull(1, wanted), arrays, strict=True):
        assert got.device == SECOND
        np.testing.assert_array_equal(-got, -sent)
    with pytest.raises(jax.errors.JaxRuntimeError, match="never came"):
        (-transfer.make_error_array(wanted[0], "never came")).block_until_ready()


def test_only_programs_that_need_it_go_through_jaxlibs_portable_form(monkeypatch):
    read, deserialize = [], jax.extend.mlir.deserialize_portable_artifact
    monkeypatch.setattr(jax.extend.mlir, "deserialize_portable_artifact", lambda *a: read.append(a) or deserialize(*a))
    x, table = RANDOM.uniform(1, 2, 8), RANDOM.normal(size=(300, 1000))
    check(lambda x: (jsp.special.erf(jnp.square(x)), lax.top_k(x, 2), table[:, :8] @ x, x[0] * (table > 0)), x)
    assert not read
    check(lambda x: jsp.special.zeta(x + 1, x), x)
    assert len(read) == 1


def test_a_fingerprint_follows_the_program():
    first, again, other = (
        jax.jit(lambda x, n=n: x + n).lower(1.0).compile().runtime_executable().fingerprint for n in (1, 1, 2)
    )
    assert first == again != other


def test_a_serialized_executable_runs_again():
    x = jax.device_put(np.arange(3.0), SECOND)
    parts = serialize_executable.serialize(jax.jit(lambda x: x * x).lower(x).compile())
    y = serialize_executable.deserialize_and_load(*parts, backend="ferrule", execution_devices=[SECOND])(x)
    assert (y.tolist(), y.device) == ([0, 1, 4], SECOND)


@pytest.mark.parametrize("length", [11, 37, 60])
def test_a_short_sum_has_the_same_bits_whatever_it_is_fused_with(length):
    def with_other_work(x):
        other = x + 1
        for i in range(30):
            other = other * x + i
        return (x * x).sum(axis=1), other, other.max(axis=1)

    x = RANDOM.normal(size=(50, length))
    np.testing.assert_array_equal(jax.jit(with_other_work)(x)[0], jax.jit(lambda x: (x * x).sum(axis=1))(x))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_functions_that_jaxlib_would_expand(dtype):
    z = np.array([complex(-4, 0.0), complex(-4, -0.0), complex(-0.0, 3), complex(1e-30, 1), 2 - 5j], dtype)
    for name in ["abs", "sqrt", "arctan"]:
        np.testing.assert_allclose(jax.jit(getattr(jnp, name))(z), getattr(np, name)(z), rtol=1e-6)
    np.testing.assert_allclose(jnp.log1p(dtype(-1 + 1e-30j)), np.log(1e-30j), rtol=1e-6)
    check(jax.grad(lambda z: jnp.sqrt(z).real + jnp.arctan(z).imag), dtype(1 + 2j), tolerance=1e-6)


def test_lu_passes_over_a_nan_unless_it_is_on_the_diagonal():
    assert lax.linalg.lu(np.array([[1, 2], [np.nan, 3], [4, 5]]))[1][0] == 2
    assert lax.linalg.lu(np.array([[np.nan, 2], [np.inf, 3]]))[1][0] == 0


def test_deeply_nested_control_flow():
    def descend(x, depth=0):
        return x if depth == 70 else lax.cond(x > depth, lambda: descend(x, depth + 1), lambda: -1.0 * depth)

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(20_000)
    try:
        assert [float(jax.jit(descend)(x)) for x in [67.5, 99.0]] == [-68, 99]
    finally:
        sys.setrecursionlimit(limit)


def test_sharded_function_without_results():
    sharding = jax.NamedSharding(jax.sharding.Mesh([OURS, SECOND], "i"), jax.P("i"))
    totals = []
    jax.jit(lambda x: jax.debug.callback(totals.append, x.sum()))(jax.device_put(np.arange(4), sharding))
    jax.effects_barrier()
    assert totals == [6]


def test_checkpoint_saves_memory():
    def loss(x):
        for _ in range(12):
            x = jax.checkpoint(lambda x: jnp.sin(jnp.exp(jnp.tanh(x))) * jnp.cos(x))(x)
        return x.sum()

    x = np.ones((512, 512), np.float32)
    check(jax.grad(loss), x, tolerance=1e-4)
    assert jax.jit(jax.grad(loss)).lower(x).compile().memory_analysis().temp_size_in_bytes <= 14 * x.nbytes
