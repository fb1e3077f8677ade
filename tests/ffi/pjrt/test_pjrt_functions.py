"""JAX's library on the plugin, against XLA:CPU. Each group is one program, since compiling is most of the time."""

import functools
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, nn, random

rng = np.random.default_rng(0)
INPUTS = {
    "x": rng.standard_normal((5, 7), dtype=np.float32),
    "y": rng.standard_normal((5, 7), dtype=np.float32),
    "p": rng.uniform(0.05, 0.95, (5, 7)).astype(np.float32),
    "v": rng.standard_normal(7, dtype=np.float32),
    "m": rng.standard_normal((4, 4), dtype=np.float32),
    "i": rng.integers(-20, 20, (5, 7), dtype=np.int32),
    "j": rng.integers(1, 7, (5, 7), dtype=np.int32),
    "k": np.int32([4, 0, 2, 2, 1]),
    "b": rng.random((5, 7)) < 0.5,
    "c": rng.random((5, 7)) < 0.5,
    "z": (rng.standard_normal((5, 7)) + 1j * rng.standard_normal((5, 7))).astype(np.complex64),
    "n": np.float32([[1, np.nan, -2, np.inf], [-0.0, 3, np.nan, -np.inf], [0.5, 2.5, -1.5, 4]]),
    "seed": np.uint32(7),
}


def call(function, names, inputs):
    return function(*(inputs[name] for name in names))


def each(module, names, arguments):
    """Calls of the named functions, on the named inputs."""
    return {
        f"{module.__name__}.{name}": functools.partial(call, getattr(module, name), arguments.split())
        for name in names.split()
    }


def calls(module, **cases):
    """Calls that need more than inputs. A case is given the function, and the inputs that its parameters name."""
    bound = {
        f"{module.__name__}.{name}": functools.partial(case, getattr(module, name)) for name, case in cases.items()
    }
    return {name: functools.partial(call, case, inspect.signature(case).parameters) for name, case in bound.items()}


LIBRARY = {
    "unary": each(
        jnp,
        """abs negative sign square exp exp2 expm1 sin cos tan sinh cosh tanh arctan arcsinh cbrt floor ceil round rint
        trunc deg2rad rad2deg sinc i0 reciprocal modf frexp signbit""",
        "x",
    )
    | each(jnp, "log log2 log10 log1p sqrt arcsin arccos arctanh", "p")
    | each(jnp, "isnan isinf isfinite isposinf isneginf nan_to_num", "n")
    | each(jnp, "real imag conj angle", "z"),
    "binary": each(
        jnp,
        """add subtract multiply divide maximum minimum fmax fmin arctan2 hypot logaddexp logaddexp2 copysign nextafter
        heaviside fmod less less_equal greater greater_equal equal not_equal isclose allclose array_equal""",
        "x y",
    )
    | each(jnp, "power float_power", "p x")
    | each(jnp, "ldexp", "x j")
    | each(jnp, "floor_divide mod divmod gcd lcm bitwise_and bitwise_or bitwise_xor left_shift right_shift", "i j")
    | each(jnp, "invert bitwise_count", "i")
    | each(jnp, "logical_and logical_or logical_xor", "b c")
    | each(jnp, "where", "b x y"),
    "reductions": each(jnp, "sum prod mean var std max min ptp argmax argmin average cumsum cumprod trapezoid", "x")
    | each(jnp, "nansum nanmax nanmin nanmean nanargmax nancumsum", "n")
    | each(jnp, "all any count_nonzero packbits", "b")
    | each(jnp, "cov corrcoef diff ediff1d gradient", "x")
    | each(jnp.linalg, "norm", "x"),
    "products": each(jnp, "dot matmul inner", "x v")
    | each(jnp, "vdot vecdot tensordot", "x y")
    | each(jnp, "outer polyval", "v v")
    | each(jnp, "kron", "m m")
    | calls(
        jnp,
        einsum=lambda f, x, y, v: f("ij,kj,j->ik", x, y, v),
        cross=lambda f, x, y: f(x[:, :3], y[:, :3]),
        vander=lambda f, v: f(v, 4),
    )
    | calls(jnp.linalg, matrix_power=lambda f, m: f(m, 3), det=lambda f, m: f(m[:3, :3])),
    "shapes": each(jnp, "transpose ravel flip fliplr flipud rot90 tril triu diag diagonal trace atleast_3d", "x")
    | each(jnp, "append", "x y")
    | each(jnp, "meshgrid", "v k")
    | calls(
        jnp,
        reshape=lambda f, x: f(x, (7, 5), order="F"),
        concatenate=lambda f, x, y: f([x, y, x], 1),
        stack=lambda f, x, y: f([x, y], -1),
        block=lambda f, x, y: f([[x, y], [y, x]]),
        split=lambda f, x: f(x, [2, 3], 1),
        roll=lambda f, x, k: f(x, k[2], 1),
        tile=lambda f, x: f(x, (2, 3)),
        repeat=lambda f, x: f(x, 3, 1),
        pad=lambda f, x: [f(x, (1, 2), mode) for mode in ("constant", "edge", "reflect", "wrap")],
        broadcast_to=lambda f, v: f(v, (2, 3, 7)),
        clip=lambda f, x, p: f(x, -p, p),
        eye=lambda f: f(4, 5, 1),
        arange=lambda f: f(2, 20, 3),
        linspace=lambda f, v: f(v[0], v[1], 9),
    ),
    "indexing": calls(
        jnp,
        take=lambda f, x, i: f(x, i),
        take_along_axis=lambda f, x, j: f(x, j, 1),
        put_along_axis=lambda f, x, k: f(x, k[:, None], 9.0, 1, inplace=False),
        select=lambda f, b, c, x, y: f([b, c], [x, y], 3),
        choose=lambda f, b, x, y: f(b.astype(int), [x, y], mode="clip"),
        bincount=lambda f, j: f(j.ravel(), length=8),
        nonzero=lambda f, b: f(b, size=20),
        searchsorted=lambda f, p: f(jnp.linspace(0, 1, 9), p),
        interp=lambda f, p, v: f(p, jnp.linspace(0, 1, 7), v),
        histogram=lambda f, p: f(p, 4, (0, 1)),
        isin=lambda f, j, k: f(j, k),
        unravel_index=lambda f, j: f(j, (2, 4)),
    ),
    "nn": each(
        nn,
        """relu relu6 sigmoid softplus soft_sign silu mish log_sigmoid leaky_relu hard_sigmoid hard_silu hard_tanh elu
        celu selu gelu squareplus sparse_plus softmax log_softmax logsumexp standardize""",
        "x",
    )
    | calls(
        nn,
        glu=lambda f, m: f(m),
        one_hot=lambda f, k: f(k, 5),
        dot_product_attention=lambda f, x, y, p: f(x[:, None], y[:, None], p[:, None], is_causal=True),
    ),
}


def network(x, v):
    return jnp.sum(nn.softmax(jnp.tanh(x * v)) * x[::-1])


LANGUAGE = {
    "transformations": {
        "grad": lambda a: jax.grad(network, (0, 1))(a["x"], a["v"]),
        "hessian": lambda a: jax.hessian(network, 1)(a["x"], a["v"]),
        "vmap": lambda a: jax.vmap(jax.grad(network, 1), (None, 0))(a["x"], a["y"]),
        "checkpoint": lambda a: jax.grad(jax.checkpoint(network))(a["x"], a["v"]),
    },
    "control flow": {
        "scan": lambda a: lax.scan(lambda c, row: (jnp.tanh(c + row), c @ row), a["v"], a["x"]),
        "grad of scan": lambda a: jax.grad(lambda x: lax.scan(lambda c, r: (c * r, c), a["v"], x)[1].sum())(a["x"]),
        "while_loop": lambda a: lax.while_loop(lambda p: p.sum() > 1, lambda p: p * 0.7, a["p"]),
        "vmap of while_loop": lambda a: jax.vmap(lambda k: lax.while_loop(lambda n: n < 9, lambda n: 2 * n + 1, k))(
            a["k"]
        ),
        "fori_loop": lambda a: lax.fori_loop(0, a["k"][0], lambda n, x: x.at[n].add(x[n - 1]), a["x"]),
        "cond": lambda a: [lax.cond(a["k"][n] > 0, jnp.sin, jnp.exp, a["x"]) for n in (0, 1)],
        "switch": lambda a: lax.switch(a["k"][2], [jnp.sin, jnp.cos, jnp.negative], a["x"]),
        "associative_scan": lambda a: lax.associative_scan(jnp.maximum, a["x"], axis=1),
    },
    "updates": {
        "slices": lambda a: (a["x"][1:, ::-2], a["x"][a["k"][2]], a["x"][..., None, -1]),
        "arrays": lambda a: (a["x"][a["k"]], a["x"][a["k"][:, None], a["j"]], a["x"].at[a["i"]].get(mode="fill")),
        "set": lambda a: (a["x"].at[1:3, ::2].set(7), a["x"].at[a["k"][0]].set(a["v"])),
        "add": lambda a: a["x"].at[a["k"]].add(a["y"]),
        "multiply": lambda a: a["v"].at[a["j"]].multiply(a["p"]),
        "max": lambda a: a["v"].at[a["i"]].max(a["y"], mode="drop"),
        "segment_sum": lambda a: jax.ops.segment_sum(a["x"], a["k"], 5),
        "grad of gather": lambda a: jax.grad(lambda x: jnp.sum(x[a["k"]] ** 2))(a["x"]),
    },
    "random": calls(
        random,
        bits=lambda f, seed: f(random.fold_in(random.split(random.key(seed))[1], 3), (9,)),
        uniform=lambda f, seed: f(random.key(seed), (5, 7)),
        normal=lambda f, seed: f(random.key(seed), (5, 7)),
        bernoulli=lambda f, seed, p: f(random.key(seed), p),
        randint=lambda f, seed: f(random.key(seed), (9,), -3, 100),
        categorical=lambda f, seed, x: f(random.key(seed), x),
    ),
}
GROUPS = LIBRARY | LANGUAGE


def run(group, device):
    inputs = jax.device_put(INPUTS, device)
    results = jax.jit(lambda inputs: {name: case(inputs) for name, case in GROUPS[group].items()})(inputs)
    assert {leaf.device for leaf in jax.tree.leaves(results)} == {device}
    return jax.device_get(results)


@functools.cache
def expected(group):
    return run(group, jax.devices("cpu")[0])


def test_there_are_150_functions():
    assert len({name for group in LIBRARY.values() for name in group}) >= 150


@pytest.mark.parametrize("group", GROUPS)
def test_agrees_with_xla(group, plugged):
    results = run(group, plugged)
    for name, result in results.items():
        for got, want in zip(jax.tree.leaves(result), jax.tree.leaves(expected(group)[name]), strict=True):
            if np.issubdtype(want.dtype, np.inexact):
                np.testing.assert_allclose(got, want, rtol=1e-5, atol=2e-6, err_msg=name, strict=True)
            else:
                np.testing.assert_array_equal(got, want, err_msg=name, strict=True)


def test_poisson_with_mixed_rates_has_the_right_moments(plugged):
    """Its samples need not be XLA's; docs/pjrt.md says why."""
    rates, count = np.float32([0.5, 9, 12, 300]), 2000
    samples = np.asarray(jax.jit(lambda rates: random.poisson(random.key(0), rates, (count, 4)))(rates))
    np.testing.assert_array_less(abs(samples.mean(0) - rates), 4 * np.sqrt(rates / count))
    np.testing.assert_array_less(abs(samples.var(0) - rates), 4 * np.sqrt((rates + 2 * rates**2) / count))
