"""What goes wrong when a reduction is spread over lanes, threads and blocks."""

import itertools

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

import kcall

bf16 = ml_dtypes.bfloat16
# Within a vector, a warp and a block; reloaded; and split over blocks.
LENGTHS = [3, 70, 1500, 70_001, 300_007]


def one_per_row(length, background, value, dtype=np.float32):
    """Rows that each hold `value` once, at an end or beside a power of two."""
    places = sorted({p % length for p in (0, 1, 31, 32, 1024, 16383, length // 2, -2, -1)})
    if length > 100_000:
        places = places[-3:]
    x = np.full((len(places), length), background, dtype)
    x[range(len(places)), places] = value
    return x, places


@pytest.mark.parametrize("length", LENGTHS)
def test_one_nan_anywhere_reaches_the_extremes(run, length):
    x, places = one_per_row(length, 2, np.nan)
    *extremes, first_max, first_min = run(
        lambda x, t: (x.max(1), t.min(0), x.max(), x.argmax(1), t.argmin(0)), x, x.T.copy()
    )
    assert all(np.isnan(extreme).all() for extreme in extremes)
    assert first_max.tolist() == first_min.tolist() == places


@pytest.mark.parametrize("dtype", [np.float32, bf16, np.int8])
@pytest.mark.parametrize("shape", [(5, 77), (3, 70_001)])
def test_argmax_gives_the_first_of_equals_and_of_nans(run, rng, dtype, shape):
    x = rng.integers(-2, 3, shape).astype(dtype)
    x[0, : shape[1] // 2] = 0
    if dtype != np.int8:
        x[1, shape[1] // 3 :: 7] = np.nan
        x[2] = -np.inf
    rows, columns, overall = run(lambda x: (x.argmax(1), x.argmin(0), x.argmax()), x)
    x = x.astype(np.float32)
    assert_array_equal(rows, x.argmax(1))
    assert_array_equal(columns, x.argmin(0))
    assert overall == x.argmax()


@pytest.mark.parametrize("length", LENGTHS[:4])
def test_negative_zero_is_below_positive_zero(run, length):
    x, _ = one_per_row(length, -0.0, 0.0)

    def extremes(x, all_negative):
        return (
            x.max(1),
            (-x).min(1),
            all_negative.max(),
            all_negative.sum(),
            lax.reduce(all_negative, np.float32(-0.0), lambda a, b: a + b, [0]),
        )

    signs = [np.unique(np.signbit(r)).tolist() for r in run(extremes, x, np.full(length, -0.0, np.float32))]
    assert signs == [[False], [True], [True], [False], [True]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, bf16])
def test_extremes_of_every_mix_of_special_values(cpu_machine, rng, dtype):
    ordered = np.array([-np.inf, -2, -1e-7, -0.0, 0.0, 1e-7, 2, np.inf, np.nan, -np.nan]).astype(dtype)
    # Each line draws from three of them, so some have one sign only.
    ranks = np.take_along_axis(rng.integers(10, size=(2000, 3)), rng.integers(3, size=(2000, 70)), 1)
    x, has_nan = ordered[ranks], ranks.max(1) >= 8
    with jax.enable_x64():
        module = jax.jit(lambda x, y: (x.max(1), x.min(1), y.max(0), y.min(0))).lower(x, x.T).as_text()
    for got, rank in zip(cpu_machine.run(module, x, x.T.copy()), [ranks.max(1), ranks.min(1)] * 2, strict=True):
        assert np.isnan(got[has_nan]).all()
        assert got[~has_nan].tobytes() == ordered[rank][~has_nan].tobytes()


@pytest.mark.parametrize("length", [5, 3000, 40_000])
def test_masked_rows_of_a_softmax_stay_apart(run, length):
    x = np.full((3, length), -np.inf, np.float32)
    x[0, -1] = 5
    x[2, [0, -1]] = -3e38
    p, log_sum = run(lambda x: (jax.nn.softmax(x), jax.nn.logsumexp(x, 1)), x)
    want = np.zeros_like(x)
    want[0, -1], want[1], want[2, [0, -1]] = 1, np.nan, 0.5
    assert_array_equal(p, want)
    assert_array_equal(log_sum, np.float32([5, -np.inf, -3e38]))


@pytest.mark.parametrize("dtype", [np.float16, bf16])
def test_narrow_floats_are_added_in_f32(run, dtype):
    def totals(x):
        zero = np.zeros((), dtype)
        window = lax.reduce_window(x, zero, lax.add, (1, 3000), (1, 3000), "VALID")
        return (
            lax.reduce(x, zero, lax.add, [1]),
            lax.reduce(x.T, zero, lax.add, [0]),
            x @ x[0],
            window.sum(1),
            lax.cumsum(x, 1),
        )

    *sums, running = run(totals, np.ones((2, 6000), dtype))
    assert [s.tolist() for s in sums] == [[dtype(6000)] * 2] * 4
    assert_array_equal(running[1], np.arange(1, 6001).astype(dtype))


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 1), (1, 2), (0, 2)])
def test_long_sums_keep_their_accuracy(run, axes):
    """Added one by one, a million tenths are off by one part in a hundred."""
    shape = [1021 if axis in axes[-2:] else 2 for axis in range(3)]
    a, b = np.full(shape[:2], 0.05, np.float32), np.full(shape[1:], 0.05, np.float32)
    got = run(lambda a, b: (a[:, :, None] + b).sum(axes), a, b)
    assert_allclose(got, np.prod([shape[axis] for axis in axes]) * float(np.float32(0.1)), rtol=4e-6)


@pytest.mark.parametrize("length", [200_000, 131_101])
def test_a_long_cumulative_sum_keeps_its_accuracy(run, length):
    x = np.full(length, 0.1, np.float32)
    want = np.cumsum(x, dtype=np.float64)
    row, column = run(lambda x: (x.cumsum(), jnp.stack([x, x], 1).cumsum(0)), x)
    assert_allclose(row, want, rtol=1e-5)
    assert_allclose(column[:, 1], want, rtol=1e-5)


@pytest.mark.parametrize("length", [1, 9, 5000, 300_007])
def test_an_init_takes_part_once(run, length):
    def reduce(x, init):
        return [lax.reduce(x, init, op, [0]) for op in (lax.add, lax.mul, lax.bitwise_xor, lax.max, lax.bitwise_or)]

    assert run(reduce, np.ones(length, np.int32), np.int32(6)) == [length + 6, 6, 6 ^ length % 2, 6, 7]


def test_an_empty_axis_gives_the_init(run):
    def reduce(x, init):
        return lax.reduce(x, init, lax.min, [1]), x.prod((0, 1)), (x < 0).any(1), x @ x.T, x.cumsum(1), x.sum(0)

    least, product, found, gram, running, sums = run(reduce, np.zeros((2, 0), np.float32), np.float32(-7))
    assert (least.tolist(), product, found.tolist(), gram.tolist()) == ([-7, -7], 1, [False, False], [[0, 0], [0, 0]])
    assert (running.shape, sums.shape) == ((2, 0), (0,))


@pytest.mark.parametrize("length", [6, 2500])
def test_a_reducer_that_does_not_commute_keeps_its_order(run, rng, length):
    x = rng.integers(0, 50, (3, length), dtype=np.int32)
    got = run(lambda x: lax.reduce(x, np.int32(1), lambda total, digit: total * 31 + digit, [1]), x)
    want = np.ones(3, np.int32)
    for digits in x.T:
        want = want * 31 + digits
    assert_array_equal(got, want)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("axis", [0, 1])
def test_cumulative_ops_run_either_way_along_either_axis(run, rng, axis, reverse):
    x = rng.integers(-9, 9, (37, 1100)).astype(np.float32)
    x[20, 600] = np.nan
    ops = {lax.cumsum: np.add, lax.cummax: np.maximum, lax.cummin: np.minimum, lax.cumlogsumexp: np.logaddexp}
    flip = (lambda x: np.flip(x, axis)) if reverse else (lambda x: x)
    for got, ufunc in zip(run(lambda x: [op(x, axis, reverse) for op in ops], x), ops.values(), strict=True):
        with np.errstate(invalid="ignore"):
            assert_allclose(got, flip(ufunc.accumulate(flip(x).astype(np.float64), axis)), rtol=1e-5, atol=1e-6)


def test_a_reduction_can_have_more_than_2_to_the_31_elements(run, main_machine):
    if main_machine.device != "cpu":
        pytest.skip("too slow for the simulator, which runs 64-bit indices in the random graphs")
    rows, columns = np.zeros(17_000, np.int8), np.zeros(2**17, np.int8)
    rows[-2], columns[17] = 1, 2
    assert run(lambda a, b: (a[:, None] + b).argmax(), rows, columns) == 16_998 * 2**17 + 17


@pytest.mark.parametrize("length", [5, 3000])
def test_a_backward_window_starts_from_its_init(run, length):
    def keep(total, element):
        return lax.select(element == 0, total, element)

    def last_nonzero(x):
        return lax.reduce_window(x, np.float32(0), keep, (1, length), (1, 1), [(0, 0), (0, length - 1)])

    x = np.full((2, length), -0.0, np.float32)
    x[1, 2] = 7
    want = np.zeros_like(x)
    want[1, :3] = 7
    assert_array_equal(run(last_nonzero, x).view(np.uint32), want.view(np.uint32))


@pytest.mark.parametrize(("length", "excess"), [(3, 0), (3, 1), (40_000, 0)])
@pytest.mark.parametrize(
    "step",
    [lambda a, b: lax.select(b != 0, b, a), lambda a, b: lax.select(abs(a) > abs(b), a, b)],
    ids=["last nonzero", "last largest"],
)
def test_a_backward_window_ends_with_its_init_only_where_it_is_padded(run, step, length, excess):
    def windows(x):
        size = length + excess
        return lax.reduce_window(x, np.int32(1), step, (size, 1), (1, 1), [(0, size - 1), (0, 0)])

    x = np.full((length, 2), -1, np.int32)
    want = np.ones_like(x)
    want[0] = 1 if excess else -1
    assert_array_equal(run(windows, x), want)


@pytest.mark.parametrize("length", [8, 1000])
@pytest.mark.parametrize(
    "step", [lambda a, b: a + abs(b), lambda a, b: (a + b).clip(0), lambda a, b: (a + b).clip(max=10)]
)
def test_a_cumulative_window_keeps_the_order_of_a_reducer_that_is_not_associative(run, rng, step, length):
    x = rng.integers(-9, 10, length).astype(np.float32)
    got = run(lambda x: lax.reduce_window(x, np.float32(0), step, (length,), (1,), [(length - 1, 0)]), x)
    assert_array_equal(got, list(itertools.accumulate(x, step, initial=np.float32(0)))[1:])


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        *itertools.product([lax.cumsum, lax.cumprod, lax.cummax], [np.float32, bf16, np.complex64]),
        *itertools.product([lax.cumlogsumexp], [np.float32, bf16]),
    ],
)
def test_each_of_jaxs_cumulative_ops_becomes_a_scan(op, dtype):
    module = jax.jit(lambda x: op(x, 0)).lower(np.zeros(3000, dtype)).as_text()
    assert "the cumulative" in str(kcall.compile(module, targets=["cpu"]).describe())


def max_with_index(first, second):
    return jnp.maximum(first[0], second[0]), jnp.where(first[0] >= second[0], first[1], second[1])


def merge_moments(first, second):
    """Each side has a count, a mean and a sum of squared deviations."""
    count, step = first[0] + second[0], second[1] - first[1]
    share = second[0] / count
    return count, first[1] + step * share, first[2] + second[2] + step * step * first[0] * share


def merge_softmax(first, second):
    """Each side has a maximum, and a sum of exponentials relative to it."""
    top = jnp.maximum(first[0], second[0])
    return top, first[1] * jnp.exp(first[0] - top) + second[1] * jnp.exp(second[0] - top)


def merge_means(first, second):
    count = first[0] + second[0]
    return count, (first[0] * first[1] + second[0] * second[1]) / count


def launches(function, *operands):
    program = kcall.compile(jax.jit(function).lower(*operands).as_text(), targets=["cpu"])
    return len(program.describe()["executables"][0]["steps"])


@pytest.mark.parametrize(
    ("reducer", "operands", "is_associative"),
    [
        (max_with_index, 2, True),
        (merge_moments, 3, True),
        (merge_softmax, 2, True),
        (merge_means, 2, True),
        (lambda a, b: (jnp.hypot(a[0], b[0]),), 1, True),
        (lambda a, b: (jnp.where(jnp.abs(a[0]) >= jnp.abs(b[0]), a[0], b[0]),), 1, True),
        (lambda a, b: (jnp.logaddexp(a[0], b[0]),), 1, True),
        (lambda a, b: (jnp.sqrt(a[0] * a[0] + b[0] * b[0]),), 1, True),
        (lambda a, b: (a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]), 2, True),
        (lambda a, b: (a[0] + b[0] * b[0],), 1, False),
        (lambda a, b: (a[0] + jnp.exp(b[0]),), 1, False),
        (lambda a, b: (a[0] + jax.scipy.special.erf(b[0]),), 1, False),
        (lambda a, b: (0.999 * a[0] + b[0],), 1, False),
        (lambda a, b: (a[0] + 1e-20 * b[0],), 1, False),
        (lambda a, b: (jnp.minimum(a[0] + b[0], 1e6),), 1, False),
        (lambda a, b: (jnp.maximum(a[0], jnp.abs(b[0])) + (b[0] == 1000),), 1, False),
    ],
)
def test_only_an_associative_reducer_becomes_a_tree(reducer, operands, is_associative):
    def function(*xs):
        return lax.reduce(xs, (np.float32(1),) * operands, reducer, [0])

    assert (launches(function, *[np.zeros(5000, np.float32)] * operands) > 1) == is_associative
    assert launches(function, *[np.zeros(256, np.float32)] * operands) == 1


def test_a_count_is_not_tried_with_negative_values(run, rng):
    def welford(first, second):
        count, step = first[0] + second[0], second[1] - first[1]
        share = jnp.where(count > 0, second[0] / count, 0)
        return count, first[1] + step * share, first[2] + second[2] + step * step * first[0] * share

    def moments(x, weights=None):
        weights = jnp.ones_like(x) if weights is None else weights
        return lax.reduce((weights, x, jnp.zeros_like(x)), (np.float32(0),) * 3, welford, [0])

    x = rng.normal(3, 2, 5000).astype(np.float32)
    assert launches(moments, x) > 1
    assert launches(moments, x, x) == 1
    np.testing.assert_allclose(run(moments, x), [5000, x.mean(), 5000 * x.var()], rtol=1e-5)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_tree_keeps_the_order_and_takes_the_inits_once(main_machine, rng, axis):
    def compose(first, second):
        return first[0] * second[0], first[1] * second[0] + second[1]

    def function(x):
        return lax.reduce((x | 1, x), (np.int32(3), np.int32(5)), compose, [axis])

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 3" if axis == 0 else "3, n"), np.int32)
    symbolic = jax.export.export(jax.jit(function))(spec).mlir_module()
    for length in (1, 16, 256, 257, 4096, 70_001):
        lines = rng.integers(-(2**31), 2**31, (length, 3), np.int32)
        scales = np.concatenate([np.full((1, 3), 3, np.int32), lines | 1, np.ones((1, 3), np.int32)])
        later = scales[::-1].cumprod(0, np.int32)[::-1]
        want = later[0], 5 * later[1] + (lines * later[2:]).sum(0, np.int32)
        x = np.ascontiguousarray(lines.T if axis else lines)
        assert_array_equal(main_machine.run(symbolic, x), want)
        assert_array_equal(main_machine.run(jax.jit(function).lower(x).as_text(), x), want)


def test_a_trees_bits_depend_only_on_the_length(main_machine, rng):
    def function(x):
        return lax.reduce(x, np.float32(0.5), lambda a, b: a + b + a * b, [1])

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, n"), np.float32)
    symbolic = jax.export.export(jax.jit(function))(spec).mlir_module()
    for length in (200, 5000):
        x = rng.normal(0, 1e-2, (37, length)).astype(np.float32)
        (batch,) = main_machine.run(symbolic, x)
        assert_allclose(batch, 1.5 * (1 + x.astype(np.float64)).prod(1) - 1, rtol=1e-4, atol=1e-5)
        assert_array_equal(main_machine.run(jax.jit(function).lower(x[:1]).as_text(), x[:1])[0], batch[:1])


@pytest.mark.parametrize("shape", [(200_003,), (9001, 3)])
def test_a_long_scan_may_have_any_reducer(run, rng, shape):
    def last_nonzero(x):
        rest = x.ndim - 1
        window, padding = (len(x), *[1] * rest), [(len(x) - 1, 0), *[(0, 0)] * rest]
        return lax.reduce_window(x, np.int32(0), lambda a, b: lax.select(b == 0, a, b), window, [1] * x.ndim, padding)

    x = rng.integers(1, 1000, shape, np.int32) * (rng.random(shape) < 1e-3)
    latest = np.maximum.accumulate(np.where(x != 0, np.indices(shape)[0], 0))
    assert_array_equal(run(last_nonzero, x), np.take_along_axis(x, latest, 0))
    assert launches(last_nonzero, x) > 1


def test_a_window_over_whole_rows_is_a_rows_sum(run, rng):
    def function(x):
        return lax.reduce_window(x, np.float32(0), lax.add, (1, 3000), (1, 1), "VALID")[:, 0], x.sum(1)

    window, plain = run(function, rng.normal(size=(5, 3000)).astype(np.float32))
    assert_array_equal(window, plain)
