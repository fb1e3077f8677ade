"""A loop that adds mostly zeros to its state does so in place, and no bit changes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from seeds import seeds
from test_loops import all_steps, module_of, steps_of

ROWS, STEPS, POINTS, TERMS = 90, 10, 3, 12
# Zeros of both signs, and numbers whose sum depends on its order.
VALUES = np.array([-0.0, -0.0, -0.0, -0.0, 0.0, 1, -1, 0.1, 2**24, -(2**24)], np.float32)


def update(xp, kind, x, at, values):
    """`at` may lie past the end, where a slice is moved and a scatter's update is dropped."""
    if xp is jnp:
        if kind == "slice":
            return lax.dynamic_update_slice_in_dim(x, values[:2], at[0], 0)
        if kind in ("set_one", "add_one"):
            at, values = at[0], values[0]
        return x.at[at].set(values) if "set" in kind else x.at[at].add(values)
    x = x.copy()
    if kind == "slice":
        start = min(at[0], ROWS - 2)
        x[start : start + 2] = values[:2]
        return x
    for i, value in list(zip(at, values, strict=True))[: 1 if "one" in kind else None]:
        if i < ROWS:
            x[i] = value if "set" in kind else x[i] + value
    return x


def random_body(rng):
    """Gives a function of the accumulator and of one step's indices and values."""
    numbers = iter(range(TERMS))

    def draw(forms):
        kinds = rng.choice(["slice", "set_one", "add_one", "set", "add"], 2)
        return rng.choice(forms), [(kind, next(numbers)) for kind in kinds]

    links = [draw(["one", "one", "sum", "chain", "cond"]) for _ in range(rng.integers(1, 3))]
    for _ in range(rng.integers(3)):
        links.insert(rng.integers(len(links) + 1), draw(["update", "clear"]))

    def body(xp, total, at, values):
        seen = total[at[-1, 0] % ROWS]
        zeros = xp.zeros(total.shape, total.dtype)
        for form, terms in links:
            first, second = (lambda x, kind=kind, i=i: update(xp, kind, x, at[i], values[i]) for kind, i in terms)
            if form == "update":
                total = first(total)
            elif form == "clear":
                total = update(xp, "set_one", total, at[terms[0][1]], xp.zeros_like(values[0]))
            elif form == "sum":
                total = total + (first(zeros) + second(zeros))
            elif form == "chain":
                total = second(first(zeros)) + total
            elif form == "one":
                total = total + first(zeros)
            elif xp is jnp:
                total = total + lax.cond(at[-1, 1] % 2 == 0, first, jnp.zeros_like, zeros)
            else:
                total = total + (first(zeros) if at[-1, 1] % 2 == 0 else zeros)
        return total, seen

    return body


@pytest.mark.parametrize("seed", seeds("0-23"))
def test_random_accumulators_keep_every_bit(seed, each_machine):
    rng = np.random.default_rng(seed)
    body, shape = random_body(rng), [(), (5,), (70,)][seed % 3]
    starts_from_zeros, on_host = rng.integers(2, size=2)
    start = np.zeros((ROWS, *shape), np.float32) if starts_from_zeros else rng.choice(VALUES, (ROWS, *shape))
    at = rng.choice([0, 1, 1, 2, ROWS - 1, ROWS], (STEPS, TERMS, POINTS)).astype(np.int32)
    values = rng.choice(VALUES, (STEPS, TERMS, POINTS, *shape))

    def function(start, at, values):
        def step(total, x):
            total, seen = body(jnp, total, *x)
            return total, (seen, jnp.sort(x[0][0]) if on_host else 0)

        return lax.scan(step, jnp.zeros_like(start) if starts_from_zeros else start, (at, values))

    total, seen, _ = each_machine.run(module_of(function, start, at, values), start, at, values)
    want = start
    for i in range(STEPS):
        want, want_seen = body(np, want, at[i], values[i])
        assert seen[i].tobytes() == want_seen.tobytes()
    assert total.tobytes() == want.tobytes()


def indexed(x):
    return lax.fori_loop(1, 300, lambda i, h: jnp.tanh(h * x[i - 1] + x[i]), x[0]).sum()


def in_a_branch(x):
    def step(i, h):
        return lax.cond(h.sum() > 0, lambda: jnp.tanh(h - x[i]), lambda: h + 1)

    return lax.fori_loop(0, 300, step, x[0]).sum()


def embedded(x):
    tokens = jnp.arange(1200).reshape(300, 4) ** 2 % 11
    return lax.scan(lambda h, t: (jnp.tanh(h / 2 + x[t]), None), x[:4], tokens)[0].sum()


def overwritten(x):
    return (lax.fori_loop(1, 300, lambda i, y: y.at[i].set(jnp.tanh(y[i - 1] + y[i])), x) ** 2).sum()


@pytest.mark.parametrize("width", [3, 5000])
@pytest.mark.parametrize("target", ["x86-64-v3", "sm_90"])
@pytest.mark.parametrize("loss", [indexed, in_a_branch, embedded, overwritten])
def test_no_step_of_a_gradient_goes_over_the_whole_array(loss, target, width):
    def work(rows):
        steps = steps_of(target, jax.grad(loss), jax.ShapeDtypeStruct((rows, width), np.float32))
        inside = [inner for step in steps for inner in all_steps(step.get("body", []))]
        return sum(step["variants"][0]["blocks"] if "variants" in step else step.get("bytes", 0) for step in inside)

    assert work(100_000) == work(10_000)


@pytest.mark.parametrize("loss", [indexed, in_a_branch, embedded, overwritten])
def test_gradients(loss, run, rng):
    x = rng.standard_normal((400, 3), np.float32)
    np.testing.assert_allclose(run(jax.grad(loss), x), jax.grad(loss)(x), atol=1e-4)
