"""The steps of large_programs.py for short last axes and narrow elements: points, pixels, pairs and complex numbers."""

import numpy as np
from jax import lax
from large_steps import (
    any_dim,
    argmax,
    arithmetic,
    at_most,
    bf16,
    convert,
    cut,
    flip,
    normalize,
    number,
    pad,
    partner,
    reduction,
)


def tuple_dims(p):
    size = p.pick([2, 2, 3, 3, 4, p.between(5, 16), p.between(17, 33)])
    rows = any_dim(p, 300)
    return [p.between(100_000, 600_000) // (rows * size), rows, size]


def mix_members(p, x):
    """As in a cross product, each member of the result comes from two members of the operand."""
    p.require(x.rank > 1 and x.is_static(x.rank - 1) and x.shape[-1] <= 40)
    x = at_most(p, number(p, x), 100)
    pairs = p.rng.integers(x.shape[-1], size=(p.pick([x.shape[-1], p.between(2, 6)]), 2)).tolist()
    return p.apply(f"mix {pairs}", lambda xp, x: xp.stack([x[..., i] - x[..., j] for i, j in pairs], -1), x)


def interleave(p, x):
    p.require(x.rank > 0)
    parts = [x, *(p.pick([x, partner(p, x)]) for _ in range(p.between(1, 4)))]

    def function(xp, *parts):
        return xp.stack(xp.broadcast_arrays(*parts), -1).reshape(*parts[0].shape[:-1], -1)

    return p.apply("interleave", function, *parts)


def upsample(p, x):
    p.require(x.rank > 1)
    count, axis = p.between(2, 4), x.rank - p.between(1, 2)
    return p.apply(f"upsample {axis} {count}", lambda xp, x: xp.repeat(x, count, axis), x)


def move_channels(p, x):
    p.require(x.rank > 1)
    ends = p.pick([(-1, 0), (-1, -2), (0, -1)])
    return p.apply(f"move_channels {ends}", lambda xp, x: xp.moveaxis(x, *ends), x)


def complex_product(p, x):
    x = convert(p, at_most(p, convert(p, x, np.float32), 100), np.complex64)
    return p.apply("complex_product", lambda xp, a, b: (a * b.conj() + a).imag + 1j * b.real, x, partner(p, x))


def costly_function(p, x):
    """A CPU looks it up in a table, if the tensor is large."""
    x = convert(p, x, p.pick([bf16, np.float16, np.int16, np.int8, np.uint8]))
    x = p.apply("repeat", lambda xp, x: xp.stack([x] * 4), x) if x.arrays[0].size < 600_000 else x
    dtype, modulus = p.pick([x.dtype, np.float32]), p.operand(x, lambda _: [], x.dtype, 5, 9)

    def function(xp, x, modulus):
        remainder = np.fmod if xp is np else lax.rem
        return (remainder(remainder(x, x.dtype.type(31)), modulus) + remainder(x, x.dtype.type(3))).astype(dtype)

    return p.apply("costly_function", function, x, modulus)


TUPLE_STEPS = [
    *[mix_members, interleave, upsample, move_channels, normalize, flip] * 2,
    *[complex_product, costly_function, arithmetic, reduction, argmax, convert, cut, pad],
]
