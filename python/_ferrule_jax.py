"""The `jax_plugins` entry point. It is outside the package so that JAX loads nothing of ferrule until asked to."""

import functools
import re
import warnings
from typing import Any

import jax
import jax.extend.backend

# The names in `jax_platforms`, and ferrule's platform for each.
BACKENDS = {"ferrule": "cpu", "ferrule_cuda": "cuda", "ferrule_cuda_sim": "cuda_sim"}
OLDEST_JAX, NEWEST_JAX = (0, 10), (0, 12)


def initialize() -> None:
    """JAX calls this once, before it starts its first backend."""
    platforms = (jax.config.jax_platforms or "").split(",")
    names = [name for name in BACKENDS if name in platforms]
    if not names:
        return
    # JAX only logs what is raised here, but stops for what a factory raises.
    try:
        factory = _connect(stands_in_for_cpu="cpu" not in platforms)
    except Exception as error:
        failure = error

        def factory(platform: str) -> Any:
            raise failure

    for name in names:
        jax.extend.backend.register_backend_factory(
            name, functools.partial(factory, BACKENDS[name]), fail_quietly=False
        )


def _connect(stands_in_for_cpu: bool) -> Any:
    version = tuple(map(int, re.findall(r"\d+", jax.__version__)[:2]))
    advice = "ferrule is tested with jax " + " to ".join(
        f"{major}.{minor}" for major, minor in [OLDEST_JAX, NEWEST_JAX]
    )
    if version < OLDEST_JAX:
        raise RuntimeError(f"jax {jax.__version__} is too old: {advice}")
    try:
        from ferrule import _jax

        factory = _jax.connect("ferrule", stands_in_for_cpu)
    except (ImportError, AttributeError, TypeError) as error:
        raise RuntimeError(f"ferrule cannot connect to jax {jax.__version__} ({error}): {advice}") from error
    if version > NEWEST_JAX:
        warnings.warn(f"{advice}, not with {jax.__version__}", stacklevel=1)
    return factory
