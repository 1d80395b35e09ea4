"""Whole programs, as users of JAX and its libraries write them. compare_apps.py runs and compares them.

Each app returns (results, tolerance). The results are NumPy arrays by name, all finite. The tolerance,
one number or one for each floating result, is a share of that result's largest magnitude; integers and
booleans must be equal. Jitted functions stand at the top level, so that a second call reuses them.
"""

import contextlib
import importlib
import io
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, NamedTuple

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
import optimistix as optx
import scipy.special
from jax import lax, random
from jax.experimental import io_callback
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO, init_to_mean
from numpyro.infer.autoguide import AutoMultivariateNormal


class PytreeTypes:
    """Stands in for a private table that flax.nnx 0.12.12 imports, and that jax 0.12.2 dropped."""

    __contains__ = staticmethod(jax.tree_util.default_registry.is_node)


vars(importlib.import_module("jax._src.tree_util")).setdefault("_registry", PytreeTypes())
nnx = importlib.import_module("flax.nnx")

Outcome = tuple[dict[str, Any], float | dict[str, float]]
App = Callable[[], Outcome]
APPS: dict[str, App] = {}


def app(float64: bool = False) -> Callable[[App], App]:
    def register(main: App) -> App:
        @wraps(main)
        def run() -> Outcome:
            with jax.enable_x64(float64):
                results, tolerance = main()
                return {name: np.array(value) for name, value in results.items()}, tolerance

        APPS[main.__name__] = run
        return run

    return register


# A stiff reaction in a row of cells, and the gradient of a misfit through an implicit solver.


def reaction(t, y, log_rates):
    slow, fast, recombination, diffusion = jnp.exp(log_rates)
    a, b, c = y
    decay, pairing = slow * a - recombination * b * c, fast * b**2
    padded = jnp.pad(y, ((0, 0), (1, 1)), mode="edge")
    return jnp.stack([-decay, decay - pairing, pairing]) + diffusion * (padded[:, 2:] - 2 * y + padded[:, :-2])


@jax.jit
@partial(jax.value_and_grad, has_aux=True)
def kinetics_misfit(log_rates, start, times, observed):
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(reaction),
        diffrax.Kvaerno3(),
        t0=0.0,
        t1=times[-1],
        dt0=1e-5,
        y0=start,
        args=log_rates,
        saveat=diffrax.SaveAt(ts=times),
        stepsize_controller=diffrax.PIDController(rtol=1e-7, atol=1e-10),
        max_steps=2048,
    )
    return jnp.mean((solution.ys[:, 2].mean(-1) - observed) ** 2), solution.ys


@app(float64=True)
def stiff_ode_gradient():
    start = np.stack([np.linspace(0.5, 1.5, 6), np.zeros(6), np.zeros(6)])
    times = np.geomspace(1e-2, 1e2, 12)
    observed = 0.5 * times / (times + 30)
    log_rates = jnp.log(jnp.array([0.04, 3e7, 1e4, 0.05]))
    for _ in range(5):
        (misfit, ys), gradient = kinetics_misfit(log_rates, start, times, observed)
        log_rates -= 5 * gradient
    return {"misfit": misfit, "gradient": gradient, "fuel": ys[:, 0], "radical": ys[:, 1], "rates": log_rates}, 1e-5


# Paths of a price with stochastic volatility, and options on it.


@jax.jit
@jax.vmap
def price_path(key):
    def drift(t, y, args):
        return jnp.array([0.03 - 0.5 * jnp.exp(2 * y[1]), 2.0 * (-1.6 - y[1])])

    def diffusion(t, y, args):
        return jnp.array([[jnp.exp(y[1]), 0.0], [-0.35, 0.36]])

    noise = diffrax.VirtualBrownianTree(0.0, 1.0, tol=2**-9, shape=(2,), key=key)
    terms = diffrax.MultiTerm(diffrax.ODETerm(drift), diffrax.ControlTerm(diffusion, noise))
    saveat = diffrax.SaveAt(ts=jnp.linspace(0, 1, 17))
    return diffrax.diffeqsolve(terms, diffrax.Heun(), 0.0, 1.0, 2**-7, jnp.array([0.0, -1.4]), saveat=saveat).ys


@app()
def sde_ensemble():
    paths = price_path(random.split(random.key(1), 1024))
    prices = 100 * jnp.exp(paths[..., 0])
    strikes = jnp.arange(80.0, 125.0, 5.0)
    return {
        "paths": paths[:32],
        "asian_calls": jnp.maximum(prices.mean(1)[:, None] - strikes, 0).mean(0),
        "quantiles": jnp.quantile(prices[:, -1], jnp.array([0.01, 0.1, 0.5, 0.9, 0.99])),
        "drawdown": (1 - prices / lax.cummax(prices, axis=1)).max(1).mean(),
    }, 2e-4


# NUTS on daily counts with an effect for each site. Rounding sends a chain down another path,
# so only summaries compare, within several times their Monte Carlo error.


def visits_model(site, features, counts):
    spread = numpyro.sample("spread", dist.HalfNormal(1.0))
    slopes = numpyro.sample("slopes", dist.Normal().expand([features.shape[1]]).to_event(1))
    level = numpyro.sample("level", dist.Normal(0.0, 2.0))
    with numpyro.plate("sites", 12):
        effects = numpyro.sample("effects", dist.Normal(level, spread))
    with numpyro.plate("days", len(site)):
        numpyro.sample("counts", dist.Poisson(jnp.exp(effects[site] + features @ slopes)), obs=counts)


@jax.jit
def sample_visits(key, site, features, counts):
    mcmc = MCMC(NUTS(visits_model, init_strategy=init_to_mean), num_warmup=500, num_samples=4000, progress_bar=False)
    mcmc.run(key, site, features, counts, extra_fields=("accept_prob",))
    return mcmc.get_samples(), mcmc.get_extra_fields()


@app()
def nuts_hierarchical():
    rng = np.random.default_rng(2)
    site, features = np.arange(180) % 12, rng.standard_normal((180, 3))
    counts = rng.poisson(np.exp(rng.normal(1.5, 0.6, 12)[site] + features @ [0.5, -0.3, 0.1]))
    samples, extra = jax.device_get(sample_visits(random.key(2), site, features, counts))
    results = {name: draws.mean(0) for name, draws in samples.items()}
    results |= {"slopes_sd": samples["slopes"].std(0), "effects_sd": samples["effects"].std(0)}
    results |= {"acceptance": extra["accept_prob"].mean(), "healthy": extra["diverging"].mean() < 0.01}
    means = {"slopes": 0.01, "effects": 0.01, "level": 0.025, "spread": 0.05}
    return results, means | {"slopes_sd": 0.15, "effects_sd": 0.15, "acceptance": 0.15}


# Stochastic variational inference on minibatches: a robust regression with shrinkage.


def robust_model(features, targets):
    scale = numpyro.sample("scale", dist.HalfNormal(1.0))
    weights = numpyro.sample("weights", dist.Normal(0.0, scale).expand([features.shape[1]]).to_event(1))
    noise = numpyro.sample("noise", dist.HalfNormal(1.0))
    with numpyro.plate("rows", len(features), subsample_size=128) as rows:
        numpyro.sample("targets", dist.StudentT(4.0, features[rows] @ weights, noise), obs=targets[rows])


@jax.jit
def fit_robust(key, features, targets):
    guide = AutoMultivariateNormal(robust_model, init_loc_fn=init_to_mean)
    svi = SVI(robust_model, guide, optax.adam(optax.cosine_decay_schedule(0.02, 2000)), Trace_ELBO())
    state, losses = lax.scan(
        lambda state, _: svi.update(state, features, targets), svi.init(key, features, targets), length=2000
    )
    params = svi.get_params(state)
    return params | guide.quantiles(params, [0.05, 0.95]), losses


@app()
def svi_regression():
    rng = np.random.default_rng(3)
    features = rng.standard_normal((2000, 24), dtype=np.float32)
    targets = features @ (rng.standard_normal(24) * (rng.random(24) < 0.4)) + 0.5 * rng.standard_t(4, 2000)
    posterior, losses = fit_robust(random.key(3), features, targets)
    return posterior | {"losses": losses.reshape(20, -1).mean(1)}, 1e-3


# Training a residual convolutional network, with its state donated at every step.


class ConvNet(nnx.Module):
    def __init__(self, rngs):
        self.stem = nnx.Conv(3, 16, (3, 3), use_bias=False, rngs=rngs)
        self.norm = nnx.BatchNorm(16, momentum=0.8, rngs=rngs)
        self.down = nnx.Conv(16, 32, (3, 3), strides=2, rngs=rngs)
        residual = partial(nnx.Conv, 32, 32, kernel_init=nnx.initializers.he_uniform(), rngs=rngs)
        self.depthwise = residual((3, 3), feature_group_count=32)
        self.pointwise = residual((1, 1))
        self.dropout = nnx.Dropout(0.1, rngs=rngs)
        self.head = nnx.Linear(32, 10, rngs=rngs)

    def __call__(self, x):
        x = nnx.max_pool(nnx.relu(self.norm(self.stem(x))), (2, 2), strides=(2, 2))
        x = nnx.gelu(self.down(x))
        x = x + self.pointwise(nnx.silu(self.depthwise(x)))
        return self.head(self.dropout(x.mean((1, 2))))


CONVNET_OPTIMIZER = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(2e-3, eps=1e-5))


@partial(jax.jit, static_argnums=0, donate_argnums=1)
def convnet_step(graph, state, images, labels):
    model, optimizer = nnx.merge(graph, state)

    def loss_of(model):
        return optax.softmax_cross_entropy_with_integer_labels(model(images), labels).mean()

    loss, gradients = nnx.value_and_grad(loss_of)(model)
    optimizer.update(model, gradients)
    return nnx.state((model, optimizer)), loss


@nnx.jit
def convnet_logits(model, images):
    return model(images)


@app()
def convnet_training():
    rng = np.random.default_rng(4)
    labels = rng.integers(0, 10, (21, 32), dtype=np.int32)
    textures = np.tile(rng.standard_normal((10, 4, 4, 3), dtype=np.float32), (1, 8, 8, 1))
    images = textures[labels] + rng.standard_normal((21, 32, 32, 32, 3), dtype=np.float32)
    model = ConvNet(nnx.Rngs(4))
    optimizer = nnx.Optimizer(model, CONVNET_OPTIMIZER, wrt=nnx.Param)
    graph, state = nnx.split((model, optimizer))
    first_kernel, losses = model.stem.kernel.get_value(), []
    for batch in range(20):
        state, loss = convnet_step(graph, state, images[batch], labels[batch])
        losses.append(loss)
    model, _ = nnx.merge(graph, state)
    model.eval()
    return {
        "losses": losses,
        "logits": convnet_logits(model, images[20]),
        "running_variance": model.norm.var[...],
        "donated": first_kernel.is_deleted(),
    }, {"losses": 1e-3, "logits": 1e-2, "running_variance": 2e-3}


# Sampling from a decoder with rotary positions, grouped queries and a cache, one call for each token.

LAYERS, WIDTH, HEADS, KV_HEADS, HEAD_SIZE, VOCABULARY, CONTEXT = 4, 192, 6, 2, 32, 2000, 160


def rms_norm(x):
    return x * lax.rsqrt(jnp.mean(x**2, -1, keepdims=True) + 1e-6)


def rotate(x, positions):
    angles = positions[:, None, None] * 1e4 ** (-jnp.arange(0, HEAD_SIZE, 2) / HEAD_SIZE)
    low, high = jnp.split(x, 2, -1)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([low * cos - high * sin, low * sin + high * cos], -1)


@partial(jax.jit, donate_argnames="cache")
def decode(params, cache, tokens, offset, key):
    x, positions = params["embedding"][tokens], offset + jnp.arange(tokens.shape[1])
    visible = jnp.arange(CONTEXT) <= positions[:, None]
    updated = []
    for layer, (keys, values) in zip(params["layers"], cache, strict=True):
        heads = (rms_norm(x) @ layer["qkv"]).reshape(*tokens.shape, -1, HEAD_SIZE)
        q, k, v = jnp.split(heads, [HEADS, HEADS + KV_HEADS], axis=2)
        keys = lax.dynamic_update_slice_in_dim(keys, rotate(k, positions), offset, 1)
        values = lax.dynamic_update_slice_in_dim(values, v, offset, 1)
        attended = jax.nn.dot_product_attention(rotate(q, positions), keys, values, mask=visible[None, None])
        x += attended.reshape(x.shape) @ layer["out"]
        gate, up = jnp.split(rms_norm(x) @ layer["up"], 2, -1)
        x += (jax.nn.silu(gate) * up) @ layer["down"]
        updated.append((keys, values))
    logits = rms_norm(x[:, -1]) @ params["embedding"].T
    best, candidates = lax.top_k(logits, 8)
    choice = random.categorical(random.fold_in(key, offset), best / 0.8)
    return updated, jnp.take_along_axis(candidates, choice[:, None], 1), logits


@app()
def transformer_decoding():
    rng = np.random.default_rng(5)

    def matrix(rows, columns):
        return jnp.asarray(rng.standard_normal((rows, columns), dtype=np.float32) * rows**-0.5)

    shapes = {"qkv": (WIDTH, (HEADS + 2 * KV_HEADS) * HEAD_SIZE), "out": (WIDTH, WIDTH)}
    shapes |= {"up": (WIDTH, 1024), "down": (512, WIDTH)}
    layers = [{name: matrix(*shape) for name, shape in shapes.items()} for _ in range(LAYERS)]
    params = {"embedding": matrix(WIDTH, VOCABULARY).T, "layers": layers}
    cache = [tuple(jnp.zeros((2, CONTEXT, KV_HEADS, HEAD_SIZE)) for _ in "kv") for _ in layers]
    tokens, offset, text, key = jnp.asarray(rng.integers(0, VOCABULARY, (2, 32))), 0, [], random.key(5)
    while offset < CONTEXT:
        cache, sampled, logits = decode(params, cache, tokens, offset, key)
        tokens, offset = sampled, offset + tokens.shape[1]
        text.append(np.asarray(sampled))
    return {"text": np.concatenate(text, 1), "logits": logits, "keys": cache[-1][0]}, 2e-4


# A recurrent model that checks its input, logs from inside jit and calls SciPy in its loss.


def host_bessel(order, x):
    def on_host(x):
        return scipy.special.jv(order, np.asarray(x)).astype(np.float32)

    return jax.pure_callback(on_host, jax.ShapeDtypeStruct(x.shape, x.dtype), x, vmap_method="expand_dims")


@jax.custom_jvp
def bessel_j1(x):
    return host_bessel(1, x)


bessel_j1.defjvps(lambda tangent, _, x: tangent * (host_bessel(0, x) - host_bessel(2, x)) / 2)


class Forecaster(eqx.Module):
    cell: eqx.nn.GRUCell
    head: eqx.nn.MLP

    def __init__(self, key):
        cell_key, head_key = random.split(key)
        self.cell = eqx.nn.GRUCell(3, 32, key=cell_key)
        self.head = eqx.nn.MLP(32, "scalar", 32, 2, activation=jnp.tanh, key=head_key)

    def __call__(self, series):
        series = eqx.error_if(series, ~jnp.isfinite(series).all(), "the series has a gap")
        hidden, _ = lax.scan(lambda hidden, x: (self.cell(x, hidden), None), jnp.zeros(32), series)
        return bessel_j1(self.head(hidden))


FORECASTER_OPTIMIZER = optax.adam(3e-3)
LOSS_LOG: list[float] = []


@eqx.filter_jit
def forecaster_step(model, state, step, series, targets):
    loss, gradients = eqx.filter_value_and_grad(lambda model: jnp.mean((jax.vmap(model)(series) - targets) ** 2))(model)
    lax.cond(step % 25 == 0, lambda: jax.debug.print("step {}", step, ordered=True), lambda: None)
    io_callback(lambda loss: LOSS_LOG.append(float(loss)), None, loss, ordered=True)
    updates, state = FORECASTER_OPTIMIZER.update(gradients, state)
    return eqx.apply_updates(model, updates), state


@eqx.filter_jit
def forecast(model, series):
    return jax.vmap(model)(series)


@app()
def equinox_callbacks():
    series = np.random.default_rng(6).standard_normal((32, 40, 3), dtype=np.float32)
    targets = 0.4 * np.tanh(series[:, -4:, 0].sum(1))
    model = Forecaster(random.key(6))
    state = FORECASTER_OPTIMIZER.init(eqx.filter(model, eqx.is_array))
    LOSS_LOG.clear()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        for step in range(100):
            model, state = forecaster_step(model, state, np.array(step), series, targets)
        jax.effects_barrier()
    damaged = series.copy()
    damaged[5, 7, 1] = np.nan
    try:
        forecast(model, damaged).block_until_ready()
        refused = False
    except eqx.EquinoxRuntimeError as error:
        refused = "the series has a gap" in str(error)
    results = {"losses": LOSS_LOG, "printed": list(printed.getvalue().encode()), "refused": refused}
    return results | {"forecast_after_error": forecast(model, series)}, 1e-3


# Gaussian process regression: fit the kernel, predict, and find the main modes of the uncertainty.


def matern(params, a, b):
    offsets = (a[:, None] - b) / jnp.exp(params["log_lengths"])
    distance = jnp.sqrt(3 * jnp.sum(offsets**2, -1) + 1e-12)
    return jnp.exp(params["log_signal"]) * (1 + distance) * jnp.exp(-distance)


def noisy_factor(params, x):
    return jnp.linalg.cholesky(matern(params, x, x) + jnp.exp(params["log_noise"]) * jnp.eye(len(x)))


GP_OPTIMIZER = optax.adam(0.1)


@jax.jit
def gp_step(params, state, x, y):
    def negative_evidence(params):
        factor = noisy_factor(params, x)
        return 0.5 * y @ jsp.linalg.cho_solve((factor, True), y) + jnp.log(jnp.diag(factor)).sum()

    loss, gradients = jax.value_and_grad(negative_evidence)(params)
    updates, state = GP_OPTIMIZER.update(gradients, state)
    return optax.apply_updates(params, updates), state, loss


@jax.jit
def gp_posterior(params, x, y, grid):
    factor = noisy_factor(params, x)
    whitened = jsp.linalg.solve_triangular(factor, matern(params, x, grid), lower=True)
    covariance = matern(params, grid, grid) - whitened.T @ whitened
    variances, modes = jnp.linalg.eigh(covariance)
    return {
        "mean": whitened.T @ jsp.linalg.solve_triangular(factor, y, lower=True),
        "variances": variances,
        "root": (modes * jnp.sqrt(variances)) @ modes.T,  # Unlike the modes, this has no choice of signs.
        "kriging_weights": jnp.linalg.solve(covariance, jnp.ones(len(grid))),
    }


@app(float64=True)
def gaussian_process():
    rng = np.random.default_rng(7)
    x, grid = jnp.asarray(rng.uniform(-3, 3, (500, 3))), rng.uniform(-3, 3, (250, 3))
    y = jnp.sin(2 * x[:, 0]) * jnp.cos(x[:, 1]) + 0.2 * x[:, 2] + 0.1 * rng.standard_normal(500)
    params = {"log_lengths": jnp.zeros(3), "log_signal": jnp.zeros(()), "log_noise": jnp.zeros(())}
    state, losses = GP_OPTIMIZER.init(params), []
    for _ in range(20):
        params, state, loss = gp_step(params, state, x, y)
        losses.append(loss)
    return params | gp_posterior(params, x, y, grid) | {"losses": losses}, 1e-8


# Two fits to convergence: a classifier by L-BFGS, and many spectral lines by Levenberg-Marquardt.


@jax.jit
def fit_classifier(features, labels):
    def loss_of(weights):
        misfit = optax.softmax_cross_entropy_with_integer_labels(features @ weights, labels).mean()
        return misfit + 1e-3 * jnp.sum(weights**2)

    solver, value_and_grad = optax.lbfgs(), optax.value_and_grad_from_state(loss_of)

    def advance(carry):
        weights, state = carry
        value, gradient = value_and_grad(weights, state=state)
        updates, state = solver.update(gradient, state, weights, value=value, grad=gradient, value_fn=loss_of)
        return optax.apply_updates(weights, updates), state

    def unfinished(carry):
        count, gradient = optax.tree.get(carry[1], "count"), optax.tree.get(carry[1], "grad")
        return (count == 0) | ((count < 500) & (optax.tree.norm(gradient) > 1e-8))

    weights = jnp.zeros((features.shape[1], 6))
    weights, _ = lax.while_loop(unfinished, advance, (weights, solver.init(weights)))
    return weights, loss_of(weights)


def line_shape(params, frequencies):
    height, centre, width, floor = params
    return height / (1 + ((frequencies - centre) / width) ** 2) + floor


@jax.jit
@partial(jax.vmap, in_axes=(None, 0))
def fit_line(frequencies, spectrum):
    solver = optx.LevenbergMarquardt(rtol=1e-8, atol=1e-8)
    guess = jnp.array([spectrum.max(), frequencies[spectrum.argmax()], 1.0, 0.0])
    return optx.least_squares(lambda params, _: line_shape(params, frequencies) - spectrum, solver, guess).value


@app(float64=True)
def lbfgs_and_least_squares():
    rng = np.random.default_rng(8)
    features = rng.standard_normal((3000, 40)) * np.geomspace(0.2, 3, 40)
    labels = (features @ rng.standard_normal((40, 6)) + 3 * rng.gumbel(size=(3000, 6))).argmax(1)
    weights, loss = fit_classifier(features, labels)
    frequencies = np.linspace(-5, 5, 100)
    truths = rng.uniform([1, -2, 0.5, 0], [3, 2, 1.5, 0.5], (200, 4))
    spectra = line_shape(truths.T[..., None], frequencies) + 0.03 * rng.standard_normal((200, 100))
    results = {"weights": weights, "loss": loss, "lines": fit_line(frequencies, spectra)}
    return results, {"weights": 1e-5, "loss": 1e-10, "lines": 1e-6}


# Spectral solvers: decaying turbulence in the plane, and two solitons that collide on a line.


@jax.jit
def evolve_vorticity(vorticity):
    size, dt = len(vorticity), 0.01
    kx, ky = jnp.fft.fftfreq(size, 1 / size)[:, None], jnp.fft.rfftfreq(size, 1 / size)
    k2 = kx**2 + ky**2
    half_decay = jnp.exp(-1e-3 * k2 * dt / 2)

    def advection(w):
        stream = w / k2.at[0, 0].set(1)
        u, v, wx, wy = jnp.fft.irfft2(1j * jnp.stack([ky * stream, -kx * stream, kx * w, ky * w]))
        return jnp.where(k2 < (size // 3) ** 2, -jnp.fft.rfft2(u * wx + v * wy), 0)

    def step(w, _):
        middle = half_decay * (w + dt / 2 * advection(w))
        w = half_decay * (half_decay * w + dt * advection(middle))
        return w, jnp.sum(jnp.abs(w) ** 2)

    w, enstrophy = lax.scan(step, jnp.fft.rfft2(vorticity), length=900)
    shells = jnp.round(jnp.sqrt(k2)).astype(int).ravel()
    return jnp.fft.irfft2(w), enstrophy, jnp.bincount(shells, jnp.abs(w).ravel() ** 2, length=size // 2)


@jax.jit
def evolve_solitons(x):
    dispersion = jnp.exp(-0.5j * 5e-3 * (2 * jnp.pi * jnp.fft.fftfreq(len(x), x[1] - x[0])) ** 2)

    def step(_, wave):
        return jnp.fft.ifft(dispersion * jnp.fft.fft(wave * jnp.exp(5e-3j * jnp.abs(wave) ** 2)))

    return lax.fori_loop(0, 2000, step, jnp.exp(1j * x) / jnp.cosh(x + 6) + jnp.exp(-1j * x) / jnp.cosh(x - 6))


@app(float64=True)
def spectral_pde():
    x, y = np.meshgrid(*[np.linspace(0, 2 * np.pi, 128, endpoint=False)] * 2)
    modes = np.random.default_rng(9).integers(-5, 6, (12, 3))
    field, enstrophy, spectrum = evolve_vorticity(0.5 * sum(np.sin(a * x + b * y + phase) for a, b, phase in modes))
    wave = evolve_solitons(np.linspace(-30, 30, 600, endpoint=False))
    return {"field": field, "enstrophy": enstrophy, "spectrum": spectrum, "wave": wave}, 1e-9


# A notebook's look at a table of sales, with no jit: every operation and shape is a program of its own.


@app()
def eager_analysis():
    rng = np.random.default_rng(10)
    raw = (rng.standard_normal((4000, 8)) @ rng.standard_normal((8, 8))).astype(np.float32)
    raw[rng.random(raw.shape) < 0.02] = np.nan
    table, shop = jnp.asarray(raw), jnp.asarray(rng.choice([3, 7, 11, 19], 4000, p=[0.4, 0.3, 0.2, 0.1]))
    day, price = jnp.asarray(rng.integers(0, 365, 4000)), jnp.asarray(rng.lognormal(3, 0.6, 4000))

    out = {"missing": jnp.isnan(table).sum(0)}
    table = jnp.where(jnp.isnan(table), jnp.nanmean(table, 0), table)
    low, high = jnp.percentile(table, jnp.array([1, 99]), axis=0)
    table = jnp.clip(table, low, high)
    scores = (table - table.mean(0)) / table.std(0)
    out["correlation"] = jnp.corrcoef(scores, rowvar=False)
    _, out["singular_values"], axes = jnp.linalg.svd(scores, full_matrices=False)
    axes *= jnp.sign(axes[jnp.arange(8), jnp.abs(axes).argmax(1)])[:, None]
    out["components"] = (scores @ axes[:2].T)[::40]

    shops, group, out["orders"] = jnp.unique(shop, return_inverse=True, return_counts=True)
    out["revenue"] = jnp.zeros(len(shops)).at[group].add(price)
    for label in shops.tolist()[:3]:
        prices = price[shop == label]
        out[f"shop_{label}"] = jnp.stack([jnp.median(prices), prices.std(), jnp.exp(jnp.log(prices).mean())])
    out["histogram"], _ = jnp.histogram(price, jnp.arange(0.0, 128.0, 8.0))
    out["dearest"] = jnp.argsort(price, descending=True)[:10]
    out["weekday_by_shop"] = jnp.zeros((7, len(shops)), int).at[day % 7, group].add(1)

    daily, days = jnp.bincount(day, price, length=365), jnp.arange(365.0)
    out["moving_average"] = jnp.convolve(daily, jnp.ones(7) / 7, mode="valid")
    out["trend"] = jnp.polyval(jnp.polyfit(days / 365, daily, 2), days / 365)
    out["periodogram"] = jnp.abs(jnp.fft.rfft(daily - out["trend"]))
    out["milestones"] = jnp.interp(jnp.array([0.25, 0.5, 0.75]), jnp.cumsum(daily) / daily.sum(), days)
    design = jnp.column_stack([jnp.ones(4000), scores[:, :3]])
    out["regression"] = jnp.linalg.lstsq(design, scores[:, 7])[0]

    weekly = daily[:364].reshape(52, 7)
    monthly = jnp.pad(daily, (0, 7)).reshape(12, 31)
    band = jnp.digitize(price, jnp.array([10.0, 20.0, 40.0]))
    weekend = jnp.isin(day % 7, jnp.array([5, 6]))
    out["weekend_bands"] = (jnp.eye(4, dtype=int)[band] * weekend[:, None]).sum(0)
    out["dear_weekends"] = jnp.flatnonzero(weekend & (price > 80))
    out["acceleration"] = jnp.diff(jnp.gradient(weekly.mean(1)))
    out["strongest_pair"] = jnp.unravel_index(jnp.triu(out["correlation"] ** 2, 1).argmax(), (8, 8))
    for name, block in {"week": weekly, "weekday": weekly.T, "month": monthly}.items():
        totals = block.sum(1)
        shares, growth = totals / totals.sum(), totals[1:] / totals[:-1] - 1
        out[f"{name}_spread"] = jnp.stack([-(shares * jnp.log2(shares)).sum(), jnp.ptp(growth)])
        out[f"{name}_good_days"] = (block > daily.mean()).sum(1)
    return out, 2e-4


# Many grid worlds in step, explored at random, while one table of action values learns from them all.

SIDE, WORLDS = 9, 256


class World(NamedTuple):
    position: jax.Array
    heading: jax.Array
    coins: jax.Array
    purse: jax.Array
    clock: jax.Array


def new_world(key):
    coin_key, place_key = random.split(key)
    coins = (random.bits(coin_key, (SIDE, SIDE), jnp.uint8) < 50).astype(jnp.int8)
    return World(random.randint(place_key, (2,), 0, SIDE), jnp.int32(0), coins, jnp.uint8(0), jnp.int32(0))


def act(world, action, key):
    def turn(by, world):
        return world._replace(heading=(world.heading + by) % 4), -0.01

    def walk(world):
        target = world.position + jnp.array([[0, 1], [1, 0], [0, -1], [-1, 0]])[world.heading]
        blocked = ((target < 0) | (target >= SIDE)).any() | (target % 3 == 1).all()
        return world._replace(position=jnp.where(blocked, world.position, target)), jnp.where(blocked, -0.1, 0.0)

    def pick_up(world):
        here = tuple(world.position)
        found = world.coins[here].astype(jnp.uint8)
        return world._replace(coins=world.coins.at[here].set(0), purse=world.purse + found), 1.0 * (found > 0)

    moved, reward = lax.switch(action, [partial(turn, 1), partial(turn, -1), walk, pick_up], world)
    done = (moved.clock >= 60) | (moved.purse >= 3)
    return lax.cond(done, lambda: new_world(key), lambda: moved._replace(clock=moved.clock + 1)), reward, done


def observe(world):
    row, column = world.position
    return ((row * SIDE + column) * 4 + world.heading) * 2 + world.coins[row, column]


@jax.jit
def explore(worlds, values, key):
    def step(carry, key):
        worlds, values = carry
        action_key, reset_key = random.split(key)
        actions, before = random.randint(action_key, (WORLDS,), 0, 4), jax.vmap(observe)(worlds)
        worlds, rewards, done = jax.vmap(act)(worlds, actions, random.split(reset_key, WORLDS))
        target = rewards + 0.95 * ~done * values[jax.vmap(observe)(worlds)].max(1)
        values = values.at[before, actions].add(0.05 * (target - values[before, actions]))
        return (worlds, values), (rewards.mean(), done.sum())

    return lax.scan(step, (worlds, values), random.split(key, 250))


@app()
def gridworld_learning():
    start_key, *keys = random.split(random.key(11), 9)
    worlds, values = jax.vmap(new_world)(random.split(start_key, WORLDS)), jnp.zeros((SIDE * SIDE * 8, 4))
    for key in keys:
        (worlds, values), (rewards, episodes) = explore(worlds, values, key)
    return worlds._asdict() | {"values": values, "rewards": rewards, "episodes": episodes}, 1e-4
