"""Uses an installed ferrule for what it is for. tools/release runs this in each clean environment."""

import importlib.metadata
import importlib.util
import subprocess
import sys
from pathlib import Path

import ferrule
import ml_dtypes
import numpy as np

# A product that is large enough for the precompiled kernel and the threads, and a fusion for LLVM.
LAYER = """
HloModule layer
ENTRY main {
  x = f32[256,256] parameter(0)
  w = bf16[256,256] parameter(1)
  wide = f32[256,256] convert(w)
  product = f32[256,256] dot(x, wide), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  ROOT y = f32[256,256] tanh(product)
}"""


def command(*arguments: str) -> None:
    subprocess.run(["ferrule", *arguments], stdout=subprocess.DEVNULL, check=True)


def main() -> None:
    assert Path(ferrule.__file__).is_relative_to(sys.prefix), ferrule.__file__
    assert importlib.util.find_spec("jax") is None, "JAX is only for the plugin"
    assert [entry.value for entry in importlib.metadata.entry_points(group="jax_plugins")] == ["_ferrule_jax"]

    random = np.random.default_rng(0)
    x = random.normal(size=(256, 256)).astype(np.float32) / 16
    w = random.normal(size=(256, 256)).astype(ml_dtypes.bfloat16)
    expected = np.tanh(x.astype(np.float64) @ w.astype(np.float64))
    layer = ferrule.compile(LAYER)
    np.testing.assert_allclose(np.asarray(layer(x, w)), expected, atol=1e-5)
    layer.save("layer.ferrule")
    np.testing.assert_allclose(np.asarray(ferrule.load("layer.ferrule")(x, w)), expected, atol=1e-5)

    # An error is a C++ exception on its way to Python, so this tries the unwinder.
    try:
        ferrule.compile(LAYER.replace("tanh", "tanj"))
    except ferrule.Error as error:
        assert "tanj" in str(error), error
    else:
        sys.exit("a bad program was compiled")

    # The GPU's compiler takes this function from the embedded libdevice.
    on_gpu = ferrule.compile("ENTRY e { x = f32[256] parameter(0) ROOT y = f32[256] tan(x) }", "cuda_sim")
    np.testing.assert_allclose(np.asarray(on_gpu(x[0])), np.tan(x[0]), rtol=1e-5)

    Path("layer.hlo").write_text(LAYER)
    np.savez("inputs.npz", x=x, w=w)
    command("run", "layer.hlo", "inputs.npz", "-o", "y.npy")
    np.testing.assert_allclose(np.load("y.npy"), expected, atol=1e-5)
    # The report needs the package's files that are not Python.
    command("profile", "layer.hlo", "--runs=2", "--html=layer.html")
    assert "layer" in Path("layer.html").read_text()
    print(f"ferrule {ferrule.__version__} works on Python {sys.version.split()[0]}")


if __name__ == "__main__":
    main()
