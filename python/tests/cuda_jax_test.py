"""JAX on a GPU, beside XLA on the CPU. It runs on cuda_sim, or on the platform that FERRULE_TEST_PLATFORM names."""

import functools
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

PLATFORM = os.environ.get("FERRULE_TEST_PLATFORM", "cuda_sim")
jax.config.update("jax_platforms", f"ferrule_{PLATFORM},cpu")
GPU, XLA = jax.devices()[0], jax.devices("cpu")[0]
X = np.random.default_rng(0).standard_normal((6, 6)).astype(np.float32)


def loss(weights):
    image = lax.conv(weights[None, None], weights[None, None, :3, :3], (1, 1), "SAME")[0, 0]
    return jax.nn.logsumexp(jnp.tanh(image @ weights), axis=1).mean()


@pytest.mark.parametrize(
    "function",
    [
        jax.value_and_grad(loss),
        lambda x: lax.scan(lambda carry, row: (jnp.sin(carry + row), carry.sum()), x[0], jnp.tile(x, (20, 1))),
        lambda x: lax.while_loop(lambda y: y.max() < 50, lambda y: lax.cond(y[0, 0] > 1, jnp.abs, jnp.exp, y) + 9, x),
        lambda x: x + jax.random.uniform(jax.random.key(1), x.shape),
        lambda x: (jnp.linalg.cholesky(x @ x.T + jnp.eye(6)), jnp.linalg.solve(x + 5 * jnp.eye(6), x)),
        lambda x: (jnp.linalg.eigvalsh(x + x.T), jnp.linalg.svd(x[:4], compute_uv=False), jnp.linalg.qr(x[:, :3])),
        lambda x: (jnp.linalg.qr(x.reshape(2, 3, 6)), jnp.linalg.qr(x[:, :4] + 1j * x[:, 2:], "complete")),
        lambda x: (jnp.linalg.qr(jnp.triu(x).at[:, 2].set(0)), jnp.linalg.qr(x * 1e-30)[0], jnp.linalg.qr(x * 1e30)[0]),
        jax.grad(lambda x: jax.random.gamma(jax.random.key(0), abs(x) + 0.5).sum()),
    ],
    ids=["grad", "scan", "while", "random", "compiled linalg", "LAPACK", "QR", "QR at the edges", "gamma"],
)
def test_results_agree_with_xla(function):
    with jax.default_matmul_precision("highest"):
        ours, theirs = (jax.tree.leaves(jax.jit(function)(jax.device_put(X, device))) for device in (GPU, XLA))
    for got, expected in zip(ours, theirs, strict=True):
        assert got.device == GPU
        np.testing.assert_allclose(got, expected, rtol=2e-4, atol=2e-5)


def compiled_text(function, *arguments):
    return jax.jit(function).lower(*arguments).compile().as_text()


def test_qr_stays_on_the_device_and_xla_keeps_its_own():
    assert "lapack" not in jax.jit(jnp.linalg.qr).lower(X).as_text()
    assert "lapack" in jax.jit(jnp.linalg.qr).lower(jax.device_put(X, XLA)).as_text()


@pytest.mark.parametrize(
    ("precision", "is_tf32"),
    [(None, True), ("high", True), ("TF32_TF32_F32", True), ("highest", False), ("F32_F32_F32", False)],
)
def test_tf32_is_used_where_jax_documents_it(precision, is_tf32):
    x = np.full((64, 64), 1 + 2**-15, np.float32)
    product = functools.partial(jnp.matmul, precision=precision)
    assert ("allows_tf32" in compiled_text(product, x, x)) == is_tf32
    if PLATFORM == "cuda_sim" or not is_tf32:  # A library need not use what it is allowed.
        assert product(x, np.eye(64, dtype=np.float32))[0, 0] == (1 if is_tf32 else x[0, 0])


def test_linear_algebra_never_uses_tf32():
    a = np.eye(200, dtype=np.float32)
    assert "allows_tf32" not in compiled_text(lambda a: lax.linalg.triangular_solve(a, a), a)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
@pytest.mark.parametrize(("batch", "queries", "key_heads"), [(2, 24, 4), (2, 24, 2), (1, 24, 1), (2, 1, 4), (1, 1, 2)])
def test_attention_is_one_call(dtype, batch, queries, key_heads):
    random = np.random.default_rng(1)
    shapes = [(batch, queries, 4, 16), (batch, 128, key_heads, 16), (batch, 128, key_heads, 16)]
    arguments = [random.standard_normal(shape).astype(dtype) for shape in shapes]
    assert "__cudnn$attention" in compiled_text(jax.nn.dot_product_attention, *arguments)
    attend = jax.jit(jax.nn.dot_product_attention)
    got = attend(*jax.device_put(arguments, GPU))
    expected = attend(*jax.device_put([np.float32(each) for each in arguments], XLA))
    np.testing.assert_allclose(np.float32(got), np.float32(expected), atol=0.01)
    assert "$attention" not in compiled_text(
        functools.partial(jax.nn.dot_product_attention, is_causal=True), *arguments
    )


@pytest.mark.parametrize(
    "scores",
    [
        lambda q, k: jnp.einsum("qd,kd->qk", q, k).astype(jnp.float32) * 0.125,
        lambda q, k: jnp.einsum("qd,kd->qk", q, k, preferred_element_type=jnp.float32) / 48**0.5,
    ],
)
def test_attention_is_one_call_however_it_is_scaled(scores):
    def attend(q, k, v):
        return jax.nn.softmax(scores(q, k)).astype(v.dtype) @ v

    arguments = list(np.random.default_rng(2).standard_normal((3, 128, 48)).astype(jnp.bfloat16))
    assert "__cudnn$attention" in compiled_text(attend, *arguments)
    expected = jax.jit(attend)(*jax.device_put([np.float32(each) for each in arguments], XLA))
    np.testing.assert_allclose(np.float32(jax.jit(attend)(*arguments)), expected, atol=0.01)


def test_a_dense_layer_keeps_nans():
    x = np.ones((32, 32), jnp.bfloat16)
    x[0, 0], x[1] = np.nan, -1
    layer = jax.jit(lambda x, w, b: jax.nn.relu(x @ w + b))
    np.testing.assert_array_equal(np.float32(layer(x, np.ones_like(x), x[2])[:3, 0]), [np.nan, 0, 33])


def test_the_device_says_what_it_is():
    assert (repr(GPU), GPU.device_kind, GPU.platform) == (
        f"FerruleDevice({PLATFORM}, id=0)",
        f"ferrule_{PLATFORM}",
        "cpu",
    )


def test_subnormals_are_kept():
    assert jnp.float32(1e-40) * 2 == np.float32(1e-40) * 2 > 0 and float(jnp.float32(1e-40) * 2) > 0


def test_arrays_reach_the_host_and_xla():
    for values in (X, X.T, X[::2, ::-1], X.astype(jnp.int4), X[:0]):
        array = jnp.asarray(values)
        assert array.device == GPU and np.array_equal(array, values)
        assert np.array_equal(jax.device_put(jax.device_put(array, XLA), GPU), values)
    assert np.array_equal(np.from_dlpack(jnp.asarray(X) + 1), X + 1)
    assert np.array_equal(jax.dlpack.from_dlpack(X, device=GPU), X)


def test_callbacks():
    seen = []

    @jax.jit
    def program(x):
        jax.debug.callback(lambda value: seen.append(float(value)), x[0, 0])
        return jax.pure_callback(np.sort, jax.ShapeDtypeStruct(x.shape, x.dtype), 2 * x) + 1

    np.testing.assert_array_equal(program(X), np.sort(2 * X) + 1)
    assert seen == [X[0, 0]]


def test_donation_is_in_place():
    step, x = jax.jit(lambda x: x + 1, donate_argnums=0), jnp.zeros(8)
    first, address = x, x.unsafe_buffer_pointer()
    for _ in range(5):
        x = step(x)
    assert first.is_deleted() and x.unsafe_buffer_pointer() == address and np.array_equal(x, np.full(8, 5))


def run(script, platforms):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "JAX_PLATFORMS": platforms}
    command = [sys.executable, "-c", "import jax\n" + script]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=False)


def test_alone_it_has_ferrules_cpu_beside_it():
    script = "print(jax.numpy.ones(2).device)\njax.jit(lambda x: jax.debug.callback(lambda x: print(x.device), x))(1)"
    ended = run(script, f"ferrule_{PLATFORM}")
    assert ended.stdout == f"ferrule_{PLATFORM}:0\ncpu:0\n", ended.stderr


@pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="this machine has a GPU")
def test_without_a_gpu_jax_stops():
    ended = run("print(jax.devices())", "ferrule_cuda,cpu")
    assert ended.returncode == 1 and "NVIDIA's driver" in ended.stderr
