"""The pinned libraries that are built on JAX import with the pinned JAX, and Flax trains on ferrule."""

import importlib

import jax
import numpy as np
import optax
import pytest
from jax._src import tree_util


class PytreeRegistry:
    """flax.nnx imports this private table, which jax 0.12.2 no longer has, and asks it only which types are nodes."""

    def __contains__(self, kind):
        return jax.tree_util.default_registry.is_node(kind)


@pytest.mark.parametrize("name", ["diffrax", "equinox", "flax.linen", "numpyro", "optimistix"])
def test_a_library_imports(name):
    assert importlib.import_module(name).__name__ == name


def test_flax_fits_a_line(monkeypatch):
    monkeypatch.setattr(tree_util, "_registry", PytreeRegistry(), raising=False)
    nnx = importlib.import_module("flax.nnx")
    model = nnx.Linear(1, 1, rngs=nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.sgd(0.5), wrt=nnx.Param)
    x = np.float32([[-1], [1]])

    @nnx.jit
    def step(model, optimizer):
        optimizer.update(model, nnx.grad(lambda model: ((model(x) - (3 * x + 2)) ** 2).mean())(model))

    step(model, optimizer)
    assert "ferrule" in model.kernel[...].device.client.platform_version
    np.testing.assert_allclose(model(np.float32([[10]])), [[32]], rtol=1e-5)
