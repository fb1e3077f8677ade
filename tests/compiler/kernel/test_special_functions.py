"""The special functions against mpmath: in f64, and where f32 is hardest. test_math.py has the rest of f32."""

import jax
import mpmath
import numpy as np
import pytest
from jax import lax
from scipy import special

INF, NAN = np.inf, np.nan


def check(machine, op, reference, *operands, rtol=4e-15, atol=0):
    operands = [np.float64(x).ravel() for x in np.meshgrid(*operands)]
    with mpmath.workdps(60):
        want = [float(mpmath.re(reference(*map(mpmath.mpf, row)))) for row in zip(*operands, strict=True)]
    np.testing.assert_allclose(machine.apply([op], *operands)[0], want, rtol=rtol, atol=atol)


def test_erf_inv(main_machine):
    x = np.r_[np.geomspace(1e-20, 0.5, 15), 1 - np.geomspace(2**-53, 0.5, 40)]
    check(main_machine, "chlo.erf_inv", mpmath.erfinv, np.r_[x, -x], rtol=1e-15)


def test_digamma(main_machine):
    x = np.r_[np.geomspace(1e-10, 1e15, 40), 1.4616321449683622, -1e-9, -0.5, -2.999999, -77.25, -1e9 - 0.125]
    check(main_machine, "chlo.digamma", mpmath.digamma, x, atol=2e-15)


def test_zeta(main_machine):
    check(main_machine, "chlo.zeta", mpmath.zeta, [1 + 2**-30, 1.5, 2, 7.25, 24], [2**-9, 0.5, 1, 9.5, 30])


def test_zeta_sums_the_terms_with_negative_bases(main_machine):
    def zeta(s, q):
        return sum((q + k) ** -s for k in range(200)) + mpmath.zeta(s, q + 200)

    check(main_machine, "chlo.zeta", zeta, [2, 3, 6], [-(2**-40), -0.25, -3.875, -150.125])


def test_polygamma(main_machine):
    def polygamma(n, x):
        return mpmath.psi(int(n), x)

    check(main_machine, "chlo.polygamma", polygamma, [0, 1, 2, 5, 11], [2**-6, 0.75, 3, 40, 1e6, -0.25, -20.375])


def test_bessel_i1e(main_machine):
    x = np.r_[np.geomspace(1e-30, 1e30, 21), np.linspace(0.5, 30, 40), 19.999, 20]
    check(main_machine, "chlo.bessel_i1e", lambda x: mpmath.besseli(1, x) * mpmath.exp(-abs(x)), np.r_[x, -x])


@pytest.mark.parametrize(
    ("op", "rows"),
    [
        ("chlo.erf_inv", [(1, INF), (-1, -INF), (1.5, NAN), (0, 0), (NAN, NAN)]),
        ("chlo.digamma", [(0, NAN), (-3, NAN), (INF, INF), (-INF, NAN)]),
        (
            "chlo.zeta",
            [(1, 2, INF), (0.5, 2, NAN), (2, -3, INF), (3, 0, NAN), (2.5, -0.5, NAN), (2, INF, 0), (1e300, 1, 1)],
        ),
        ("chlo.zeta", [(4e27, 1.25e18, 0), (9e27, 8.44e14, 0), (1e30, 0.5, INF), (2, NAN, NAN), (NAN, 2, NAN)]),
        # The largest terms overflow, and have opposite signs.
        ("chlo.zeta", [(2001, -0.45, -INF), (2001, -0.55, INF), (2001, -0.5, 0), (2000, -0.5, INF)]),
        ("chlo.polygamma", [(-1, 2, NAN), (1.5, 2, NAN), (1, 0, INF), (1, INF, 0)]),
        ("chlo.bessel_i1e", [(0, 0), (INF, 0), (NAN, NAN)]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(over="ignore")
def test_poles_and_domains(main_machine, op, rows, dtype):
    *operands, want = np.float64(rows).astype(dtype).T.copy()
    np.testing.assert_array_equal(main_machine.apply([op], *operands)[0], want)


@pytest.mark.parametrize(
    ("op", "function", "guesses"),
    [
        (
            "chlo.digamma",
            mpmath.digamma,
            [1.4616, -0.5041, -1.5735, -2.6107, -3.6353, -66.7959, -4162.8853, -85156.914],
        ),
        ("chlo.lgamma", lambda x: mpmath.log(abs(mpmath.gamma(x))), [-2.457, -2.7477, -3.1436, -3.9553, -4.9915]),
    ],
)
def test_f32_is_within_4_ulp_beside_roots(machine, op, function, guesses):
    with mpmath.workdps(40):
        roots = np.float32([mpmath.findroot(function, (guess, guess + 1e-4)) for guess in guesses])
        x = np.concatenate([roots + steps * np.spacing(roots) for steps in (-9, -3, -1, 0, 1, 3, 9)])
        want = np.float32([function(mpmath.mpf(v)) for v in x.tolist()])
    np.testing.assert_array_max_ulp(machine.apply([op], x)[0], want, 3)


def hurwitz(s, q):
    steps = max(int(-q) + 2, 0)
    return sum((q + k) ** -s for k in range(steps)) + mpmath.zeta(s, q + steps)


@pytest.mark.parametrize(
    ("op", "function", "rows"),
    [
        ("chlo.zeta", hurwitz, [(2, -0.25), (3, -3.875), (3, -2.5), (101, -0.5), (3, -1.4999999), (6, -150.125)]),
        ("chlo.zeta", hurwitz, [(1 + 2**-23, 3e38), (2, 3e38), (2, 1e-30), (3, -1e-9), (1e7, 1 + 2**-23), (40, 12)]),
        # The factorial or the sum alone is out of f32's range, or even f64's.
        (
            "chlo.polygamma",
            lambda n, x: mpmath.psi(int(n), x),
            [(40, 100), (60, 20), (150, 60), (200, 80), (1000, 370), (200, 0.5), (1, -0.25), (0, 3)],
        ),
    ],
)
@np.errstate(over="ignore")
def test_f32_zeta_at_extremes(machine, op, function, rows):
    operands = np.float32(rows).T.copy()
    with mpmath.workdps(120):
        want = np.float32([float(mpmath.re(function(*map(mpmath.mpf, row)))) for row in operands.T.tolist()])
    np.testing.assert_array_max_ulp(machine.apply([op], *operands)[0], want, 3)


@pytest.mark.parametrize("shape", [(3, 1031), (300, 7)])
def test_functions_with_loops_fuse_into_reductions(machine, shape):
    x = np.random.default_rng(0).uniform(-3, 20, shape).astype(np.float32)

    def sums(x):
        return lax.lgamma(x).sum(1), lax.zeta(np.float32(2), x).sum(0)

    lgamma, zeta = machine.run(jax.jit(sums).lower(x).as_text(), x)
    np.testing.assert_allclose(lgamma, special.gammaln(x.astype(float)).sum(1), rtol=1e-5)
    np.testing.assert_allclose(zeta, special.zeta(2, x.astype(float)).sum(0), rtol=1e-5)
