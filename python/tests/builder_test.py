import math
import operator

import ferrule
import ml_dtypes
import numpy as np
import pytest
from ferrule import builder as fb

FLOATS = np.linspace(0.1, 0.9, 12, dtype=np.float32).reshape(3, 4)
INTS = np.arange(-5, 7, dtype=np.int32).reshape(3, 4)


def to_numpy(result):
    return tuple(map(to_numpy, result)) if isinstance(result, tuple) else np.asarray(result)


def run(function, *arguments, platform="interpreter"):
    b = fb.Builder()
    computation = b.build(function(*map(b.parameter, arguments)))
    return to_numpy(ferrule.compile(computation, platform)(*arguments))


def check(function, expected, *arguments):
    np.testing.assert_allclose(run(function, *arguments), expected, rtol=1e-5, atol=1e-6)


def check_like_numpy(function, *arguments):
    np.testing.assert_allclose(run(function, *arguments), function(*arguments), rtol=1e-6, strict=True)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "pow", "lt", "le", "gt", "ge", "eq", "ne"])
def test_float_operators_take_ops_numbers_and_arrays_on_either_side(name):
    apply = getattr(operator, name)
    check_like_numpy(apply, FLOATS, FLOATS[:, 1:2])
    for other in (2, 0.1, np.float32(0.5), FLOATS[1:2]):
        check_like_numpy(lambda x, other=other: apply(x, other), FLOATS)
        check_like_numpy(lambda x, other=other: apply(other, x), FLOATS)


@pytest.mark.parametrize("name", ["and_", "or_", "xor", "lshift", "rshift"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_bit_operators(name, dtype):
    apply = getattr(operator, name)
    check_like_numpy(lambda x: apply(~x, 2), INTS.astype(dtype))
    check_like_numpy(lambda x: apply(100, abs(-x) & 3), INTS.astype(dtype))


@pytest.mark.parametrize(
    "shapes",
    [(4, 4), (4, (4, 2)), ((3, 4), 4), ((3, 4), (4, 2)), ((2, 3, 4), (4, 5)), (4, (2, 4, 3)), ((2, 3, 4), (2, 4, 5))],
)
def test_matmul(shapes):
    a, b = (np.random.default_rng(0).integers(-9, 9, shape) for shape in shapes)
    check_like_numpy(operator.matmul, a, b)
    check_like_numpy(lambda x: a @ x, b)


@pytest.mark.parametrize(
    "key",
    [
        1,
        -1,
        (),
        np.s_[..., 2],
        np.s_[None, :, None],
        np.s_[::-2, 1:],
        np.s_[2:1, ::-1],
        np.s_[1, 3:0:-2],
        np.s_[-9:9:5],
        np.s_[0:2:-1],
    ],
)
def test_indexing(key):
    check_like_numpy(lambda x: x[key], INTS)


def test_shape_methods():
    check_like_numpy(lambda x: x.T.reshape((2, 3, 2)).transpose((1, 2, 0)).astype(np.float16), INTS)
    check(lambda x: fb.broadcast(x[:1], (2, 3, 4)), np.broadcast_to(INTS[:1], (2, 3, 4)), INTS)
    check(lambda x: fb.concatenate(list(x)), INTS.ravel(), INTS)
    check(lambda x: fb.pad(x, 9, [1], [-1], [1]), [9, -5, 9, -4, 9, -3, 9], INTS[0])


def test_named_functions():
    trigonometric = "acos asin asinh atanh cos cosh sin sinh tan tanh"
    for name in f"{trigonometric} cbrt ceil exp exp2 expm1 floor log log1p log2 sign sqrt".split():
        check(getattr(fb, name), getattr(np, name)(FLOATS), FLOATS)
    for name in ["add", "atan2", "divide", "maximum", "minimum", "multiply", "power", "remainder", "subtract"]:
        check(getattr(fb, name), getattr(np, name)(FLOATS, FLOATS[::-1]), FLOATS, FLOATS[::-1])
    check(fb.erf, np.vectorize(math.erf)(FLOATS), FLOATS)
    check(lambda x: fb.imag(fb.make_complex(1, x) * 2j), np.full((3, 4), 2), FLOATS)
    check(lambda x: fb.select(x < 0, 0, fb.clamp(2, x, 4)), np.where(INTS < 0, 0, INTS.clip(2, 4)), INTS)
    check(lambda x: fb.fma(x, 2, 1), FLOATS * 2 + 1, FLOATS)
    check(lambda x: fb.divide(x, 2), np.trunc(INTS / 2), INTS)
    check(lambda x: fb.compare(x, 0, "LT", total_order=True), True, np.float32(-0.0))
    check(lambda x: fb.bitcast_convert(fb.reduce_precision(x, 8, 1), np.uint32), 0x3F800000, np.float32(1.125))


def test_lower_ranks_need_broadcast_dimensions():
    check(lambda m, v: fb.subtract(v, m, [0]), INTS[:, :1] - INTS, INTS, INTS[:, 0])
    with pytest.raises(ferrule.Error, match=r"s32\[3,4\] and s32\[4\] differ in rank"):
        run(operator.add, INTS, INTS[0])


def test_numbers_take_narrow_types():
    assert run(lambda x: x + 0.5, np.ones((), ml_dtypes.bfloat16)) == 1.5
    assert run(lambda x: x + -8, np.ones((), ml_dtypes.int4)) == -7
    assert run(lambda x: x + (2**64 - 1), np.uint64(3)) == 2


def test_a_constant_is_a_copy():
    array = np.arange(6).reshape(2, 3).T
    b = fb.Builder()
    computation = b.build(b.constant(array) + b.iota("s64[3,2]", 1))
    array[:] = 0
    for program in (computation, str(computation)):
        assert np.asarray(ferrule.compile(program)()).tolist() == [[0, 4], [1, 5], [2, 6]]
    assert repr(computation) == "Computation(main() -> s64[3,2])"


def test_run_time_indices():
    rows = np.int32([2, 0, 2])
    check(lambda x, i: fb.dynamic_slice(x, [i, 1], [1, 2]), INTS[2:, 1:3], INTS, np.int8(2))
    check(lambda x: fb.dynamic_update_slice(x, np.int32([7]), [1]), [2, 7, 2], rows)
    numbers = {"index_vector_dim": 1, "offset_dims": [1], "collapsed_slice_dims": [0], "start_index_map": [0]}
    check(lambda i: fb.gather(INTS, i, slice_sizes=[1, 4], **numbers), INTS[rows], rows)
    numbers = {"index_vector_dim": 1, "update_window_dims": [], "inserted_window_dims": [0]}
    check(
        lambda i: fb.scatter(rows * 0, i, rows + 1, fb.add, scatter_dims_to_operand_dims=[0], **numbers),
        [1, 0, 6],
        rows,
    )


def test_reductions_and_orders():
    values = np.float32([3, 1, 4, 1, 5, 2])

    def argmax(x):
        def larger(a, i, b, j):
            return fb.maximum(a, b), fb.select(a >= b, i, j)

        return fb.reduce((x, x.builder.iota("s32[6]")), (-np.inf, 0), larger, [0])

    assert run(argmax, values) == (5, 4)
    check(lambda x: fb.reduce_window(x, 0, fb.add, [6], padding=[(5, 0)]), values.cumsum(), values)
    check(lambda x: fb.select_and_scatter(x, x[:3], 0, operator.ge, fb.add, [2], [2]), [3, 0, 1, 0, 4, 0], values)
    check(lambda x: fb.sort((x, np.arange(6)), lambda a, b, i, j: a < b, stable=True)[1], [1, 3, 5, 0, 2, 4], values)
    check(lambda x: fb.top_k(x, 2), [[5, 4], [4, 2]], values)


def test_linear_algebra():
    matrix = FLOATS @ FLOATS.T + np.eye(3, dtype=np.float32)
    root = np.linalg.cholesky(matrix)
    check(lambda a: fb.triangular_solve(fb.cholesky(a), FLOATS), np.linalg.solve(root, FLOATS), matrix)
    check(lambda x: fb.dot_general(x, INTS, ([1], [1]), ([0], [0]), np.float64), (FLOATS * INTS).sum(1), FLOATS)
    check(lambda x: fb.fft(x, "RFFT", [4]), np.fft.rfft(FLOATS), FLOATS)
    kernel = np.float32([[[1, 10]]])
    expected = np.convolve(FLOATS[0], kernel[0, 0])
    check(lambda x: fb.convolution(x[None, :1], kernel, padding=[(1, 1)], reversals=[True])[0, 0], expected, FLOATS)


def test_batch_norm():
    ones = np.ones(4, np.float32)
    mean, variance = FLOATS.mean(0), FLOATS.var(0)
    normal = (FLOATS - mean) / np.sqrt(variance + 0.5) + 1
    check(lambda x: fb.batch_norm_training(x, ones, ones, 0.5, 1)[0], normal, FLOATS)
    check(lambda x: fb.batch_norm_inference(x, ones, ones, mean, variance, 0.5, 1), normal, FLOATS)
    check(lambda x: fb.batch_norm_grad(x, ones, mean, variance, x, 0.5, 1)[2], FLOATS.sum(0), FLOATS)


def test_random_numbers():
    assert set(run(lambda low: fb.rng_uniform(low, 5, [500]), np.int32(2))) == {2, 3, 4}
    assert abs(run(lambda mean: fb.rng_normal(mean, 0.01, [9]), np.float32(7)) - 7).max() < 0.5
    state, bits = run(lambda state: fb.rng_bit_generator(state, [64], np.uint32, "philox"), np.uint64([1, 2]))
    assert state.tolist() != [1, 2] and len(set(bits)) == 64


@pytest.mark.parametrize("platform", ["interpreter", "cpu"])
def test_control_flow_and_nested_tuples(platform):
    twice = fb.Builder("twice")
    doubled = twice.build(twice.parameter("s32[]") * 2)

    def program(pair, flag):
        (x,), y = pair
        chosen = fb.conditional(flag, [lambda t: t[0] - t[1], lambda t: t[1]], (x, y))
        return (fb.call(doubled, chosen), ()), fb.map_elements(doubled, fb.optimization_barrier(x)[None])

    (result, nothing), mapped = run(program, ((np.int32(7),), np.int32(2)), np.True_, platform=platform)
    assert (result, nothing, mapped.tolist()) == (10, (), [14])


def test_feeds():
    b = fb.Builder()
    (x, y), token = fb.infeed(b.token(), ("s32[]", "s32[2]"))
    fb.outfeed(x + y, fb.after_all(token))
    device = ferrule.devices("cpu")[0]
    device.infeed((np.int32(1), np.int32([2, 3])))
    assert np.asarray(ferrule.compile(b.build(b.replica_id()))()) == 0
    assert np.asarray(device.outfeed("s32[2]", timeout=30)).tolist() == [3, 4]


def test_custom_calls_keep_their_attributes():
    b = fb.Builder()
    computation = b.build(b.custom_call("absent", [b.parameter("f32[]")], "f32[2]", config="{n = 1 : i32}"))
    assert "n = 1 : i32" in str(computation)
    with pytest.raises(ferrule.Error, match="absent"):
        ferrule.compile(computation)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x + 0.5, r"0.5 cannot be combined with s32\[3,4\]"),
        (lambda x: x + 2**31, "out of range for s32"),
        (lambda x: x.astype(np.uint8) * -1, "out of range for u8"),
        (lambda x: x + np.int64(1), r"s32\[3,4\] and s64\[3,4\]"),
        (lambda x: x + "text", "a constant cannot be"),
        (lambda x: x + [[1], [2, 3]], "not a constant"),  # noqa: RUF005
        (lambda x: x / 2, "use builder.divide"),
        (lambda x: x @ FLOATS.T, "differ in type"),
        (lambda x: x @ np.int32(1), "out of range"),
        (lambda x: x[x], "use builder.dynamic_slice"),
        (lambda x: x.reshape([5]), "number of elements"),
        (lambda x: x.transpose([0.5, 1]), r"dimensions cannot be \[0.5, 1\]"),
        (lambda x: x.transpose([2**70, 1]), "dimensions cannot be"),
        (lambda x: bool(x < 0), "no value until the program runs"),
        (lambda x: x.builder.build([x, x]), "put Ops in a tuple"),
        (lambda x: x.builder.parameter("f32[2"), "line 1"),
        (lambda x: fb.compare(x, x, "<"), "direction cannot be '<'"),
        (lambda x: fb.exp(FLOATS), "at least one Op"),
        (lambda x: fb.call(lambda y: y + x, x), "belongs to another builder"),
        (lambda x: fb.reduce((x, x), 0, fb.add, [0]), "2 arrays need as many"),
        (lambda x: fb.reduce(x, 0, "add", [0]), "expected a function"),
        (lambda x: fb.while_loop(lambda s: s, lambda s: s, x), "the condition"),
    ],
)
def test_a_mistake_is_explained_and_leaves_the_builder_usable(mistake, message):
    b = fb.Builder()
    x = b.parameter(INTS)
    with pytest.raises(ferrule.Error, match=message):
        mistake(x)
    np.testing.assert_array_equal(ferrule.compile(b.build(-x), "interpreter")(INTS), -INTS)
