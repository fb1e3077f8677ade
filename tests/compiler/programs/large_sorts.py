"""The steps of large_programs.py that sort."""

import math

import jax
import numpy as np
from jax import lax
from large_steps import NUMBER_TYPES, along, any_dim, at_most, convert, line_axis, number

# The simulator would take too long over more.
MOST_SORTED = 1_000_000


def sort_axis(p, x):
    p.require(x.arrays[0].size <= MOST_SORTED)
    return line_axis(p, x)


def comparable(x):
    """NumPy sorts only its own types."""
    return x if x.dtype.kind in "biuc" else x.astype(np.float64)


def order_of(x, axis, descending=False):
    """A stable argsort, which puts NaN last if it ascends."""
    if not descending:
        return np.argsort(comparable(x), axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(order_of(np.flip(x, axis), axis), axis)


def any_keys(p, x, with_nan):
    """A new operand of `x`'s shape: of a few values or of most of its type's bits, and perhaps already in order."""
    dtype = np.dtype(p.pick(NUMBER_TYPES))
    most = p.pick([1, 100, 30_000, 30_000 if dtype == np.float16 else 2**31 - 1])
    keys = p.operand(x, lambda shape: shape, dtype, -most, most)
    pattern = p.pick(["random", "random", "random", "ascending", "descending"])
    for array in keys.arrays:
        flat = array.reshape(-1)
        if dtype.itemsize == 8 and most > 30_000:
            flat *= p.rng.integers(1, 2**31, flat.size).astype(dtype)
        if pattern != "random":
            flat[:] = flat[order_of(flat, 0, pattern == "descending")]
        if with_nan and dtype.kind not in "iu":
            specials = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]).astype(dtype)
            flat[p.rng.integers(flat.size, size=flat.size // 50)] = p.rng.choice(specials, flat.size // 50)
    return keys


def sort(p, x):
    axis, descending = sort_axis(p, x), p.one_in(3)

    def function(xp, x):
        if xp is np:
            return np.take_along_axis(x, order_of(x, axis, descending), axis)
        return xp.sort(x, axis, descending=descending)

    return p.apply(f"sort {axis} {descending=}", function, x)


def argsort(p, x):
    axis, descending = sort_axis(p, x), p.one_in(3)

    def function(xp, x):
        return order_of(x, axis, descending) if xp is np else xp.argsort(x, axis, descending=descending)

    return p.apply(f"argsort {axis} {descending=}", function, any_keys(p, x, p.one_in(2)) if p.one_in(2) else x)


def sort_by_keys(p, x):
    axis = sort_axis(p, x)
    keys = [any_keys(p, x, p.one_in(2)) for _ in range(p.pick([1, 1, 2, 3]))]

    def function(xp, x, *keys):
        if xp is np:
            return np.take_along_axis(x, np.lexsort([comparable(key) for key in keys[::-1]], axis), axis)
        return lax.sort((*keys, x), axis, num_keys=len(keys))[-1]

    return p.apply(f"sort_by_keys {axis}", function, x, *keys)


def top_k(p, x):
    axis = sort_axis(p, x)
    most = p.pick([1, 2, 5, 8, 50, any_dim(p, x.shape[axis])])
    has_own_keys = p.one_in(2)
    x = any_keys(p, x, with_nan=False) if has_own_keys else number(p, x)

    def top(xp, x):
        # top_k puts -0 below +0, and the steps before do not say which zero they give.
        x = xp.where(x == 0, xp.zeros((), x.dtype), x)
        if xp is np:
            order = order_of(x, axis, descending=True)[along(axis, slice(most))]
            return np.take_along_axis(x, order, axis), order
        k = jax.core.min_dim(most, x.shape[axis])
        if isinstance(k, int):
            return lax.top_k(x, k, axis=axis)
        # For a symbolic k, JAX writes the wrong result types unless the axis is the last.
        return [xp.swapaxes(y, axis, -1) for y in lax.top_k(xp.swapaxes(x, axis, -1), k)]

    values = p.apply(f"top_k {axis} {most}", lambda xp, x: top(xp, x)[0], x)
    if not has_own_keys and p.one_in(2):
        return values
    indices = p.apply(f"top_k indices {axis} {most}", lambda xp, x: top(xp, x)[1], x)
    if p.one_in(2):
        p.results.append(values)
    return indices


def twice_median(p, x):
    axis = sort_axis(p, x)
    p.require(x.is_static(axis) and math.prod(x.shape) > 1)
    x = at_most(p, convert(p, x, np.float32), 30_000)
    return p.apply(f"twice_median {axis}", lambda xp, x: 2 * xp.median(x, axis), x)


SORT_STEPS = [sort, argsort, sort_by_keys, top_k, top_k, twice_median]
