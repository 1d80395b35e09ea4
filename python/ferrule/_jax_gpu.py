"""A GPU's platform is named "cpu" too, so JAX would lower for it as for a CPU. This mends the cases that matter."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax._src.interpreters import mlir as mlir_internals
from jax.interpreters import mlir

# Their rules for a CPU refuse TF32 and f8 algorithms, or take one element at a time.
_BETTER_IN_GENERAL = {"dot_general", "dot_general_ext", "ragged_dot_general", "random_gamma", "random_gamma_grad"}
# Each reflector passes over the whole matrix. Beyond this, the host's blocked algorithm repays two copies.
_MAX_QR_ELEMENTS = 1 << 20


def _reflect(matrix: jax.Array, vector: jax.Array, tau: jax.Array) -> jax.Array:
    # Not a product, whose precision would be the user's default.
    return matrix - tau * vector[:, None] * (vector.conj()[:, None] * matrix).sum(0)


def _reflector(column: jax.Array, j: jax.Array) -> jax.Array:
    rows = jnp.arange(len(column))
    return jnp.where(rows > j, column, rows == j)


def _geqrf(a: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Householder's QR of one matrix, in LAPACK's form and with its signs."""
    rows, columns = jnp.arange(a.shape[0]), jnp.arange(a.shape[1])

    def step(j: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        a, taus = state
        column = a[:, j]
        head, sizes = column[j], jnp.where(rows >= j, abs(column), 0)
        largest = sizes.max()
        beta = -jnp.copysign(largest * jnp.sqrt(jnp.square(sizes / largest).sum()), head.real)
        is_done = (jnp.where(rows > j, column, head.imag) == 0).all()
        tau = jnp.where(is_done, 0, (beta - head) / beta)
        vector = _reflector(jnp.where(is_done, 0, column / (head - beta)), j)
        column = jnp.where(rows > j, vector, jnp.where((rows == j) & ~is_done, beta, column))
        a = jnp.where((columns > j) & (rows >= j)[:, None] & ~is_done, _reflect(a, vector, tau.conj()), a)
        return a.at[:, j].set(column), taus.at[j].set(tau)

    result: tuple[jax.Array, jax.Array] = lax.fori_loop(0, min(a.shape), step, (a, jnp.zeros(min(a.shape), a.dtype)))
    return result


def _householder_product(a: jax.Array, taus: jax.Array) -> jax.Array:
    def step(q: jax.Array, j: jax.Array) -> tuple[jax.Array, None]:
        return _reflect(q, _reflector(a[:, j], j), taus[j]), None

    return lax.scan(step, jnp.eye(a.shape[0], a.shape[1], dtype=a.dtype), jnp.arange(len(taus)), reverse=True)[0]


def _batched(function: Callable[..., Any], multiple_results: bool) -> Any:
    def apply(a: jax.Array, *rest: jax.Array) -> Any:
        whole = function
        for _ in a.shape[2:]:
            whole = jax.vmap(whole)
        with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
            return whole(a, *rest)

    return mlir.lower_fun(apply, multiple_results=multiple_results)


def _suits_qr(context: Any) -> bool:
    shape = context.avals_in[0].shape
    is_wide = context.avals_in[0].dtype.name in ("float32", "float64", "complex64", "complex128")
    return is_wide and all(x.size > 0 for x in context.avals_in) and shape[-2] * shape[-1] <= _MAX_QR_ELEMENTS


def _override(primitive: Any, usual: Any, rule: Any, applies: Callable[[Any], bool] = lambda _: True) -> None:
    def lower(context: Any, *arguments: Any, **parameters: Any) -> Any:
        backend = context.module_context.backend
        is_gpu = backend is not None and backend.devices()[0].device_kind.startswith("ferrule_cuda")
        return (rule if is_gpu and applies(context) else usual)(context, *arguments, **parameters)

    mlir.register_lowering(primitive, lower, platform="cpu")


def override_lowerings() -> None:
    own = {"geqrf": _batched(_geqrf, True), "householder_product": _batched(_householder_product, False)}
    for primitive, entry in list(mlir_internals._platform_specific_lowerings["cpu"].items()):
        if primitive.name in _BETTER_IN_GENERAL:
            _override(primitive, entry.rule, mlir_internals._lowerings[primitive].rule)
        elif primitive.name in own:
            _override(primitive, entry.rule, own[primitive.name], _suits_qr)
