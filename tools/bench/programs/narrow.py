"""Products of narrow types, at sizes that fill a GPU, for `compare.py --workloads`. Results are f32 or integers."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

rng = np.random.default_rng()


def normal(dtype, *shape, scale=1.0):
    return (scale * rng.standard_normal(shape, np.float32)).astype(dtype)


def product(dtype):
    return partial(jnp.matmul, preferred_element_type=jnp.float32), tuple(normal(dtype, 2, 2048, 2048))


def int8_product():
    return partial(jnp.matmul, preferred_element_type=jnp.int32), tuple(
        rng.integers(-128, 128, (2, 2048, 2048), np.int8)
    )


def perceptron(layers, x):
    for weights, bias in layers:
        x = jax.nn.relu(x @ weights + bias)
    return x.astype(jnp.float32)


def layers():
    return [(normal(jnp.bfloat16, 1024, 1024, scale=0.04), normal(jnp.bfloat16, 1024, scale=0.1)) for _ in range(4)]


def training_step():
    def step(layers, x):
        gradients = jax.grad(lambda layers: jnp.square(perceptron(layers, x)).mean())(layers)
        return jax.tree.map(lambda w, g: w.astype(jnp.float32) - 0.1 * g, layers, gradients)

    return step, (layers(), normal(jnp.bfloat16, 2048, 1024))


def convolution():
    def apply(x, w):
        return lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")).astype(float)

    return apply, (normal(jnp.bfloat16, 32, 56, 56, 64), normal(jnp.bfloat16, 3, 3, 64, 64))


def attention():
    return lambda *qkv: jax.nn.dot_product_attention(*qkv).astype(float), tuple(normal(jnp.bfloat16, 3, 4, 1024, 8, 64))


WORKLOADS = {
    "narrow/f16_product": partial(product, jnp.float16),
    "narrow/bf16_product": partial(product, jnp.bfloat16),
    "narrow/f8_product": partial(product, jnp.float8_e4m3fn),
    "narrow/int8_product": int8_product,
    "narrow/perceptron": lambda: (perceptron, (layers(), normal(jnp.bfloat16, 2048, 1024))),
    "narrow/training_step": training_step,
    "narrow/convolution": convolution,
    "narrow/attention": attention,
}
# A few roundings to bf16, which two engines make in different places.
TOLERANCES = {name: 0.05 for name in WORKLOADS if "int8" not in name}
