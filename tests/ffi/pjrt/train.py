"""An ordinary JAX script: trains a small classifier, and prints its losses and where it ran."""

import functools
import json

import jax
import jax.numpy as jnp

VOCABULARY, LENGTH, WIDTH, HIDDEN, CLASSES, BATCH, STEPS = 50, 6, 16, 32, 4, 32, 30


def initialize(key):
    keys = jax.random.split(key, 3)
    return {
        "embedding": jax.random.normal(keys[0], (VOCABULARY, WIDTH)),
        "scale": jnp.ones(WIDTH),
        "shift": jnp.zeros(WIDTH),
        "hidden": jax.random.normal(keys[1], (WIDTH, HIDDEN)) / WIDTH**0.5,
        "bias": jnp.zeros(HIDDEN),
        "output": jax.random.normal(keys[2], (HIDDEN, CLASSES)) / HIDDEN**0.5,
    }


def loss(weights, tokens, labels):
    x = weights["embedding"][tokens].mean(axis=1)
    x = (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)
    x = x * weights["scale"] + weights["shift"]
    logits = jax.nn.gelu(x @ weights["hidden"] + weights["bias"]) @ weights["output"]
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], axis=1).mean()


@functools.partial(jax.jit, donate_argnums=(0, 1))
def step(weights, velocity, tokens, labels):
    value, gradient = jax.value_and_grad(loss)(weights, tokens, labels)
    velocity = jax.tree.map(lambda v, g: 0.9 * v + g, velocity, gradient)
    return jax.tree.map(lambda w, v: w - 0.05 * v, weights, velocity), velocity, value


weights_key, data_key = jax.random.split(jax.random.key(0))
weights = initialize(weights_key)
velocity = jax.tree.map(jnp.zeros_like, weights)
tokens = jax.random.randint(data_key, (BATCH, LENGTH), 0, VOCABULARY)
labels = tokens[:, 0] % CLASSES
losses = []
for _ in range(STEPS):
    weights, velocity, value = step(weights, velocity, tokens, labels)
    losses.append(float(value))
print(json.dumps({"platform": value.device.platform, "kind": value.device.device_kind, "losses": losses}))
