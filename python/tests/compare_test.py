"""`ferrule compare`."""

import re
import subprocess
import sys

import numpy as np
import pytest
from command_line import child_environment, succeed
from ferrule._comparison import difference

SCRIPT = """
import os, sys
os.environ["JAX_ENABLE_X64"] = "1"
import jax, jax.numpy as jnp

@jax.jit(donate_argnums=0)
def step(x, unused, key):
    return jnp.tanh(x @ x) + jax.random.normal(key, x.shape)

@jax.jit
def noisy(x):
    jax.debug.print("once")
    return x

@jax.jit
def unstable(x):  # Turns the last bits of a sum into whole numbers.
    return jax.lax.bitcast_convert_type(x.sum(1), jnp.int64)

x = step(jnp.ones((40, 40)), 3, jax.random.key(0))
print(sys.argv[1:], noisy(x).dtype)
if "--unstable" in sys.argv:
    unstable(x)
"""


def compare(folder, *words):
    (folder / "app.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "ferrule", "compare", *words]
    return subprocess.run(command, cwd=folder, env=child_environment(), capture_output=True, text=True, check=False)


def test_the_script_runs_once_with_its_own_arguments_and_settings(tmp_path):
    ended = compare(tmp_path, "app.py", "--help", "--top=0")
    assert ended.returncode == 0, ended.stderr
    assert ended.stdout.count("once") == 1
    assert "['--help', '--top=0'] float64" in ended.stdout
    assert float(re.search(r"jit\(step\) .*x .*x +(\S+)", ended.stdout)[1]) < 1e-12
    assert "jit(noisy) has effects" in ended.stdout


def test_a_function_that_differs_is_saved_with_its_inputs(tmp_path):
    ended = compare(tmp_path, "--save=report", "app.py", "--unstable")
    assert ended.returncode == 1
    assert re.search(r"jit\(unstable\) .* DIFFERS", ended.stdout), ended.stdout + ended.stderr
    assert "int64[40]" in succeed(*re.search(r"ferrule (run \S+unstable.*)", ended.stdout)[1].split())


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ([np.nan, np.inf, 0.0], [np.nan, np.inf, -0.0], (0, False)),
        ([np.nan, 1], [1.0, 1], (np.inf, True)),
        ([1.0, 1], [np.inf, 1], (np.inf, True)),
        ([4.0, 1], [4.0, 2], (0.25, True)),
        ([1 + 2**-40], [1.0], (pytest.approx(2**-40), False)),
        ([2**62 + 1], [2**62], (0, True)),
    ],
)
def test_differences(ours, theirs, expected):
    assert difference(np.array(ours), np.array(theirs)) == expected
