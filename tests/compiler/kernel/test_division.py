"""On CUDA, f32 quotients with one divisor share its reciprocal. They must still be correctly rounded."""

import jax
import numpy as np
import pytest
from number_samples import assert_same, notable_floats, random_bits

import kcall

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ONE = 1 << 23
# One quotient outside the proof sends its whole vector to the plain division, so a vector has just one numerator.
LANES = 4


@pytest.fixture(params=["sm_90"])
def cuda(cuda):
    """The GPU kit picks its tests by their target."""
    return cuda


def check(cuda, numerators, divisors):
    a, b = np.repeat(np.float32(numerators), LANES, axis=1), np.float32(divisors)
    program = kcall.compile(jax.jit(lambda a, b: a / b[:, None]).lower(a, b).as_text(), targets=["sm_90"])
    got = program(kcall.asarray(a, device=cuda), kcall.asarray(b, device=cuda)).numpy()
    assert_same(got.ravel(), (a / b[:, None]).ravel())


def near_midpoints(divisor):
    """The mantissas whose quotients by an odd mantissa are as close to a midpoint between floats as any can be."""
    residues = [sign * gap * pow(2, -bits, divisor) for bits in (24, 25) for gap in (1, 3) for sign in (1, -1)]
    return [ONE + (residue - ONE) % divisor for residue in residues]


def hard_mantissas(rng, count):
    """The error bound is tightest for the largest divisors."""
    divisors = np.r_[2 * ONE - 1 - 2 * np.arange(count), ONE + 1 + 2 * rng.integers(0, ONE // 2, count)]
    return np.float64([near_midpoints(int(b)) for b in divisors]) / ONE, divisors / ONE


def test_quotients_beside_a_midpoint(cuda, rng):
    check(cuda, *hard_mantissas(rng, 4000))


def test_the_largest_and_smallest_mantissas(cuda):
    """These include the three pairs that the proof in division.cc leaves out."""
    mantissas = np.r_[ONE + np.arange(32), 2 * ONE - 1 - np.arange(32)] / ONE
    check(cuda, np.tile(mantissas, (64, 1)), mantissas)


def test_every_pair_of_exponents(cuda, rng):
    a, b = hard_mantissas(rng, 2 * 277)
    scales = np.exp2(np.arange(-149, 128))
    numerators = a[:, np.arange(277) % a.shape[1]] * scales * rng.choice([-1, 1], (b.size, 277))
    check(cuda, numerators, b * np.tile(scales, 4) * rng.choice([-1, 1], b.size))


def test_special_values(cuda):
    edges = np.float32(np.exp2([-127, -126, -120, -100, 100, 126, 127]))
    values = np.r_[notable_floats(np.float32), edges, np.nextafter(edges, 0), -edges, random_bits(np.float32, 83)]
    check(cuda, np.tile(values, (values.size, 1)), values)


def test_mixed_vectors_and_constant_divisors(cuda, rng):
    def quotients(a, b):
        return a / b[:, None], *(a / np.float32(c) for c in (768, -0.1, 3e38, 1e-40, 0, np.inf))

    a, b = rng.standard_normal((64, 256), np.float32), rng.standard_normal(64, np.float32)
    a.flat[rng.integers(0, a.size, 4000)] = rng.choice(np.r_[notable_floats(np.float32), [0.0, -0.0] * 20], 4000)
    program = kcall.compile(jax.jit(quotients).lower(a, b).as_text(), targets=["sm_90"])
    results = program(kcall.asarray(a, device=cuda), kcall.asarray(b, device=cuda))
    for got, want in zip(results, quotients(a, b), strict=True):
        assert_same(got.numpy().ravel(), want.ravel())
