"""Small LAPACK calls and CSR products, as JAX lowers them.

ferrule has no handlers in this process, so it must answer them itself.
"""

import itertools
import re

import ferrule
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ferrule import _core
from jax import lax
from jax.experimental import sparse

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")

TYPES = {np.float32: "s", np.float64: "d", np.complex64: "c", np.complex128: "z"}


def normal(shape, dtype):
    real, imaginary = np.random.default_rng(shape).normal(size=(2, *shape))
    return np.asarray(real + 1j * imaginary if np.issubdtype(dtype, np.complexfloating) else real, dtype)


def dominant(shape, dtype):
    """Either triangle makes a positive definite matrix, and not the same one."""
    eye = np.eye(shape[-1], dtype=dtype)
    return normal(shape, dtype) * (1 - eye) / shape[-1] + 3 * eye


def call(routine, a, *integer_shapes, by_columns=True, **flags):
    """The custom call alone, without what JAX does to its results."""
    rows_last = (*range(a.ndim - 2), a.ndim - 1, a.ndim - 2)
    layout = rows_last if by_columns else None
    results = [jax.ShapeDtypeStruct(a.shape, a.dtype), *(jax.ShapeDtypeStruct(s, np.int32) for s in integer_shapes)]
    return jax.ffi.ffi_call(
        f"lapack_{TYPES[a.dtype.type]}{routine}_ffi",
        results,
        input_layouts=[layout],
        output_layouts=[layout] + [None] * len(integer_shapes),
        input_output_aliases={0: 0},
    )(a, **{name: np.uint8(ord(flag)) for name, flag in flags.items()})


def potrf(a, uplo="L", **options):
    return call("potrf", a, a.shape[:-2], uplo=uplo, **options)


def getrf(a):
    return call("getrf", a, (*a.shape[:-2], min(a.shape[-2:])), a.shape[:-2])


@pytest.fixture(autouse=True, scope="module")
def start_lapack():
    jnp.linalg.cholesky(np.eye(2))


def after(name, text):
    return _core.Backend("cpu", "", False).run_passes(_core.parse(text.encode()), [name])


def both_ways(text):
    """For the CPU's kernels, and as the loops that a GPU and an exported program have."""
    return [text, after("expand-small-lapack-calls", text)]


def check(function, *arguments, is_small=True):
    jitted = jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})
    text = jitted.lower(*arguments).as_text()
    assert "custom_call" in text
    for program in both_ways(text) if is_small else [text]:
        results = jax.tree.leaves(ferrule.compile(program)(*jax.tree.leaves(arguments)))
        for result, want in zip(results, map(np.asarray, jax.tree.leaves(jitted(*arguments))), strict=True):
            tolerance = 200 * np.finfo(want.dtype).eps if np.issubdtype(want.dtype, np.inexact) else 0
            np.testing.assert_allclose(np.asarray(result), want, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize("dtype", TYPES)
def test_cholesky_reads_and_writes_one_triangle(dtype):
    matrices = [dominant(shape, dtype) for shape in [(1, 1), (7, 7), (2, 9, 3, 3)]]
    check(lambda *all: [potrf(a, uplo) for a in all for uplo in "LU"], *matrices)


def test_cholesky_names_the_first_pivot_that_is_not_positive():
    a = np.stack([np.diag(d) for d in [(1.0, 2, 3), (-1, 1, -1), (1, 0, 1), (1, 1, 0), (1, 1, -4)]])
    check(lambda a: (potrf(a)[1], jnp.linalg.cholesky(a)), a)


@pytest.mark.parametrize("dtype", TYPES)
def test_lu_has_the_same_factors_and_pivots(dtype):
    check(lambda *all: [getrf(a) for a in all], *(normal(s, dtype) for s in [(1, 1), (8, 8), (6, 3), (11, 2, 3, 5)]))


def test_lu_breaks_ties_and_passes_over_zero_pivots():
    rows = [[[1, 2, 0], [-2, 0, 1], [2, 4, 1]], [[0, 1, 2], [0, 2, 2], [0, 4, 8]], [[1, 2, 4], [2, 4, 8], [4, 8, 1]]]
    a = np.array([*rows, np.zeros((3, 3))])
    check(lambda a: [getrf(a), *map(getrf, a)], a)


def test_nan_reaches_the_determinant_and_leaves_the_pivots_in_range():
    a = normal((9, 3, 3), np.float32)
    a.reshape(9, 9)[range(9), range(9)] = np.nan
    for program in both_ways(jax.jit(getrf).lower(a).as_text()):
        factors, pivots, _ = ferrule.compile(program)(a)
        assert np.isnan(np.asarray(factors).diagonal(axis1=1, axis2=2).prod(axis=1)).all()
        assert set(np.asarray(pivots).flat) <= {1, 2, 3}


@pytest.mark.parametrize(("dtype", "batch"), [(np.float32, ()), (np.complex128, (3,))])
@pytest.mark.parametrize("left", [False, True])
def test_every_kind_of_triangular_solve(dtype, batch, left):
    def solves(a, b):
        return [
            lax.linalg.triangular_solve(
                a, b, left_side=left, lower=lower, transpose_a=mode > 0, conjugate_a=mode > 1, unit_diagonal=unit
            )
            for lower, mode, unit in itertools.product([False, True], range(3), [False, True])
        ]

    check(solves, dominant((*batch, 4, 4), dtype), normal((*batch, *((4, 2) if left else (2, 4))), dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("batch", "n", "m"), [((), 33, 1), ((), 131, 71), ((3,), 200, 9), ((), 700, 300)])
def test_large_triangles(dtype, batch, n, m):
    def everything(a, b):
        solves = [
            lax.linalg.triangular_solve(
                a, b if left else b.mT, left_side=left, lower=lower, transpose_a=flip, unit_diagonal=unit
            )
            for left, lower, flip, unit in itertools.product([False, True], repeat=4)
        ]
        return solves, potrf(a, "L"), potrf(a, "U")

    check(everything, dominant((*batch, n, n), dtype), normal((*batch, n, m), dtype), is_small=False)


@pytest.mark.parametrize("place", [0, 17, 149, 299])
@pytest.mark.parametrize("pivot", [-1, 0])
def test_a_large_cholesky_names_the_first_pivot_that_is_not_positive(place, pivot):
    a = np.eye(300)
    a[place, place] = pivot
    check(lambda a: (potrf(a)[1], jnp.linalg.cholesky(a)), a, is_small=False)


def test_a_large_solve_reads_only_its_triangle():
    a = np.where(np.tri(90, k=-1), dominant((90, 90), np.float64), np.nan)
    solve = lambda a, b: lax.linalg.triangular_solve(a, b, left_side=True, lower=True, unit_diagonal=True)  # noqa: E731
    check(solve, a, normal((90, 40), np.float64), is_small=False)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(2, 3), (40, 1), (3, 5, 17, 2)])
@pytest.mark.parametrize("heavy", [0, 1], ids=["pivots", "dominant"])
def test_tridiagonal_solves_leave_a_small_residual(dtype, shape, heavy):
    bands = normal((3, *shape[:-1]), dtype)
    bands[heavy] += 3
    bands[0, ..., 0] = bands[2, ..., -1] = 0
    if heavy == 0 and shape[-2] > 2:
        bands[1, ..., 0] = 0  # Without an exchange of rows, this would be the first pivot.
    b = normal(shape, dtype)
    text = jax.jit(lax.linalg.tridiagonal_solve).lower(*bands, b).as_text()
    assert "gtsv" in text
    x = np.asarray(ferrule.compile(text)(*bands, b), np.float64)
    terms = np.array([band[..., None] * np.roll(x, 1 - i, axis=-2) for i, band in enumerate(bands)])
    scale = np.abs(terms).max(axis=(0, -2), keepdims=True)[0]
    assert np.all(np.abs(terms.sum(axis=0) - b) <= 20 * np.finfo(dtype).eps * scale)


def test_solves_in_a_loop_and_their_gradient():
    def loss(a, xs):
        def step(a, x):
            y = jnp.linalg.solve(a, x)
            return a + 0.1 * jnp.outer(y, y), jnp.linalg.cholesky(a).sum()

        return lax.scan(step, a, xs)[1].sum()

    check(jax.value_and_grad(loss), dominant((4, 4), np.float64), normal((5, 4), np.float64))


@pytest.mark.parametrize("dtype", TYPES)
def test_qr_has_the_same_reflectors_and_signs(dtype):
    def factors(*all):
        return [jnp.linalg.qr(a, mode) for a in all for mode in ("raw", "reduced", "complete")]

    awkward = np.array([np.zeros((3, 3)), -np.eye(3), np.triu(normal((3, 3), dtype)), np.eye(3)[::-1]], dtype)
    check(factors, awkward, *(normal(s, dtype) for s in [(1, 1), (2, 5, 7, 3), (3, 6), (3, 17, 17)]))


@pytest.mark.parametrize("dtype", TYPES)
def test_eigh_has_the_same_values_and_spaces(dtype):
    def roots(a):
        pairs = [jnp.linalg.eigh(a, uplo, symmetrize_input=False) for uplo in "LU"]
        return jnp.linalg.eigvalsh(a), [(w, v * jnp.sqrt(w)[..., None, :] @ v.mT.conj()) for w, v in pairs]

    check(lambda *all: [roots(a) for a in all], dominant((2, 5, 3, 3), dtype), dominant((32, 32), dtype))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(11, 3, 3), (9, 4), (2, 3, 8)])
def test_svd_has_the_same_values_and_spaces(dtype, shape):
    def invariants(a):
        u, s, vh = jnp.linalg.svd(a, full_matrices=False)
        full = lax.linalg.svd(a, algorithm=lax.linalg.SvdAlgorithm.QR)
        count = s.shape[-1]
        rests = [q[..., count:] @ q[..., count:].mT.conj() for q in (full[0], full[2].mT)]
        return s, u * s[..., None, :] @ vh, rests, jnp.linalg.svdvals(a)

    check(invariants, normal(shape, dtype))


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="XLA's Cholesky factor then spread a NaN less far")
def test_a_nan_spoils_only_its_own_matrix():
    a = dominant((3, 4, 4), np.float32)
    a[1, 2, 0] = np.nan
    check(lambda a: (jnp.linalg.eigvalsh(a), jnp.linalg.svdvals(a), jnp.linalg.cholesky(a)), a)


def test_vectors_that_are_not_used_are_not_computed():
    text = jax.jit(jnp.linalg.eigvalsh).lower(np.ones((5, 3, 3))).as_text()
    optimised = _core.Backend("cpu", "", False).optimize(_core.parse(text.encode()))
    assert "(f64[5,3], s32[5]) matrix-routine" in str(optimised)


@pytest.mark.parametrize(
    ("shape", "is_inline"), [((8, 8), True), ((20, 20), False), ((9, 3, 3), True), ((9, 8, 8), False)]
)
def test_only_the_smallest_calls_in_a_loop_are_left_for_inline_code(shape, is_inline):
    text = (
        jax.jit(lambda a: lax.fori_loop(0, 5, lambda _, a: jnp.linalg.cholesky(a), a)).lower(np.ones(shape)).as_text()
    )
    assert ("matrix-routine" not in str(after("use-kernels-for-calls", text))) == is_inline


def test_a_saved_program_keeps_its_kernels(tmp_path):
    ferrule.compile(jax.jit(jnp.linalg.eigvalsh).lower(np.eye(2)).as_text()).save(tmp_path / "saved")
    np.testing.assert_array_equal(ferrule.load(tmp_path / "saved")(np.diag([9.0, 4])), [4, 9])


@pytest.mark.parametrize("dtype", [*TYPES, np.int32, np.int64])
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_csr_products(dtype, index):
    matrix = sparse.BCSR.fromdense(
        normal((9, 7), dtype) * (np.arange(63).reshape(9, 7) % 4 > 0), nse=50, index_dtype=index
    )
    check(lambda m, *all: [m @ x for x in all], matrix, *(normal(s, dtype) for s in [(7,), (7, 2), (7, 11)]))


def test_a_program_cannot_call_a_kernel_itself():
    program = after("use-kernels-for-calls", jax.jit(potrf).lower(np.eye(2)).as_text())
    with pytest.raises(ferrule.Error, match="of the compiler's own"):
        ferrule.compile(program)


def test_a_saved_program_needs_only_the_targets_that_it_still_calls(tmp_path):
    def negated_factor(a):
        return jax.ffi.ffi_call("negate", jax.ShapeDtypeStruct(a.shape, a.dtype))(potrf(a)[0])

    ferrule.register_custom_call("negate", np.negative)
    ferrule.compile(jax.jit(negated_factor).lower(np.eye(2)).as_text()).save(tmp_path / "saved")
    np.testing.assert_array_equal(ferrule.load(tmp_path / "saved")(np.diag([4.0, 9])), np.diag([-2, -3]))


@pytest.mark.parametrize(("size", "options"), [(3, {"by_columns": False}), (3, {"uplo": "X"})])
def test_unusual_calls_are_left_to_their_handlers(size, options):
    text = jax.jit(lambda a: potrf(a, **options)).lower(np.eye(size)).as_text()
    with pytest.raises(ferrule.Error, match=r"lapack_dpotrf_ffi.*not registered"):
        ferrule.compile(text)


def test_a_factor_of_a_large_product_keeps_the_shapes_of_its_results(tmp_path):
    def traces(a):
        factor, info = potrf(a @ a.mT)
        return jnp.trace(factor, axis1=1, axis2=2), info

    a = normal((4000, 16, 24), np.float64)
    executable = ferrule.compile(jax.jit(traces).lower(a).as_text(), dump_to=tmp_path)
    dumps = "".join(path.read_text() for path in tmp_path.rglob("*.hlo"))
    assert set(re.findall(r"(s32\S*)\) matrix-routine", dumps)) == {"s32[4000]"}
    got, info = executable(a)
    np.testing.assert_allclose(got, np.trace(np.linalg.cholesky(a @ a.mT), axis1=1, axis2=2), rtol=1e-9)
    np.testing.assert_array_equal(info, np.zeros(4000))


def test_a_loop_of_factors_is_cut_into_blocks_of_its_batch(tmp_path):
    def iterate(a):
        return lax.fori_loop(0, 20, lambda _, x: jnp.linalg.cholesky(x @ x.mT + jnp.eye(8)), a)

    a = normal((64, 8, 8), np.float64)
    executable = ferrule.compile(jax.jit(iterate).lower(a).as_text(), dump_to=tmp_path)
    assert "parallel-loop" in next(tmp_path.rglob("*plan.txt")).read_text()
    np.testing.assert_allclose(executable(a), iterate(a), rtol=1e-9, atol=1e-9)
