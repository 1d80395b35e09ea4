"""Programs around large products, which are done a tile at a time."""

import os
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

MIB = 1 << 20
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


def on(platform, function, *arguments):
    return jax.tree.map(np.asarray, jax.jit(function)(*jax.device_put(arguments, jax.devices(platform)[0])))


def scratch(function, *arguments):
    placed = jax.device_put(arguments, jax.devices("ferrule")[0])
    return jax.jit(function).lower(*placed).compile().memory_analysis().temp_size_in_bytes


def causal(q, k, v):
    return jax.nn.dot_product_attention(q, k, v, is_causal=True)


def biased(q, k, v):
    length = q.shape[1]
    scores = jnp.einsum("bthd,bshd->bhts", q, k) + jnp.where(jnp.tri(length, dtype=bool), 0, -1e9)
    return jnp.einsum("bhts,bshd->bthd", jax.nn.softmax(scores / 4), v)


def two_layers_gradient(attend):
    return jax.grad(lambda q, k, v: jnp.sin(attend(attend(q, k, v), k, v)).sum(), (0, 1, 2))


@pytest.mark.parametrize(("attend", "heads", "shared"), [(causal, 4, 2), (biased, 3, 3)])
def test_attention_and_its_gradient_agree_with_xla(attend, heads, shared):
    arguments = normal(1, 1733, heads, 16), *normal(2, 1, 1733, shared, 16)
    for function in (attend, two_layers_gradient(attend)):
        results, wanted = (jax.tree.leaves(on(platform, function, *arguments)) for platform in ("ferrule", "cpu"))
        for result, expected in zip(results, wanted, strict=True):
            np.testing.assert_allclose(result, expected, atol=2e-5 * np.abs(expected).max())


@pytest.mark.parametrize("attend", [causal, biased])
def test_the_scratch_of_a_gradient_is_linear_in_the_length(attend):
    short, long = (scratch(two_layers_gradient(attend), *normal(3, 1, n, 2, 32)) for n in (4096, 16384))
    assert long <= 4.5 * short
    assert short <= 48 * MIB  # One layer's scores take 128 MiB.


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_masked_value_that_is_not_finite_still_spreads(value):
    q, k, v = normal(3, 1, 700, 2, 16)
    v[0, -1, 1, 3] = value
    result = on("ferrule", causal, q, k, v)
    assert np.isnan(result[0, :-1, 1, 3]).all()
    assert np.isfinite(result[0, :, 0]).all()


def test_a_product_that_is_computed_again_has_the_same_bits():
    """The gradient of a maximum finds its place by comparing with it."""
    a, b = normal(3001, 100), normal(3001, 100)
    gradient = jax.grad(lambda a, b: jnp.sin((a @ b.T * 0.3 + b[:, 0]).max(1)).sum(), (0, 1))
    assert scratch(gradient, a, b) < 32 * MIB
    for result, expected in zip(on("ferrule", gradient, a, b), on("cpu", gradient, a, b), strict=True):
        np.testing.assert_allclose(result, expected, atol=1e-3)


@pytest.mark.parametrize("rows", [1, 5, 40])
@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16, jnp.int8, jnp.int4])
def test_narrow_weights_are_not_widened_whole(rows, dtype):
    x, scales = rng.integers(-3, 4, (rows, 2048)).astype(np.float32), np.full(2050, 0.5, np.float32)
    weights = rng.integers(-8, 8, (2048, 2050)).astype(np.float32).astype(dtype)
    for function in (lambda x, w, s: x @ w.astype(np.float32) * s, lambda x, w, s: x @ (w.astype(np.float32) * s)):
        assert scratch(function, x, weights, scales) <= 5 * MIB  # In f32 they take 16 MiB.
        assert np.array_equal(on("ferrule", function, x, weights, scales), x @ weights.astype(np.float32) * scales)


def test_a_transposed_convolution_of_a_long_stride_stores_no_zeros():
    x, kernel = normal(2, 30, 8), normal(700, 8, 3)

    def decode(x, kernel):
        return lax.conv_transpose(x, kernel, (256,), "VALID")

    assert scratch(decode, x, kernel) < x.nbytes * 4
    np.testing.assert_allclose(on("ferrule", decode, x, kernel), on("cpu", decode, x, kernel), atol=1e-4)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_padded_convolution_of_bf16_is_not_widened(stride):
    x, kernel = (rng.integers(-2, 3, shape).astype(jnp.bfloat16) for shape in [(4, 64, 64, 64), (3, 3, 64, 8)])

    def convolve(x, kernel):
        numbers = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(jax.nn.relu(x), kernel, (stride, stride), "SAME", None, None, numbers)

    assert scratch(convolve, x, kernel) < 1.5 * x.nbytes
    assert np.array_equal(on("ferrule", convolve, x, kernel), on("cpu", convolve, x, kernel))


def spd(x):
    return x @ x.mT / x.shape[-1] + jnp.eye(x.shape[-2])


# Each takes and gives batches of square matrices, and is continuous and well conditioned.
MATRIX_STEPS = [
    lambda x, y: x @ y / x.shape[-1],
    lambda x, y: jnp.tanh(x.mT + y),
    lambda x, y: jax.nn.softmax(x) @ y,
    lambda x, y: x - y.mean(0),
    lambda x, y: jnp.linalg.cholesky(spd(x)),
    lambda x, y: jnp.linalg.solve(spd(x), y),
    lambda x, y: jax.scipy.linalg.solve_triangular(spd(x), y, lower=True),
    lambda x, y: y * jnp.tanh(jnp.linalg.slogdet(spd(x))[1])[:, None, None],
    lambda x, y: y + jnp.linalg.eigvalsh(spd(x))[:, None],
    lambda x, y: y / jnp.linalg.svd(spd(x), compute_uv=False)[..., None],
    lambda x, y: jnp.abs(jnp.linalg.qr(spd(x), "r")),
    lambda x, y: lax.fori_loop(0, 3, lambda _, z: jnp.linalg.cholesky(spd(z + y)), x),
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("FERRULE_TEST_MATRIX_PROGRAMS", "12"))))
def test_random_programs_of_products_and_matrix_routines(seed):
    dice = np.random.default_rng(seed)
    side = dice.choice([2, 3, 5, 8, 16, 31, 70])
    batch = max(1, dice.choice([200, 20_000, 300_000]) // side**2)
    steps = [(dice.choice(MATRIX_STEPS), *dice.integers(0, 2 + i, 2)) for i in range(dice.integers(2, 7))]

    def program(*values):
        for step, first, second in steps:
            values += (jnp.clip(step(values[first], values[second]), -2, 2),)
        return values[-1], [value.sum((1, 2)) / side for value in values[2:-1]]

    inputs = dice.uniform(-1, 1, (2, batch, side, side)).astype(np.float32)
    got, expected = (jax.tree.leaves(on(platform, program, *inputs)) for platform in ("ferrule", "cpu"))
    for result, want in zip(got, expected, strict=True):
        np.testing.assert_allclose(result, want, rtol=2e-3, atol=2e-3)


def test_the_gradient_of_a_cross_entropy_stores_no_one_hot_array():
    logits, labels = normal(256, 4096), rng.integers(-9, 4200, (256, 1))

    def gradient(logits, labels):
        return jax.grad(lambda x: jnp.nansum(jax.nn.logsumexp(x, 1) - jnp.take_along_axis(x, labels, 1)[:, 0]))(logits)

    assert scratch(gradient, logits, labels) < logits.nbytes / 8
    np.testing.assert_allclose(on("ferrule", gradient, logits, labels), on("cpu", gradient, logits, labels), atol=1e-6)


@pytest.mark.parametrize("formula", ["ikc,jkc->ijc", "kic,ckj->cij", "cik,cjk->ijc"])
def test_a_batch_that_comes_last_is_moved_to_the_front(formula, tmp_path):
    x, y = rng.integers(-3, 4, (2, 48, 48, 48)).astype(np.float32)
    product = jax.jit(lambda x, y: jnp.einsum(formula, x, y), compiler_options={"xla_dump_to": str(tmp_path)})
    assert np.array_equal(product(*jax.device_put((x, y), jax.devices("ferrule")[0])), np.einsum(formula, x, y))
    dumped = "".join(path.read_text(errors="replace") for path in tmp_path.rglob("*") if path.is_file())
    assert re.search(r"lhs_strides={2304,.*rhs_strides={2304,.*result_strides={2304,", dumped)


@pytest.mark.parametrize("method", ["linear", "lanczos3"])
def test_resampling_agrees_with_xla(method):
    images = normal(4, 300, 260, 3)
    images[1, 150, 7, 0] = np.inf if method == "linear" else 0

    def resize(x):
        return jax.image.resize(x, (4, 170, 333, 3), method)

    np.testing.assert_allclose(on("ferrule", resize, images), on("cpu", resize, images), atol=2e-4)


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize(("channels", "filters", "side"), [(3, 1, 7), (2, 1, 17), (3, 2, 3), (16, 4, 5), (4, 3, 6)])
def test_depthwise_convolutions_and_their_gradients(layout, channels, filters, side):
    shape = [{"N": 2, "H": 21, "W": 37, "C": channels}[letter] for letter in layout]
    x, kernel = (rng.integers(-2, 3, s).astype(np.float32) for s in [shape, (side, side, 1, channels * filters)])

    def both_ways(x, kernel):
        numbers = (layout, "HWIO", layout)
        y, back = jax.vjp(
            lambda *xs: lax.conv_general_dilated(*xs, (1, 1), "SAME", None, None, numbers, channels), x, kernel
        )
        return y, *back(jnp.sign(y))

    for result, want in zip(on("ferrule", both_ways, x, kernel), on("cpu", both_ways, x, kernel), strict=True):
        assert np.array_equal(result, want)
