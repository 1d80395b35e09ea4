"""Ten more programs on third-party libraries, in the format of libraries.py, whose docstring has the set-up."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax, random

_first = runpy.run_path(str(Path(__file__).with_name("libraries.py")))
app, descend, APPS = _first["app"], _first["descend"], _first["APPS"]
APPS.clear()


@app("pgx")
def pgx_playouts():
    """Random games of Go on a small board and of Othello, in batches."""
    import pgx

    def play(name, games, moves):
        game = pgx.make(name)

        def move(state, key):
            noise = random.bits(key, state.legal_action_mask.shape) // 2 + 1
            state = jax.vmap(game.step)(state, jnp.argmax(jnp.where(state.legal_action_mask, noise, 0), 1))
            return state, state.rewards.sum(0)

        @jax.jit
        def run(key):
            state, rewards = lax.scan(move, jax.vmap(game.init)(random.split(key, games)), random.split(key, moves))
            return state.observation.sum((0, 3)), rewards

        return run

    go, othello = play("go_9x9", 64, 100), play("othello", 128, 60)

    def main():
        results = (*go(random.PRNGKey(1)), *othello(random.PRNGKey(2)))
        return dict(zip(["stones", "go", "discs", "othello"], results, strict=True)), 1e-6

    return main


@app("mctx")
def mctx_search():
    """Tree search with a learnt model, for a batch of positions."""
    import mctx

    rng = np.random.default_rng(2)
    actions, width = 12, 32
    shapes = (width, width), (actions, width), (width, actions + 2)
    model = [rng.normal(0, width**-0.5, shape).astype(np.float32) for shape in shapes]

    def expand(model, _key, action, state):
        state = jnp.tanh(state @ model[0] + 4 * model[1][action])
        heads = state @ model[2]
        outputs = {"reward": heads[:, 0], "value": heads[:, 1], "prior_logits": heads[:, 2:]}
        return mctx.RecurrentFnOutput(discount=jnp.full(len(state), 0.95), **outputs), state

    @jax.jit
    def search(model, states):
        heads = states @ model[2]
        root = mctx.RootFnOutput(prior_logits=heads[:, 2:], value=heads[:, 1], embedding=states)
        found = mctx.gumbel_muzero_policy(model, random.key(2), root, expand, num_simulations=100)
        return {"weights": found.action_weights.mean(0), "value": found.search_tree.summary().value.mean()}

    states = rng.standard_normal((128, width), np.float32)
    return lambda: (search(model, states), 0.02)


@app("evosax.algorithms")
def evosax_policy():
    """Evolves a small network to fit a curve."""
    from evosax.algorithms import Open_ES

    points = np.linspace(-2, 2, 96, dtype=np.float32)[:, None]
    solution = {"in": jnp.zeros((1, 16)), "bias": jnp.zeros(16), "mid": jnp.zeros((16, 16)), "out": jnp.zeros(16)}
    strategy = Open_ES(population_size=256, solution=solution, optimizer=optax.adam(0.02))

    def misfit(net):
        hidden = jnp.tanh(jnp.tanh(points @ net["in"] + net["bias"]) @ net["mid"])
        return jnp.mean((hidden @ net["out"] - jnp.sin(2 * points[:, 0])) ** 2)

    @jax.jit
    def evolve(key):
        def generation(state, key):
            population, state = strategy.ask(key, state, strategy.default_params)
            fitness = jax.vmap(misfit)(population)
            return strategy.tell(key, population, fitness, state, strategy.default_params)[0], fitness.mean()

        start = strategy.init(key, solution, strategy.default_params)
        return {"fitness": lax.scan(generation, start, random.split(key, 100))[1]}

    return lambda: (evolve(random.key(3)), 0.1)


@app("flowjax.flows")
def flowjax_splines():
    """Fits a coupling flow of rational-quadratic splines."""
    import equinox as eqx
    import paramax
    from flowjax import bijections, distributions, flows

    data = np.random.default_rng(4).standard_normal((256, 6), np.float32)
    data[:, 1:] += 0.5 * data[:, :-1] ** 2
    spline = bijections.RationalQuadraticSpline(knots=8, interval=4)
    flow = flows.coupling_flow(random.key(4), base_dist=distributions.Normal(jnp.zeros(6)), transformer=spline)
    weights, rest = eqx.partition(flow, eqx.is_inexact_array, is_leaf=lambda x: isinstance(x, paramax.NonTrainable))

    @jax.jit
    def fit(weights, data):
        def loss_of(weights):
            return -paramax.unwrap(eqx.combine(weights, rest)).log_prob(data).mean()

        return {"losses": descend(loss_of, optax.adam(1e-3), weights, 30)[1]}

    return lambda: (fit(weights, data), 5e-3)


@app("jaxoplanet.light_curves", "jaxoplanet.orbits.keplerian", float64=True)
def jaxoplanet_transit():
    """Fits the transits of a planet on an eccentric orbit."""
    from jaxoplanet.light_curves import limb_dark_light_curve
    from jaxoplanet.orbits import keplerian

    times = np.linspace(-0.3, 9, 8000)

    def curve(p):
        body = {"period": p[0], "radius": p[1], "impact_param": p[2], "eccentricity": p[3], "omega_peri": 0.4}
        system = keplerian.System(keplerian.Central(mass=1.0, radius=1.0)).add_body(time_transit=0.0, **body)
        return limb_dark_light_curve(system, p[4:])(times)[:, 0]

    @jax.jit
    def fit(truth):
        seen = curve(truth)
        return {"losses": descend(lambda p: jnp.sum((curve(p) - seen) ** 2), optax.adam(1e-4), 1.002 * truth, 15)[1]}

    return lambda: (fit(np.array([2.9, 0.1, 0.3, 0.2, 0.4, 0.25])), 1e-6)


@app("dm_pix")
def pix_augmentation():
    """Turns, recolours and blurs a batch of images, and scores them against the originals."""
    import dm_pix as pix

    images = np.random.default_rng(6).random((16, 96, 96, 3), np.float32)

    @jax.jit
    @jax.vmap
    def augment(key, image):
        keys = random.split(key, 4)
        new = pix.rotate(image, random.uniform(keys[0], maxval=0.3))
        new = pix.random_saturation(keys[2], pix.random_hue(keys[1], new, 0.1), 0.7, 1.3)
        new = pix.gaussian_blur(pix.random_flip_left_right(keys[3], new), 1.5, 7)
        return {"colours": new.mean((0, 1)), "ssim": pix.ssim(new, image), "psnr": pix.psnr(new, image)}

    return lambda: (jax.tree.map(jnp.add, *(augment(random.split(random.key(i), 16), images) for i in (0, 1))), 5e-3)


@app("tensorcircuit")
def tensorcircuit_eigensolver():
    """A variational circuit of 14 qubits seeks the ground state of an Ising chain."""
    import tensorcircuit as tc

    tc.set_backend("jax")
    qubits, layers = 14, 2

    def energy(angles):
        circuit = tc.Circuit(qubits)
        for layer in angles:
            for i in range(qubits):
                circuit.ry(i, theta=layer[i])
            for i in range(qubits - 1):
                circuit.cnot(i, i + 1)
        couplings = sum(circuit.expectation_ps(z=[i, i + 1]) for i in range(qubits - 1))
        return jnp.real(couplings + sum(circuit.expectation_ps(x=[i]) for i in range(qubits)))

    solve = jax.jit(lambda angles: {"energies": descend(energy, optax.adam(0.05), angles, 20)[1]})
    return lambda: (solve(np.random.default_rng(7).standard_normal((layers, qubits), np.float32)), 2e-3)


@app("jax_cfd.base")
def cfd_turbulence():
    """Decaying turbulence by finite volumes, with a limited flux and a pressure projection."""
    import jax_cfd.base as cfd

    grid = cfd.grids.Grid((128, 128), domain=((0, 2 * np.pi),) * 2)
    start = cfd.initial_conditions.filtered_velocity_field(random.PRNGKey(8), grid, 2.0)
    step = cfd.equations.semi_implicit_navier_stokes(density=1.0, viscosity=1e-3, dt=5e-3, grid=grid)
    advance = jax.jit(cfd.funcutils.repeated(step, 200))
    return lambda: (dict(zip("uv", (x.data for x in advance(start)), strict=True)), 2e-3)


@app("xminigrid")
def xminigrid_rollouts():
    """Random agents in a batch of grid worlds with doors and keys."""
    import xminigrid
    from xminigrid.wrappers import GymAutoResetWrapper

    world, settings = xminigrid.make("MiniGrid-DoorKey-8x8")
    world = GymAutoResetWrapper(world)

    @jax.jit
    @jax.vmap
    def wander(key):
        def step(moment, action):
            moment = world.step(settings, moment, action)
            return moment, moment.observation.sum(dtype=jnp.int32)

        return {"seen": lax.scan(step, world.reset(settings, key), random.randint(key, (100,), 0, 6))[1]}

    return lambda: (wander(random.split(random.key(9), 256)), 0)


@app("quadax", float64=True)
def quadax_integrals():
    """Adaptive quadrature of a family of peaked, oscillating integrands, with derivatives."""
    import quadax

    def integral(p):
        return quadax.quadgk(lambda x: jnp.cos(p[0] * x) / (p[1] + (x - 0.3) ** 2), jnp.array([-1.0, 1.0]))[0]

    both = jax.jit(jax.vmap(lambda p: {"values": integral(p), "slopes": jax.jacfwd(integral)(p)}))
    family = np.random.default_rng(10).uniform([1, 1e-3], [40, 0.1], (512, 2))
    return lambda: (both(family), 1e-6)
