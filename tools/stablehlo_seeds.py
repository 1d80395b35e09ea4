"""Usage: stablehlo_seeds.py FOLDER  Writes short StableHLO programs for tools/fuzz to start from."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

# Each takes an f32[4,6] and an s32[4].
FUNCTIONS: list[Callable[[Any, Any], Any]] = [
    lambda x, i: jnp.where(x > 0, jnp.tanh(x), x * 2.5),
    lambda x, i: (x.sum(1), i.max()),
    lambda x, i: x.argmax(0),
    lambda x, i: jnp.einsum("ab,ac->abc", x, x),
    lambda x, i: x @ x.T,
    lambda x, i: x[1:4:2, ::-1].reshape(3, 4),
    lambda x, i: lax.pad(x, 1.0, [(1, -1, 2), (0, 3, 0)]),
    lambda x, i: jnp.concatenate([x, x + np.arange(6, dtype=np.float32)]),
    lambda x, i: x.at[i].get(mode="promise_in_bounds"),
    lambda x, i: x.at[i].add(x),
    lambda x, i: jax.vmap(lambda row, j: lax.dynamic_slice(row, [j], [2]))(x, i),
    lambda x, i: lax.dynamic_update_slice(x, x[:2, :3], (i[0], i[1])),
    lambda x, i: lax.conv_general_dilated(x[None], x.reshape(4, 2, 3), [2], [(1, 2)], [2], feature_group_count=2),
    lambda x, i: lax.reduce_window(x, 0.0, lax.add, (2, 3), (1, 2), "SAME", window_dilation=(2, 1)),
    lambda x, i: jax.grad(lambda y: lax.reduce_window(y, -np.inf, lax.max, (2, 2), (2, 2), "VALID").sum())(x),
    lambda x, i: lax.cumsum(x, 1),
    lambda x, i: lax.sort((i, i * 2)),
    lambda x, i: lax.top_k(x, 2),
    lambda x, i: lax.approx_max_k(x, 2),
    lambda x, i: jnp.fft.irfft(jnp.fft.rfft(x)),
    lambda x, i: lax.fori_loop(0, 3, lambda k, y: y * x + k, x),
    lambda x, i: lax.scan(lambda total, row: (total + row, total), x[0], x),
    lambda x, i: lax.switch(i[0], [jnp.sin, jnp.negative, lambda y: y + x], x),
    lambda x, i: lax.bitcast_convert_type(i, jnp.uint8) >> 1,
    lambda x, i: lax.reduce_precision(x, 5, 7).astype(jnp.bfloat16),
    lambda x, i: lax.rng_bit_generator(i.astype(jnp.uint32), (3, 2)),
    lambda x, i: lax.rng_uniform(0.0, 1.0, (3,)),
    lambda x, i: lax.complex(x, x).conj().imag,
    lambda x, i: (lax.erf(x), lax.nextafter(x, -x)),
    lambda x, i: lax.optimization_barrier((x, lax.iota(jnp.int8, 5))),
    lambda x, i: jnp.linalg.cholesky(x[:, :4]),
    lambda x, i: lax.linalg.triangular_solve(x[:, :4], x, left_side=True),
]


def main(folder: Path) -> None:
    for number, function in enumerate(FUNCTIONS):
        jitted = jax.jit(function, donate_argnums=(0,) if number == 0 else ())
        module = jitted.lower(np.ones((4, 6), np.float32), np.ones(4, np.int32)).compiler_ir()
        assert module is not None
        for is_generic in (False, True):
            text = module.operation.get_asm(print_generic_op_form=is_generic, enable_debug_info=number == 1)
            (folder / f"jax-{number}-{is_generic}").write_text(text)
    tests = (Path(__file__).parent.parent / "xla" / "text" / "stablehlo_reader_test.cc").read_text()
    for number, text in enumerate(re.findall(r'R"(\w*)\((.*?)\)\1"', tests, re.DOTALL)):
        (folder / f"test-{number}").write_text(text[1])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
