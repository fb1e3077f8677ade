"""Random JAX programs, with control flow and with ops that XLA must keep, give the same with fuse as without."""

import random

import jax
import jax.numpy as jnp
import pytest
from helpers import assert_close, count_calls, normal, take_every_region
from jax import lax
from seeds import seeds

from kcall.jax import fuse

N = 8
CONSTANT = normal(N, N, seed=9) / N
# A pair that is partly outside is dropped whole.
ROW_PAIRS = lax.ScatterDimensionNumbers((1, 2), (), (0,))

# Each takes two matrices and a small number, and gives a matrix. They are smooth and bounded, so errors stay small.
OPS = [
    lambda a, b, k: jnp.tanh(a * b + k),
    lambda a, b, k: (a - b) / 2,
    lambda a, b, k: a @ b.T / N,
    lambda a, b, k: a @ CONSTANT,
    lambda a, b, k: a.T,
    lambda a, b, k: a,
    lambda a, b, k: jnp.full_like(a, k / 4),
    lambda a, b, k: a[::-1].reshape(2, -1).T.reshape(N, N),
    lambda a, b, k: jnp.broadcast_to(b.mean(k % 2), a.shape),
    lambda a, b, k: jax.nn.softmax(a, k % 2),
    lambda a, b, k: jnp.cumsum(a, k % 2) / N,
    lambda a, b, k: jnp.where(jnp.arange(N)[:, None] < jnp.arange(N) + k, a, b),
    lambda a, b, k: jnp.concatenate([a[k:], b[:k]]),
    lambda a, b, k: a[(jnp.arange(N) * (k + 1)) % N],
    lambda a, b, k: a.at[k].set(b[0]),
    lambda a, b, k: lax.dynamic_update_slice(a, b[:2, :3], (k, 1)),
    lambda a, b, k: a.at[jnp.array([k, 0, k])].add(b[:3] / 3),
    lambda a, b, k: lax.scatter_add(a, jnp.array([[k - 1], [N - k]]), b[:4].reshape(2, 2, N) / 2, ROW_PAIRS),
    lambda a, b, k: a * jax.random.uniform(jax.random.key(k), a.shape),
    lambda a, b, k: jax.nn.softplus(a) / 2,
    # XLA keeps these.
    lambda a, b, k: jnp.linalg.cholesky(jnp.tanh(a + a.T) / N + 2 * jnp.eye(N)),
    lambda a, b, k: lax.optimization_barrier(a),
    lambda a, b, k: jnp.linalg.solve(jnp.tanh(a) / N + 2 * jnp.eye(N), b),
]


def scan(body, other, a, b, k):
    def step(carry, row):
        first, second = body(carry[0], carry[1] + row / 4)
        return (second, first), first[k]

    (first, second), rows = lax.scan(step, (a, b), b[: k + 1], reverse=k == 2, unroll=1 + (k == 3))
    return first.at[: k + 1].add(rows / 2), second


def while_loop(body, other, a, b, k):
    start = lax.stop_gradient((k, a, b))  # It has no transpose.
    return lax.while_loop(lambda state: state[0] < 4, lambda state: (state[0] + 1, *body(*state[1:])), start)[1:]


NESTINGS = [
    scan,
    while_loop,
    lambda body, other, a, b, k: lax.cond(jnp.abs(a).max() > (-1, 1e9)[k % 2], body, other, a, b),
    lambda body, other, a, b, k: jax.jit(body)(a, b),
    lambda body, other, a, b, k: jax.checkpoint(body, prevent_cse=k > 0)(a, b),
    lambda body, other, a, b, k: tuple(y.mean(0) for y in jax.vmap(body, (0, None))(jnp.stack([a, -b]), b)),
]


def make_program(rng, depth):
    """A function from two matrices to two."""
    steps = []
    for count in range(2, 2 + rng.randint(2, 3 + 2 * depth)):
        nests = depth > 0 and rng.random() < 0.3
        inner = [make_program(rng, depth - 1) for _ in range(2 * nests)]
        operands = count - 1 - min(count - 1, int(rng.expovariate(1))), rng.randrange(count)
        steps.append((rng.choice(NESTINGS if nests else OPS), inner, operands, rng.randrange(4)))
    second = rng.randrange(len(steps) + 2)

    def program(*values):
        values = list(values)
        for op, inner, operands, k in steps:
            result = op(*inner, *(values[i] for i in operands), k)
            values.append(result[0] - result[1] / 2 if inner else result)
        return values[-1], values[second]

    return program


def gradient(program):
    return jax.grad(lambda a, b: sum(jnp.sin(y).mean(0).sum() for y in program(a, b)), (0, 1))


@pytest.mark.parametrize("seed", seeds("0-8"))
def test_a_random_program(seed, monkeypatch):
    take_every_region(monkeypatch)
    program = make_program(random.Random(seed), depth=2)
    plain, fused = [
        (program, fuse(program)),
        (gradient(program), fuse(gradient(program))),
        (gradient(program), gradient(fuse(program))),
    ][seed % 3]
    a, b = normal(N, N, seed=seed), normal(N, N, seed=seed + 1)
    lowered = jax.jit(fused, donate_argnums=(0, 1)[: seed % 4], keep_unused=True).lower(a, b)
    assert count_calls(lowered.as_text()) > 0 or seed > 8  # A later one may have only XLA's ops.
    got = lowered.compile()(jnp.array(a), jnp.array(b))
    assert_close(got, jax.jit(plain)(a, b), 2e-4)
