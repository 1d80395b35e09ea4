"""A loop's trip costs what it touches: random loops on a table move the same bytes, whatever the table's size."""

import functools
import random

import ferrule
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ferrule import _core
from ferrule._profile import recording
from jax import lax

jax.config.update("jax_platforms", "cpu")

ROW = 6
MEMBERS = 3


def is_positive(h):
    return h[0].real > 0


# Each takes a table, a row and an index, and gives the next table and row.
def set_row(t, h, i):
    return t.at[i].set(h), h


def add_rows(t, h, i):
    return t.at[jnp.stack([i, i // 2, i])].add(h), h


def read_old(t, h, i):
    return t.at[i].set(h), t[i // 3] - h


def read_old_of_flat(t, h, i):
    return t.at[i].set(h), lax.dynamic_slice((-t).reshape(-1), (i,), (ROW,))


def read_old_in_branch(t, h, i):
    return t.at[i].set(h), lax.cond(is_positive(h), lambda: t[i // 2], lambda: -h)


def swap(t, h, i):
    return t.at[i].set(t[i // 2]).at[i // 2].set(t[i]), h


def shift_window(t, h, i):
    return lax.dynamic_update_slice_in_dim(t, lax.dynamic_slice_in_dim(t, i, 4), i + 1, 0).at[i].set(t[i + 4]), h


def guarded(t, h, i):
    return jnp.where(is_positive(h), t.at[i].add(h).at[i // 2].add(h), t), -h


def guarded_scatter(t, h, i):
    return jnp.where(h.real > 0, t, t.at[jnp.stack([i, i // 2])].add(h)), -h


def either(t, h, i):
    return jnp.where(is_positive(h), t.at[i].set(h), t.at[i // 2].add(h)), -h


def in_branch(t, h, i):
    return lax.cond(is_positive(h), lambda: t.at[i].set(h), lambda: t), -h


def in_inner_loop(t, h, i):
    return lax.fori_loop(0, i % 3, lambda k, t: t.at[i + k].add(h), t), t[i + 1]


def add_one_row(t, h, i):
    return t + jnp.zeros_like(t).at[i].add(h).at[i // 2].add(h), h


def descend(t, h, i):
    def look_ups(t):
        return t[i] + lax.dynamic_index_in_dim(t, i // 2, keepdims=False) + t[jnp.stack([i, i + 1])][1] + t[2]

    return t - jax.vjp(look_ups, t)[1](h)[0], h


def descend_in_branch(t, h, i):
    return t + jax.vjp(lambda t: lax.cond(is_positive(h), lambda: t[i], lambda: h), t)[1](h)[0], -h


STEPS = [set_row, add_rows, read_old, read_old_of_flat, read_old_in_branch, swap, shift_window, guarded]
STEPS += [guarded_scatter, either, in_branch, in_inner_loop, add_one_row, descend]
# Under vmap a loop selects between its members' old and new state, and each update is a scatter.
BATCHED_STEPS = [set_row, add_rows, read_old, swap, guarded]


def loop(steps, t, h, indices, trips):
    def trip(state):
        k, t, h = state
        for step in steps:
            t, h = step(t, h, indices[k])
        return k + 1, t, jnp.sign(h.real).astype(h.dtype)  # Small whole numbers add exactly in any order.

    return lax.while_loop(lambda state: state[0] < trips, trip, (0, t, h))[1:]


def bytes_per_trip(steps, dtype, rows, batch):
    rng = np.random.default_rng(0)
    function = functools.partial(loop, steps)
    function = jax.jit(jax.vmap(function) if batch else function)
    t, h = (rng.integers(-3, 4, (*batch, *shape, 2)) @ [1, 1j] for shape in [(20, ROW), (ROW,)])
    t = np.tile(t, (rows // 20, 1))
    t, h = ((x if dtype == np.complex64 else x.real).astype(dtype) for x in (t, h))
    indices = rng.integers(0, 10, (*batch, 8), dtype=np.int32)
    moved = []
    for trips in (3, 7):
        counts = np.int32(trips - np.arange(MEMBERS) if batch else trips)
        _core.set_profiling(True)
        executable = ferrule.compile(function.lower(t, h, indices, counts).as_text())
        _core.set_profiling(False)
        for ours, xlas in zip(executable(t, h, indices, counts), function(t, h, indices, counts), strict=True):
            np.testing.assert_array_equal(np.asarray(ours), xlas)
        record = recording.recordings()[-1]
        moved.append(sum(k.bytes * (k.calls if k.is_inlined else record.steps[k.step].calls) for k in record.kernels))
    return (moved[1] - moved[0]) / 4


def check(steps, dtype, batch=()):
    small, large = (bytes_per_trip(steps, dtype, rows, batch) for rows in (2000, 8000))
    assert 0 < large == small < 2000 * ROW, [step.__name__ for step in steps]


@pytest.mark.parametrize("step", [*STEPS, descend_in_branch])
def test_one_step(step):
    check([step], np.float32)


@pytest.mark.parametrize("seed", range(12))
def test_random_steps(seed):
    dice = random.Random(seed)
    check(dice.choices(STEPS, k=dice.randint(2, 3)), [np.float32, np.complex64, jnp.bfloat16, np.float16][seed % 4])


@pytest.mark.parametrize("seed", range(4))
def test_random_steps_under_vmap(seed):
    check(random.Random(seed).choices(BATCHED_STEPS, k=1 + seed // 2), np.float32, batch=(MEMBERS,))


def test_adding_only_zeros_in_a_loop_still_makes_zeros_positive():
    x = np.full(500, -0.0, np.float32)
    text = jax.jit(lambda x, n: lax.fori_loop(0, n, lambda _, x: x + 0.0, x)).lower(x, 2).as_text()
    assert not np.signbit(np.asarray(ferrule.compile(text)(x, np.int32(2)))).any()


def test_a_donated_complex_array_takes_no_scratch():
    table = jax.ShapeDtypeStruct((512, 100), np.complex64)
    for update in [
        lambda t, n: t.at[n].set(1j),
        lambda t, n: t * jnp.exp(1j * n),
        lambda t, n: lax.fori_loop(1, n, lambda i, t: t.at[i].multiply(t[i - 1]), t),
    ]:
        _core.set_profiling(True)
        ferrule.compile(jax.jit(update, donate_argnums=0).lower(table, 3).as_text())
        _core.set_profiling(False)
        assert recording.recordings()[-1].temporary_bytes < 4096
