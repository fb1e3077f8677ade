"""The steps of large_programs.py that have a user's own reducer, large windows, a pool's gradient or random bits."""

import math

import jax
import numpy as np
from jax import lax
from large_steps import (
    along,
    any_axis,
    any_dim,
    at_most,
    bf16,
    convert,
    exact,
    line_axes,
    line_axis,
    number,
    replaced,
    some_axes,
    summable,
)


def compose_affine(first, second):
    """Each pair stands for the map t -> scale * t + offset. Integers wrap, so any grouping gives the same bits."""
    return first[0] * second[0], first[1] * second[0] + second[1]


def affine_fold(p, x):
    """The reducer does not commute, and its inits are no identity."""
    axes = some_axes(p, x)
    x = convert(p, x, p.pick([np.int32, np.uint32, np.int64]))
    inits = x.dtype.type(3), x.dtype.type(5)

    def function(xp, x):
        if xp is not np:
            return lax.reduce((x | 1, x), inits, compose_affine, axes)[1]
        kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
        lines = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(*kept, -1)
        offsets = np.concatenate([np.full((*kept, 1), inits[1]), lines], -1)
        scales = np.concatenate([lines | 1, np.ones((*kept, 1), x.dtype)], -1)
        return (offsets * np.flip(np.flip(scales, -1).cumprod(-1, x.dtype), -1)).sum(-1, x.dtype)

    return p.apply(f"affine_fold {axes}", function, x)


def latest_multiple(p, x):
    """A cumulative window, forwards or backwards, that keeps the last multiple of 16 other than 0.

    An init other than 0 is no identity, so it shows which windows have padding.
    """
    axis, backwards, init = line_axis(p, x), p.one_in(2), p.pick([0, 1])
    x = number(p, x)

    def function(xp, x):
        length, zero, start = x.shape[axis], x.dtype.type(0), x.dtype.type(init)
        x = xp.where(x.astype(np.int32) % 16 == 0, x, zero)
        if xp is not np:
            ones, none = [1] * x.ndim, [(0, 0)] * x.ndim
            padding = replaced(none, axis, (0, length - 1) if backwards else (length - 1, 0))
            window = replaced(ones, axis, length)
            return lax.reduce_window(x, start, lambda a, b: lax.select(b == 0, a, b), window, ones, padding)
        positions = np.indices(x.shape, sparse=True)[axis]
        found = np.where(x != 0, positions, -1)
        last = found.max(axis, keepdims=True) if backwards else np.maximum.accumulate(found, axis)
        is_kept = last >= (positions if backwards else 0)
        if backwards and init:
            is_kept &= positions == 0
        return np.where(is_kept, np.take_along_axis(x, last, axis), start)

    return p.apply(f"latest_multiple {axis} {backwards=} {init=}", function, at_most(p, x, 30_000))


def running_balance(p, x):
    """A cumulative sum that never falls below 0. The reducer is not associative, so the order must be kept."""
    axis = any_axis(p, x)
    length = x.shape[axis]
    p.require(x.is_static(axis) and length * x.arrays[0].size <= 10_000_000)
    x = at_most(p, convert(p, x, p.pick([np.float32, np.int32])), 100)

    def function(xp, x):
        if xp is np:
            totals = x.cumsum(axis, x.dtype)
            return totals - np.minimum.accumulate(totals.clip(max=0), axis)
        ones, padding = [1] * x.ndim, replaced([(0, 0)] * x.ndim, axis, (length - 1, 0))
        window = replaced(ones, axis, length)
        return lax.reduce_window(x, x.dtype.type(0), lambda a, b: (a + b).clip(0), window, ones, padding)

    return p.apply(f"running_balance {axis}", function, x)


def tiles(p, x):
    """Sums or maxima of windows that do not overlap: whole lines, or tiles with or without gaps and padding."""
    axes = line_axes(p, x, some_axes(p, x)[:2])
    sizes = {axis: any_dim(p, x.shape[axis]) for axis in axes if x.is_static(axis) and not p.one_in(3)}
    gap, low, name = p.pick([0, 0, 1]), p.pick([0, 0, 2]), p.pick(["sum", "max"])
    x = summable(p, x, math.prod(x.shape[axis] for axis in axes))

    def function(xp, x):
        window = [sizes.get(axis, size if axis in axes else 1) for axis, size in enumerate(x.shape)]
        strides = [sizes[axis] + gap if axis in sizes else 1 for axis in range(x.ndim)]
        padding = [(low * (axis in sizes), 0) for axis in range(x.ndim)]
        init = x.dtype.type(0)
        if xp is not np:
            return lax.reduce_window(x, init, lax.add if name == "sum" else lax.max, window, strides, padding)
        views = np.lib.stride_tricks.sliding_window_view(np.pad(exact(np, x), padding), window)
        chosen = views[tuple(slice(None, None, stride) for stride in strides)]
        return getattr(chosen, name)(tuple(range(x.ndim, 2 * x.ndim)), initial=0).astype(x.dtype)

    return p.apply(f"tiles {name} {axes} {sizes} {gap=} {low=}", function, x)


def pool_gradient(p, x):
    x = at_most(p, convert(p, x, p.pick([np.float32, bf16])), 100)
    axis = any_axis(p, x)
    size = p.pick([2, 3, 3, 5, 40, any_dim(p, x.shape[axis])])
    stride = p.pick([1, 2, size, size + 1]) if size <= 40 else size
    low, high = p.between(0, 1), p.between(0, 1)
    p.require(min(array.shape[axis] for array in x.arrays) >= size)

    def pool(x):
        window, strides = (replaced([1] * x.ndim, axis, n) for n in (size, stride))
        padding = replaced([(0, 0)] * x.ndim, axis, (low, high))
        return lax.reduce_window(x, x.dtype.type(-np.inf), lax.max, window, strides, padding)

    def function(xp, x):
        if xp is not np:
            pooled, pull_back = jax.vjp(pool, x)
            return pull_back(pooled)[0]
        padded = np.pad(exact(np, x), replaced([(0, 0)] * x.ndim, axis, (low, high)), constant_values=-np.inf)
        windows = np.lib.stride_tricks.sliding_window_view(padded, size, axis)[along(axis, slice(None, None, stride))]
        places = np.indices(windows.shape[:-1], sparse=True)
        total = np.zeros_like(padded)
        np.add.at(total, replaced(places, axis, places[axis] * stride + windows.argmax(-1)), windows.max(-1))
        return total[along(axis, slice(low, low + x.shape[axis]))].astype(x.dtype)

    p.require(size > 1 and (x.is_static(axis) or size <= 3))
    return p.apply(f"pool_gradient {axis} {size} {stride} {low} {high}", function, x)


def dropout(p, x):
    """NumPy has no such generator, so the bits that are wanted come from XLA."""
    x = number(p, x)
    algorithm, dtype = p.pick(list(lax.RandomAlgorithm)), p.pick([np.uint8, np.uint32, np.uint32, np.uint64])
    key = p.operand(x, lambda _: [4], np.uint32, -(2**31), 2**31 - 1)

    def function(xp, x, key):
        bits = xp.asarray(lax.rng_bit_generator(key, x.shape, dtype, algorithm)[1])
        return xp.where(bits % 5 == 0, xp.zeros((), x.dtype), x)

    return p.apply(f"dropout {algorithm} {dtype.__name__}", function, x, key)


FOLD_STEPS = [affine_fold, latest_multiple, running_balance, tiles, pool_gradient, dropout]
