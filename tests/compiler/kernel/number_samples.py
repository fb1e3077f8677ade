"""Operands and exact comparisons for the tests of arithmetic."""

import ml_dtypes
import numpy as np

NARROW_FLOATS = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, np.float16, ml_dtypes.bfloat16]
FLOATS = [*NARROW_FLOATS, np.float32, np.float64]
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]


def bits_type(dtype):
    return np.dtype(f"u{np.dtype(dtype).itemsize}")


def every_value(dtype):
    return np.arange(256 ** np.dtype(dtype).itemsize).astype(bits_type(dtype)).view(dtype)


def random_bits(dtype, count, seed=0):
    return np.frombuffer(np.random.default_rng(seed).bytes(count * np.dtype(dtype).itemsize), dtype).copy()


def notable_floats(dtype):
    info = ml_dtypes.finfo(dtype)
    sizes = np.float64([0, info.smallest_subnormal, info.tiny, 0.5, 1, 1.5, 2, 2.5, 3, info.max, np.inf, np.nan])
    return np.r_[sizes, -sizes].astype(dtype)


def wrap(values, dtype):
    """Python integers, modulo the type's range."""
    return np.array([v % 256 ** np.dtype(dtype).itemsize for v in values], bits_type(dtype)).view(dtype)


def all_pairs(a, b):
    return np.repeat(a, b.size), np.tile(b, a.size)


def round_once(x, dtype):
    """The f64 `x` rounded to nearest even. Some of NumPy's conversions go through f32, and so round twice."""
    info = ml_dtypes.finfo(dtype)
    if info.bits == 64:
        return x
    spacing = np.exp2(np.maximum(np.frexp(x)[1] - 1, info.minexp) - float(info.nmant))
    return (np.rint(x / spacing) * spacing).astype(dtype)


def assert_same(got, want, what=""):
    """The same bits, except that any NaN will do for another."""
    assert got.dtype == want.dtype, what
    same = got.view(bits_type(got.dtype)) == want.view(bits_type(want.dtype))
    wrong = np.flatnonzero(~same & ~((got != got) & (want != want)))
    assert not wrong.size, f"{what}: at {wrong[:5]} got {got[wrong[:5]]}, want {want[wrong[:5]]}"
