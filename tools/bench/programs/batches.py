"""Loops over a batch of independent members, at several sizes each, for `compare.py --workloads`."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, random

WORKLOADS = {}
rng = np.random.default_rng()


def sizes(*cases):
    def register(make):
        for case in cases:
            WORKLOADS[f"{make.__name__}/{'x'.join(map(str, case))}"] = partial(make, *case)

    return register


def normal(*shape, scale=1.0):
    return rng.standard_normal(shape, np.float32) * np.float32(scale)


def seed():
    return rng.integers(0, 1 << 32, 2, dtype=np.uint32)


@sizes((2, 64), (8, 32), (32, 256), (256, 64))
def gru(batch, width):
    def run(xs, w, u):
        def step(h, x):
            (r, z, n), (hr, hz, hn) = jnp.split(x @ w, 3, -1), jnp.split(h @ u, 3, -1)
            z = jax.nn.sigmoid(z + hz)
            h = (1 - z) * jnp.tanh(n + jax.nn.sigmoid(r + hr) * hn) + z * h
            return h, h

        return lax.scan(step, jnp.zeros((batch, width)), xs)[1]

    return run, (normal(100, batch, width), *normal(2, width, 3 * width, scale=0.05))


@sizes((4, 50), (16, 8), (100, 10))
def leapfrog(chains, features):
    def run(starts, x, y):
        force = jax.grad(lambda w: -jnp.logaddexp(0, -y * (x @ w)).sum() - 0.5 * w @ w)

        def step(carry, _):
            q, p = carry
            p = p + 0.01 * force(q)
            return (q + 0.01 * p, p), q

        return jax.vmap(lambda q: lax.scan(step, (q, jnp.zeros_like(q)), length=100)[1])(starts)

    return run, (normal(chains, features, scale=0.1), normal(500, features), np.sign(normal(500)))


@sizes((4, 3), (64, 12), (200, 2))
def kalman(series, states):
    def run(ys, a):
        def step(carry, y):
            mean, spread = a @ carry[0], a @ carry[1] @ a.T + 0.1 * jnp.eye(states)
            gain = jnp.linalg.solve(spread + jnp.eye(states), spread).T
            return (mean + gain @ (y - mean), spread - gain @ spread + 1e-3 * jnp.outer(y, y)), mean

        return jax.vmap(lambda ys: lax.scan(step, (jnp.zeros(states), jnp.eye(states)), ys)[1])(ys)

    return run, (normal(series, 100, states), normal(states, states, scale=0.2))


@sizes((8, 40), (1000, 5), (20, 2000))
def lorenz96(members, sites):
    def slope(x):
        return (jnp.roll(x, -1, 1) - jnp.roll(x, 2, 1)) * jnp.roll(x, 1, 1) - x + 8

    def step(x, _, dt=0.002):
        a = slope(x)
        b = slope(x + dt / 2 * a)
        c = slope(x + dt / 2 * b)
        return x + dt / 6 * (a + 2 * b + 2 * c + slope(x + dt * c)), None

    return lambda x: lax.scan(step, x, length=200)[0], (normal(members, sites),)


@sizes((2, 50), (16, 30), (100, 5))
def hidden_markov(series, states):
    def run(emissions, transitions):
        def step(alpha, emission):
            alpha = jax.nn.logsumexp(alpha[:, None] + transitions, 0) + emission
            return alpha, alpha.max()

        return jax.vmap(lambda e: lax.scan(step, e[0], e))(emissions)

    return run, (normal(series, 100, states), normal(states, states))


@sizes((8, 64), (100, 64), (1000, 16))
def policy(worlds, width):
    def run(state, first, second, last, key):
        def step(x, key):
            action = jnp.tanh(jnp.tanh(x @ first) @ second) @ last + 0.1 * random.normal(key, (worlds, 4))
            x = 0.9 * x + 0.1 * jnp.concatenate([jnp.sin(x[:, 4:]), action], 1)
            return x, (x * x).sum(1)

        return lax.scan(step, state, random.split(random.wrap_key_data(key), 100))

    layers = [normal(*shape, scale=0.1) for shape in [(8, width), (width, width), (width, 4)]]
    return run, (normal(worlds, 8), *layers, seed())


@sizes((4, 100), (50, 12))
def conjugate_gradients(systems, unknowns):
    def solve(a, b):
        return jax.scipy.sparse.linalg.cg(lambda x: a.T @ (a @ x) + x, b, maxiter=40)[0]

    return jax.vmap(solve), (normal(systems, unknowns, unknowns, scale=0.2), normal(systems, unknowns))


@sizes((2, 512), (32, 64), (100, 256))
def spectral(members, points):
    def run(u):
        k = 5 * jnp.fft.rfftfreq(points)

        def step(v, _):
            return jnp.exp(0.01 * (k**2 - k**4)) * (v - 0.005j * k * jnp.fft.rfft(jnp.fft.irfft(v) ** 2)), None

        return jnp.fft.irfft(lax.scan(step, jnp.fft.rfft(u), length=100)[0])

    return run, (normal(members, points),)


@sizes((5, 64), (32, 8))
def ensemble_training(members, width):
    def run(all_weights, x, y):
        gradient = jax.grad(lambda w: jnp.mean((jnp.tanh(x @ w[0]) @ w[1] - y) ** 2))

        def step(w, _):
            return jax.tree.map(lambda a, g: a - 0.01 * g, w, gradient(w)), None

        return jax.vmap(lambda w: lax.scan(step, w, length=30)[0])(all_weights)

    return run, ((normal(members, 10, width), normal(members, width, 1)), normal(128, 10), normal(128, 1))
