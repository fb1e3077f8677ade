"""stablehlo.convert between every pair of real and integer types."""

import ml_dtypes
import numpy as np
import pytest
from number_samples import (
    FLOATS,
    INTEGERS,
    NARROW_FLOATS,
    assert_same,
    every_value,
    notable_floats,
    random_bits,
    round_once,
    wrap,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
TYPES = [np.bool_, *INTEGERS, *FLOATS]


def saturate(x, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([0 if v != v else int(min(max(v, low), high)) for v in x.tolist()], dtype)


def round_integer(value, dtype):
    """To the type's precision, in integer arithmetic."""
    dropped = max(abs(value).bit_length() - ml_dtypes.finfo(dtype).nmant - 1, 0)
    kept, rest = divmod(value, 1 << dropped)
    return float((kept + (2 * rest + kept % 2 > 1 << dropped)) << dropped)


def floats_near_boundaries(dtype):
    if np.dtype(dtype).itemsize == 1:
        return every_value(dtype)
    points = [2.0 ** np.arange(-1, 66)]
    for narrow in NARROW_FLOATS:
        values = np.unique(np.abs(every_value(narrow).astype(np.float64)))
        values = values[np.isfinite(values)]
        ties = (values + np.r_[values[1:], 2 * values[-1] - values[-2]]) / 2
        points += [ties[:20], ties[:: ties.size // 50 | 1], ties[-3:]]
    x = np.concatenate(points).astype(dtype)
    x = np.concatenate([x, np.nextafter(x, dtype(0)), np.nextafter(x, dtype(np.inf))])
    # The last is a NaN whose payload would carry into the sign.
    return np.concatenate([x, -x, notable_floats(dtype), random_bits(dtype, 300), wrap([-1], dtype)])


@pytest.mark.parametrize("source", FLOATS)
def test_floats_round_once_or_saturate(machine, source):
    x = floats_near_boundaries(source)
    exact = x.astype(np.float64)
    for dtype, got in zip(TYPES, machine.apply([("convert", t) for t in TYPES], x), strict=True):
        convert = round_once if dtype in FLOATS else saturate if dtype in INTEGERS else np.ndarray.astype
        assert_same(got, convert(exact, dtype), dtype.__name__)


@pytest.mark.parametrize("source", [np.bool_, *INTEGERS])
def test_integers_round_once_or_wrap(machine, source):
    ties = [
        (1 << top) + (odd << top >> bits) for top in range(64) for bits in (3, 4, 8, 11, 24, 53) for odd in (0, 1, 3)
    ]
    x = wrap({sign * (tie + nudge) for tie in ties for sign in (1, -1) for nudge in (-1, 0, 1)}, np.int64)
    x = np.unique(x.astype(source))
    for dtype, got in zip(TYPES, machine.apply([("convert", t) for t in TYPES], x), strict=True):
        if dtype in FLOATS:
            want = np.float64([round_integer(int(v), dtype) for v in x]).astype(dtype)
        else:
            want = x.astype(dtype)
        assert_same(got, want, dtype.__name__)


@pytest.mark.parametrize("dtype", NARROW_FLOATS)
def test_every_narrow_float_widens_exactly(machine, dtype):
    x = every_value(dtype)
    assert_same(machine.apply([("convert", np.float32)], x)[0], x.astype(np.float32))
