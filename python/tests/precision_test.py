"""Long sums, barriers, and what a program asks of its precision, against exact arithmetic on every platform."""

import ferrule
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")

RANDOM = np.random.default_rng(0)
EXACT = np.longdouble


@pytest.fixture(params=["cpu", "interpreter", "cuda_sim"])
def platform(request):
    return request.param


def run(platform, function, *arguments, dialect="stablehlo"):
    # JAX refuses some algorithms when it lowers for a CPU.
    text = jax.jit(function).trace(*arguments).lower(lowering_platforms=("tpu",)).as_text(dialect)
    return jax.tree.map(np.asarray, ferrule.compile(text, platform)(*arguments))


def ulps(got, want):
    return np.max(np.abs(got.astype(EXACT) - want) / np.spacing(np.abs(want).astype(got.dtype)).astype(EXACT))


def window_sum(x, sizes, strides, padding="VALID", dilations=None):
    return lax.reduce_window(x, np.zeros((), x.dtype), lax.add, sizes, strides, padding, window_dilation=dilations)


def sum_with(reducer, *arrays):
    zeros = [np.zeros((), x.dtype) for x in arrays]
    return lax.reduce(arrays, tuple(zeros), reducer, (0,))


def running_sums(x):
    zero, n = np.zeros((), x.dtype), len(x)
    reducer = lambda p, q: (p[0] + q[0], jnp.maximum(p[1], q[1]))  # noqa: E731
    return lax.reduce_window((x, x), (zero, zero), reducer, (n,), (1,), [(n - 1, 0)])[0][-1]


# Each adds up this many equal terms, whose rounding errors all lean one way.
SUMS = {
    "transposed": ((16384, 32), 16384, lambda x: x.T.sum(1)),
    "short runs": ((1024, 8, 16), 16384, lambda x: x.sum((0, 2))),
    "medium rows": ((4, 16384), 16384, lambda x: x.sum(1)),
    "scan along rows": ((2, 1 << 17), 1 << 17, lambda x: lax.cumsum(x, 1)[:, -1]),
    "scan across rows": ((1 << 15, 11), 1 << 15, lambda x: lax.cumsum(x, 0)[-1]),
    "reversed scan": ((1 << 15, 3), 1 << 15, lambda x: lax.cumsum(x, 0, reverse=True)[0]),
    "variadic scan": ((1 << 15,), 1 << 15, running_sums),
    "tiles": ((300, 300, 2), 150 * 149, lambda x: window_sum(x, (150, 149, 1), (150, 149, 1))),
    "sliding window": ((20_020,), 20_001, lambda x: window_sum(x, (20_001,), (1,))),
    "dilated window": ((60_100, 2), 20_000, lambda x: window_sum(x, (20_000, 1), (7, 1), dilations=(3, 1))),
    "two sums": ((50_000, 2), 50_000, lambda x: sum_with(lambda p, q: (p[0] + q[0], p[1] + q[1]), x, x)[1]),
    "coupled sums": ((50_001,), 50_001, lambda x: sum_with(lambda p, q: (p[0] + q[0] + q[1], p[1]), x, 0 * x)[0]),
    "unusual reducer": ((50_001, 3), 50_001, lambda x: sum_with(lambda p, q: (p[0] - (0 - q[0]),), x)[0]),
}


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("name", SUMS)
def test_long_sum_does_not_drift(platform, name, dtype):
    shape, terms, function = SUMS[name]
    x = np.full(shape, 0.1, dtype)
    got = run(platform, function, x).astype(np.float64).astype(EXACT)
    tolerance = (4 if dtype == jnp.bfloat16 else 32) * float(jnp.finfo(dtype).eps)
    assert np.max(np.abs(got / (EXACT(float(x.flat[0])) * terms) - 1)) < tolerance


def test_running_sum_keeps_infinities(platform):
    x = np.ones((3000, 9), np.float32)
    x[100, 0], x[1500, 1], x[2500, 1] = np.inf, -np.inf, np.inf
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(run(platform, lambda x: lax.cumsum(x, 0), x), x.cumsum(0))
        np.testing.assert_array_equal(run(platform, lambda x: lax.cumsum(x, 1), x.T.copy()), x.T.cumsum(1))


def test_long_reduce_keeps_the_order_of_its_terms(platform):
    slopes, offsets = RANDOM.choice([-1.0, 1.0], 1001), RANDOM.integers(0, 9, 1001).astype(float)

    def compose(*maps):
        return lax.reduce(maps, (1.0, 0.0), lambda f, g: (g[0] * f[0], g[0] * f[1] + g[1]), (0,))[1]

    want = 0.0
    for slope, offset in zip(slopes, offsets, strict=True):
        want = slope * want + offset
    assert run(platform, compose, slopes, offsets) == want


def in_loop(a, b, c):
    return lax.scan(lambda _, xs: (None, lax.optimization_barrier(xs[0] * xs[1]) - xs[2]), None, (a, b, c))[1]


def in_sum(a, b, c):
    terms = jnp.stack([-c, a], 1) * jnp.stack([jnp.ones_like(b), b], 1)
    return lax.optimization_barrier(terms).sum(1)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b, c: lax.optimization_barrier(a * b) - c,
        lambda a, b, c: jnp.subtract(*lax.optimization_barrier((a * b, c))),
        in_loop,
        in_sum,
    ],
)
@pytest.mark.parametrize("size", [5, 5000])
def test_product_behind_a_barrier_is_rounded(platform, function, size):
    a, b = RANDOM.standard_normal((2, size), np.float32)
    assert not run(platform, function, a, b, a * b).any()


@pytest.mark.parametrize("operation", [np.add, np.subtract, np.multiply, np.divide])
def test_bf16_arithmetic_rounds_to_even_and_keeps_nans(platform, operation):
    every = np.arange(1 << 16, dtype=np.uint16).view(jnp.bfloat16)
    other = RANDOM.permutation(every)
    with np.errstate(all="ignore"):
        want = operation(every.astype(np.float32), other.astype(np.float32)).astype(jnp.bfloat16)
    got = run(platform, getattr(jnp, operation.__name__), every, other)
    np.testing.assert_array_equal(got.astype(np.float32), want.astype(np.float32))


def test_a_nan_with_only_low_bits_stays_one_in_bf16(platform):
    nans = np.array([0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF, 0xFF80FFFF] * 8, np.uint32).view(np.float32)
    for function in (lambda x: x, lambda x: x + 1, lambda x: x * x):
        assert np.isnan(run(platform, lambda x, f=function: f(x).astype(jnp.bfloat16), nans)).all()


def test_barrier_in_a_map_holds(platform):
    a, b = RANDOM.standard_normal((2, 99), np.float32)
    text = """f { p = multiply(f32[] parameter(0), f32[] parameter(1))
    ROOT d = subtract(opt-barrier(p), f32[] parameter(2)) }
    ENTRY e { ROOT y = f32[99] map(f32[99] parameter(0), f32[99] parameter(1), f32[99] parameter(2)), to_apply=f }"""
    assert not np.asarray(ferrule.compile(text, platform)(a, b, a * b)).any()


def test_equal_products_cancel(platform):
    z = RANDOM.standard_normal(2000, np.float32).view(np.complex64)
    assert not run(platform, lambda z, w: z * w, z, z.conj()).imag.any()
    v = RANDOM.standard_normal((500, 3), np.float32)
    assert not run(platform, jnp.cross, v, v).any()
    s = np.float32(1 + 2**-12)
    assert not run(platform, lambda x, y, s, t: x * y - s * t, np.full(99, s), np.full(99, s), s, s).any()


def test_infinite_base_to_a_real_power(platform):
    got = run(platform, lax.pow, np.full(3, np.inf, complex), np.array([3, 0.25, -2], complex))
    np.testing.assert_array_equal(got, [np.inf, np.inf, 0])


def to_tf32(x):
    return np.asarray(lax.reduce_precision(x, 8, 10))


@pytest.mark.parametrize("dialect", ["stablehlo", "hlo"])
@pytest.mark.parametrize(
    ("algorithm", "rounded", "tolerance"),
    [
        ("BF16_BF16_F32", lambda x: x.astype(jnp.bfloat16), 1e-5),
        ("F16_F16_F32", lambda x: x.astype(np.float16), 1e-5),
        ("TF32_TF32_F32", to_tf32, 1e-5),
        ("BF16_BF16_F32_X3", lambda x: x, 2e-3),
        ("BF16_BF16_F32_X6", lambda x: x, 2e-5),
        ("BF16_BF16_F32_X9", lambda x: x, 1e-5),
        ("TF32_TF32_F32_X3", lambda x: x, 5e-5),
        ("F64_F64_F64", lambda x: x, 2e-6),
    ],
)
def test_dot_follows_its_algorithm(platform, dialect, algorithm, rounded, tolerance):
    a, b = RANDOM.standard_normal((2, 32, 32), np.float32)
    got = run(platform, lambda a, b: jnp.dot(a, b, precision=algorithm), a, b, dialect=dialect)
    np.testing.assert_allclose(got, rounded(a).astype(float) @ rounded(b).astype(float), rtol=0, atol=tolerance)


def test_product_of_parts_keeps_extremes(platform):
    a = np.float32([[np.inf], [np.finfo(np.float32).max], [np.nan]])
    got = run(platform, lambda a, b: jnp.dot(a, b, precision="BF16_BF16_F32_X6"), a, np.ones((1, 1), np.float32))
    np.testing.assert_array_equal(got, a)


@pytest.mark.parametrize("dialect", ["stablehlo", "hlo"])
@pytest.mark.parametrize("accuracy", [lax.Tolerance(ulps=1), lax.AccuracyMode.HIGHEST], ids=["one", "highest"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["exp", "tanh", "log1p", "sin"])
def test_function_meets_its_accuracy(dialect, accuracy, dtype, name):
    x = RANDOM.uniform(0, 9, 5000).astype(dtype)
    for platform in ["cpu", "interpreter"]:
        got = run(platform, lambda x: getattr(lax, name)(x, accuracy=accuracy), x, dialect=dialect)
        assert ulps(got, getattr(np, name)(x.astype(EXACT))) < 0.501


def test_accuracy_survives_saving(tmp_path):
    x = RANDOM.uniform(0, 2, 5000)
    text = "ENTRY e { ROOT y = tanh(f64[5000] parameter(0)), result_accuracy={mode=highest} }"
    ferrule.compile(text, "interpreter").save(tmp_path / "saved")
    assert ulps(np.asarray(ferrule.load(tmp_path / "saved", "cpu")(x)), np.tanh(x.astype(EXACT))) < 0.501


def test_accuracy_that_cannot_be_met_is_refused():
    x = np.ones(3, np.float32)
    for tolerance in [lax.Tolerance(rtol=1e-9), lax.Tolerance(atol=1e-3)]:
        with pytest.raises(ferrule.Error, match="result_accuracy cannot be met"):
            run("cpu", lambda x, tolerance=tolerance: lax.exp(x, accuracy=tolerance), x)
    assert run("cpu", lambda x: lax.sin(x, accuracy=lax.Tolerance(atol=1e-3)), x) == pytest.approx(np.sin(x))
    with pytest.raises(ferrule.Error, match="GPU cannot meet a result_accuracy"):
        run("cuda_sim", lambda x: lax.exp(x, accuracy=lax.Tolerance(ulps=1)), np.ones(3))


def test_uninitialized_in_the_input_is_zeros():
    ferrule.device_put(np.full(4096, 7, np.float32)).delete()
    for platform in ["cpu", "cuda_sim"]:
        assert not np.asarray(ferrule.compile("ENTRY e { ROOT x = f32[4096] uninitialized() }", platform)()).any()
