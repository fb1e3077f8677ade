"""The steps of the programs in large_programs.py. Each takes the program `p` and a value, and gives a new value."""

import math

import ml_dtypes
import numpy as np
from jax import lax

bf16 = ml_dtypes.bfloat16
USUAL_TYPES = [np.float32, np.float32, bf16, bf16, np.float16, np.int32]
NUMBER_TYPES = [*USUAL_TYPES, np.float64, np.int8, np.uint8, np.int16, np.uint16, np.uint32, np.int64]
# These are only moved and converted.
OTHER_TYPES = [np.bool_, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, np.complex64]
PACKED_TYPES = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float4_e2m1fn]
# Each of these floats holds every whole number below 120, or rounds it to another.
OTHER_TYPES += [*PACKED_TYPES, ml_dtypes.float8_e4m3, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz]

PRIMES = [3, 5, 7, 13, 31, 127, 257, 769, 1031, 4099, 12289, 50257]
# Sizes from real models, and those at which a schedule gives way to another.
REAL_SIZES = [2, 3, 4, 12, 14, 80, 85, 224, 270, 480, 768, 1000, 5120, 11008, 128256]
THRESHOLDS = [8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768, 65536, 131072, 262144]


def any_dtype(p):
    return p.pick(USUAL_TYPES if p.one_in(2) else NUMBER_TYPES + OTHER_TYPES)


def any_dim(p, most):
    near_thresholds = [size + p.pick([-1, 0, 0, 1]) for size in THRESHOLDS]
    sizes = p.pick([PRIMES, REAL_SIZES, near_thresholds, range(1, 10), [p.between(10, 3000)]])
    return p.pick([size for size in sizes if size <= most] or [1])


def divisors(n):
    small = [d for d in range(2, math.isqrt(n) + 1) if n % d == 0]
    return sorted({*small, *(n // d for d in small)})


def any_axis(p, x):
    p.require(x.rank > 0)
    return p.pick([x.rank - 1, p.between(0, x.rank - 1)])


def some_axes(p, x):
    return tuple(sorted({any_axis(p, x) for _ in range(p.pick([1, 1, 1, 2, 4]))}))


def shortest(x, axis):
    return min(array.shape[axis] for array in x.arrays)


def replaced(shape, axis, *sizes):
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def along(axis, index):
    return (*[slice(None)] * axis, index)


def is_integer(x):
    return np.dtype(x.dtype).kind in "iu"


def largest(x):
    return max(np.abs(array.astype(np.float64)).max() for array in x.arrays)


def number(p, x):
    """`x` in a type that has arithmetic."""
    if x.dtype == np.complex64:
        return p.apply("imag", lambda xp, x: x.imag, x)
    return convert(p, x, p.pick(USUAL_TYPES)) if x.dtype in OTHER_TYPES else x


def at_most(p, x, limit):
    """`x`, or a remainder of it if some magnitude is over `limit`."""
    if largest(x) <= limit:
        return x
    p.require(limit >= 1)
    modulus = x.dtype.type(min(limit + 1, 101))
    return p.apply("fmod", lambda xp, x: np.fmod(x, modulus) if xp is np else lax.rem(x, modulus), x)


def summable(p, x, count):
    """`x`, small enough that any `count` of its elements add up exactly."""
    x = number(p, x)
    if x.dtype == np.float16 and count > 256:  # The sum would overflow.
        x = convert(p, x, np.float32)
    return x if is_integer(x) else at_most(p, x, (60_000 if x.dtype == np.float16 else 2**24) // count)


def exact(xp, x):
    """NumPy would add narrow floats in their own type."""
    return x.astype(np.float64) if xp is np and x.dtype.kind not in "iu" else x


# Moving data


def transpose(p, x):
    order = tuple(p.rng.permutation(x.rank).tolist())
    return p.apply(f"transpose {order}", lambda xp, x: x.transpose(order), x)


def split_axis(p, x):
    axis = any_axis(p, x)
    common = math.gcd(*(array.shape[axis] for array in x.arrays))
    size = x.spec.shape[axis]
    factors = [d for d in [*divisors(common), common] if d > 1 and size % d == 0]
    p.require(factors)
    factor, order = p.pick(factors), p.pick([1, -1])
    return p.apply(
        "split", lambda xp, x: x.reshape(replaced(x.shape, axis, *(factor, x.shape[axis] // factor)[::order])), x
    )


def merge_axes(p, x):
    p.require(x.rank > 1)
    first = p.between(0, x.rank - 2)
    end = p.between(first + 2, min(first + 3, x.rank))
    return p.apply("merge", lambda xp, x: x.reshape(*x.shape[:first], math.prod(x.shape[first:end]), *x.shape[end:]), x)


def shuffle(p, x):
    """As in a pixel shuffle, a ViT's patches or the heads of attention."""
    for _ in range(p.between(1, 2)):
        x = split_axis(p, x)
    x = transpose(p, x)
    for _ in range(min(p.between(0, 2), x.rank // 2)):
        x = merge_axes(p, x)
    return x


def regroup(p, x):
    """A reshape whose axes have nothing to do with the operand's, and then a transpose."""
    p.require(all(x.is_static(axis) for axis in range(x.rank)))
    dims = [math.prod(x.shape)]
    for _ in range(p.between(1, 4)):
        factor = p.pick(divisors(dims[0]) or [1])
        dims = [dims[0] // factor, factor, *dims[1:]]
    return transpose(p, p.apply("reshape", lambda xp, x: x.reshape(dims), x))


def flip(p, x):
    axes = some_axes(p, x)
    return p.apply(f"flip {axes}", lambda xp, x: xp.flip(x, axes), x)


def cut(p, x):
    axis = any_axis(p, x)
    spare = shortest(x, axis) // 3 if x.is_static(axis) else 0
    part = slice(p.between(0, spare), -p.between(0, spare) or None, p.pick([1, 1, 2, 3]))
    return p.apply(f"slice {axis} {part}", lambda xp, x: x[along(axis, part)], x)


def pad(p, x):
    axes = some_axes(p, x)
    widths = [(p.between(0, 3), p.between(0, 3)) if axis in axes else (0, 0) for axis in range(x.rank)]
    return p.apply(f"pad {widths}", lambda xp, x: xp.pad(x, widths, constant_values=x.dtype.type(1)), x)


def concatenate(p, x):
    axis = any_axis(p, x)
    size, order = any_dim(p, x.shape[axis]), p.pick([1, -1])
    other = x if p.one_in(4) else p.operand(x, lambda shape: replaced(shape, axis, size))
    return p.apply(f"concatenate {axis}", lambda xp, *parts: xp.concatenate(parts[::order], axis), x, other)


def repeat(p, x):
    axis, count = p.between(0, x.rank), p.pick([2, 3, 5, 16])
    p.require(x.arrays[0].size * count <= 4_000_000)
    return p.apply(
        f"repeat {axis}",
        lambda xp, x: xp.broadcast_to(xp.expand_dims(x, axis), (*x.shape[:axis], count, *x.shape[axis:])),
        x,
    )


def take(p, x):
    axis = any_axis(p, x)
    count = any_dim(p, 2 * x.shape[axis])
    indices = p.operand(x, lambda _: [count], p.pick([np.int32, np.int64]), -2, x.shape[axis] + 1)
    return p.apply(f"take {axis}", lambda xp, x, i: xp.take(x, xp.maximum(i, 0), axis, mode="clip"), x, indices)


def window_at(p, x):
    """An axis, a size along it, and an operand that says where that window starts."""
    axis = any_axis(p, x)
    p.require(x.is_static(axis))
    size = p.between(-(-x.shape[axis] // 4), x.shape[axis])
    return axis, size, p.operand(x, lambda _: [], np.int32, 0, x.shape[axis] - size)


def dynamic_slice(p, x):
    axis, size, start = window_at(p, x)

    def function(xp, x, i):
        return x[along(axis, slice(i, i + size))] if xp is np else lax.dynamic_slice_in_dim(x, i, size, axis)

    return p.apply(f"dynamic_slice {axis}", function, x, start)


def dynamic_update(p, x):
    axis, size, start = window_at(p, x)

    def function(xp, x, update, i):
        if xp is not np:
            return lax.dynamic_update_slice_in_dim(x, update, i, axis)
        return np.concatenate([x[along(axis, slice(i))], update, x[along(axis, slice(i + size, None))]], axis)

    return p.apply(f"dynamic_update {axis}", function, x, p.operand(x, lambda s: replaced(s, axis, size)), start)


# Arithmetic


def convert(p, x, dtype=None):
    dtype = np.dtype(dtype or any_dtype(p))
    if x.dtype == np.complex64:
        x = number(p, x)
    if x.dtype in PACKED_TYPES or dtype in PACKED_TYPES:  # From i32, a 4-bit integer wraps in NumPy and JAX alike.
        x = p.apply("convert", lambda xp, x: x.astype(np.int32), at_most(p, x, 30_000))
    elif x.dtype in OTHER_TYPES and dtype in OTHER_TYPES:  # NumPy lacks some of these pairs.
        x = p.apply("convert", lambda xp, x: x.astype(np.float32), x)
    if x.dtype not in OTHER_TYPES and not (is_integer(x) and dtype.kind in "iu"):
        x = at_most(p, x, 120 if dtype.itemsize == 1 else 30_000)
    if dtype.kind == "u" and not is_integer(x):  # A negative float would saturate.
        x = p.apply("convert", lambda xp, x: x.astype(np.int32), x)
    return p.apply("convert", lambda xp, x: x.astype(dtype), x)


def dequantize(p, x):
    """Reads the bytes of `x` as pairs of 4-bit elements, with a power of two for each block of them."""
    p.require(x.rank > 0 and x.is_static(x.rank - 1))
    dtype, x = p.pick(PACKED_TYPES), convert(p, x, np.uint8)
    block = p.pick([size for size in divisors(2 * x.shape[-1]) if size <= 128] or [2])
    exponents = p.operand(x, lambda shape: [*shape[:-1], 2 * shape[-1] // block], np.uint8, 128, 131)

    def function(xp, x, exponents):
        pairs = np.stack([x & 15, x >> 4], -1).view(dtype) if xp is np else lax.bitcast_convert_type(x, dtype)
        scales = exponents.view(ml_dtypes.float8_e8m0fnu).astype(np.float32)
        blocks = pairs.astype(np.float32).reshape(*scales.shape, block) * scales[..., None]
        return blocks.reshape(*x.shape[:-1], 2 * x.shape[-1])

    return p.apply(f"dequantize {np.dtype(dtype)} {block}", function, x, exponents)


def partner(p, x):
    """A value of `x`'s type that broadcasts to its shape."""
    earlier = [v for v in p.values if v.spec == x.spec and v is not x]
    if earlier and p.one_in(2):
        return p.pick(earlier)
    whole = [p.one_in(2) for _ in x.shape]
    return p.operand(x, lambda shape: [size if kept else 1 for size, kept in zip(shape, whole, strict=True)])


def arithmetic(p, x):
    x = number(p, x)
    name = p.pick(["add", "subtract", "multiply", "maximum", "minimum"])
    operands = [x, partner(p, x)]
    if not is_integer(x):
        operands = [at_most(p, operand, 200) for operand in operands]
    return p.apply(name, lambda xp, a, b: getattr(xp, name)(a, b), *operands)


def quotient(p, x):
    """A CPU divides integers as floats, and must not multiply by the reciprocal of a divisor that a row shares."""
    p.require(x.rank > 0)
    x = convert(p, x, p.pick([np.int8, np.int16, np.uint16, np.int32]))
    divisor = p.operand(x, lambda shape: [*shape[:-1], 1], low=1, high=100)
    return p.apply("quotient", lambda xp, x, divisor: x // divisor, x, divisor)


def bias_and_narrow(p, x):
    """How most layers end. The result is returned, so that its stores lie between guard bytes."""
    p.require(x.rank > 0)
    x = at_most(p, convert(p, x, np.float32), 100)
    bias, dtype = p.operand(x, lambda shape: shape[-1:], low=-20, high=20), p.pick([bf16, bf16, np.int8, np.int16])
    p.results.append(p.apply("bias_and_narrow", lambda xp, x, bias: (x + bias).astype(dtype), x, bias))
    return p.results[-1]


def select(p, x):
    x = number(p, x)
    return p.apply("select", lambda xp, x, a, b: xp.where(x < a, x, b), x, partner(p, x), partner(p, x))


def triangle(p, x):
    first, second = any_axis(p, x), any_axis(p, x)

    def function(xp, x):
        def iota(axis):
            return xp.arange(x.shape[axis], dtype=np.int32).reshape(replaced([1] * x.ndim, axis, x.shape[axis]))

        return xp.where(iota(first) % 7 <= iota(second) % 5, x, xp.zeros((), x.dtype))

    return p.apply(f"triangle {first} {second}", function, x)


# Reductions


def count_along(x, axes):
    return math.prod(x.shape[axis] for axis in axes)


def line_axes(p, x, axes):
    """A GPU gives a block to each line of symbolic length, so very many would take the simulator minutes."""
    for axis in axes:
        p.require(x.is_static(axis) or all(array.size // array.shape[axis] <= 10_000 for array in x.arrays))
    return axes


def line_axis(p, x):
    return line_axes(p, x, [any_axis(p, x)])[0]


def reduction(p, x, keepdims=False, axes=None):
    axes, name = line_axes(p, x, axes or some_axes(p, x)), p.pick(["sum", "sum", "max", "min"])
    if name != "sum":
        return p.apply(f"{name} {axes}", lambda xp, x: getattr(x, name)(axes, keepdims=keepdims), number(p, x))
    return p.apply(
        f"sum {axes}",
        lambda xp, x: exact(xp, x).sum(axes, keepdims=keepdims).astype(x.dtype),
        summable(p, x, count_along(x, axes)),
    )


def normalize(p, x, axes=None):
    """As in a softmax or a norm, where each element needs its line's result."""
    x = number(p, x)
    total = reduction(p, x, keepdims=True, axes=axes)
    if not is_integer(x):
        x = at_most(p, x, 1000)
    return p.apply("subtract", lambda xp, x, total: x.astype(total.dtype) - total, x, total)


def normalize_rows(p, x):
    p.require(x.rank > 0)
    return normalize(p, x, (x.rank - 1,))


def argmax(p, x):
    axis, name = line_axis(p, x), p.pick(["argmax", "argmin"])
    return p.apply(f"{name} {axis}", lambda xp, x: getattr(exact(xp, x), name)(axis), number(p, x))


def cumulative(p, x):
    axis = line_axis(p, x)
    if p.one_in(3):
        return p.apply(
            f"cummax {axis}",
            lambda xp, x: np.maximum.accumulate(x, axis) if xp is np else lax.cummax(x, axis),
            number(p, x),
        )
    x = summable(p, x, x.shape[axis])
    return p.apply(f"cumsum {axis}", lambda xp, x: exact(xp, x).cumsum(axis).astype(x.dtype), x)


def max_pool(p, x):
    x = convert(p, x, p.pick([np.float32, bf16]))
    axis = any_axis(p, x)
    size, stride = p.between(2, 4), p.between(1, 3)
    p.require(x.is_static(axis) and x.shape[axis] >= size)

    def function(xp, x):
        if xp is np:
            end = x.shape[axis] - size + 1
            return np.maximum.reduce([x[along(axis, slice(i, end + i, stride))] for i in range(size)])
        window, strides = (replaced([1] * x.ndim, axis, n) for n in (size, stride))
        return lax.reduce_window(x, x.dtype.type(-np.inf), lax.max, window, strides, "VALID")

    return p.apply(f"max_pool {axis} {size} {stride}", function, x)


def product(p, x):
    p.require(x.rank > 0 and x.arrays[0].size <= 1_000_000)
    line_axes(p, x, [x.rank - 1])
    x = summable(p, convert(p, x, p.pick([np.float32, bf16])), 2 * x.shape[-1])
    columns = any_dim(p, 4_000_000 // x.arrays[0].size)
    form = p.pick(["x @ w", "x @ w.T", "einsum"])
    w = p.operand(x, lambda shape: [shape[-1], columns][:: 1 if form == "x @ w" else -1], low=-2, high=2)

    def function(xp, x, w):
        if form == "einsum" and xp is not np:
            return xp.einsum("...k,nk->...n", x, w)
        return (exact(xp, x) @ exact(xp, w if form == "x @ w" else w.T)).astype(x.dtype)

    return p.apply(form, function, x, w)


STEPS = [
    *[shuffle, regroup, transpose, arithmetic, convert, reduction, normalize, bias_and_narrow] * 3,
    *[split_axis, merge_axes, flip, cut, pad, concatenate, repeat, take, dynamic_slice, dynamic_update],
    *[select, triangle, argmax, cumulative, max_pool, product, dequantize, quotient],
]
ROW_STEPS = [normalize_rows, arithmetic, convert, bias_and_narrow, select, triangle, reduction, argmax, cumulative]
