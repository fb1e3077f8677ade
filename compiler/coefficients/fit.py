"""Derives the math functions' coefficients, and writes them to tables.h beside this file.

Each table is a weighted minimax fit, found by Lawson's reweighted least squares. For an f32 table the
coefficients are rounded one at a time, and the rest refitted to make up for it. An f64 table is fitted in
mpmath, and rounded at the end.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mpmath  # type: ignore[import-untyped]
import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray
from scipy import special  # type: ignore[import-untyped]

Array = NDArray[Any]  # Of f64, or of mpmath's numbers.
Function = Callable[[Any], Any]
mpmath.mp.dps = 150


@dataclass(frozen=True)
class Problem:
    """Make P(t) / Q(t) close to `want`. An error there, times `weight`, is the whole function's relative error."""

    t: Array
    want: Array
    weight: Array

    def in_f64(self) -> "Problem":
        return Problem(self.t.astype(float), self.want.astype(float), self.weight.astype(float))


def each(function: Function, x: Array) -> Array:
    return np.array([function(value) for value in x])


def nodes(low: float, high: float, count: int = 600) -> Array:
    return each(mpmath.mpf, (low + high) / 2 - (high - low) / 2 * np.cos(np.pi * (np.arange(count) + 0.5) / count))


def exp() -> Problem:
    r = nodes(-0.3467, 0.3467)
    y = each(mpmath.exp, r)
    return Problem(r, (y - 1) / r, r / y)


def expm1() -> Problem:
    r = nodes(-0.3467, 0.3467)
    y = each(mpmath.expm1, r)
    return Problem(r, (y - r) / r**2, r**2 / y)


def exp2() -> Problem:
    r = nodes(-0.5, 0.5)
    return Problem(r, (2**r - 1) / r, r / 2**r)


def odd(function: Function, limit: float, start: float = 0.01) -> Problem:
    """For function(r) = r + r^3 P(r^2)."""
    r = nodes(start, limit)
    y = each(function, r)
    return Problem(r**2, (y - r) / r**3, r**3 / y)


def tanh_ratio(limit: float) -> Problem:
    x = nodes(0, limit)
    want = each(mpmath.tanh, x) / x
    return Problem(x**2, want, 1 / want)


def log1p() -> Problem:
    f = nodes(np.sqrt(0.5) - 1, np.sqrt(2) - 1)
    y = each(mpmath.log1p, f)
    return Problem(f, (y - f) / f**2, f**2 / y)


def log_series(known_terms: int, base: Any = mpmath.e) -> Problem:
    """For what log(m) = 2 s + 2 s^3 / 3 + ..., where s = (m - 1) / (m + 1), has after its first terms."""
    s = nodes(0, 3 - np.sqrt(8))
    y = each(lambda s: mpmath.log((1 + s) / (1 - s), base), s)
    known = sum(2 * s ** (2 * k + 1) / (2 * k + 1) for k in range(known_terms))
    power = s ** (2 * known_terms + 1)
    return Problem(s**2, (y - known) / power, power / y)


def cos(limit: float) -> Problem:
    r = nodes(0, limit)
    y = each(mpmath.cos, r)
    return Problem(r**2, (y - 1) / r**2, r**2 / y)


def small_erf() -> Problem:
    x = nodes(0, 1)
    y = each(mpmath.erf, x)
    return Problem(x**2, y / x - 1, x / y)


def erf_slope(limit: float) -> Problem:
    x = nodes(0, limit)
    y = each(mpmath.erf, x)
    rest = 1 - y**2
    u = y / rest**0.5
    return Problem(x**2, u / x - 1, x / u * rest)


def erfcx(x: Array) -> Array:
    return each(lambda x: mpmath.erfc(x) * mpmath.exp(x**2), x)


def erfc_slope(limit: float, dtype: type[np.floating]) -> Problem:
    x = nodes(0, np.sqrt(limit)) ** 2 + 1e-5
    y = erfcx(x)
    # The kernel's constant is rounded twice, so the fit makes up for that.
    sqrt_pi = float(dtype(1 / float(1 / mpmath.sqrt(mpmath.pi))))
    return Problem(x, (1 / y - 1) / x - sqrt_pi, x * y)


def erfc_ratio() -> Problem:
    x = nodes(0, np.sqrt(10.1)) ** 2
    y = erfcx(x)
    return Problem(x, y, 1 / y)


def erf_inv(w: Array, t: Array) -> Problem:
    w = w.astype(float)
    x = np.sqrt(-np.expm1(-w))
    want = special.erfcinv(np.exp(-w) / (1 + x)) / x
    return Problem(t, want, 1 / want)


def erf_inv_tail(limit: float) -> Problem:
    root = nodes(np.sqrt(5), limit)
    return erf_inv(root**2, root - 3)


def bessel_i1e() -> Problem:
    t = nodes(0, 1)
    x = 4 * t / (1 - t)
    want = each(lambda x: mpmath.besseli(1, x) * mpmath.exp(-x), x) * (1 + x) ** 0.5 / x
    return Problem(x, want, 1 / want)


def evaluate(coefficients: Array, above: int, t: Array) -> tuple[Array, Array]:
    return polyval(t, coefficients[:above]), polyval(t, np.r_[1, coefficients[above:]])


def linear_terms(problem: Problem, above: int, below: int) -> Array:
    """The matrix whose product with the coefficients is P - want (Q - 1)."""
    t, want = problem.t, problem.want
    return np.stack([t**k for k in range(above)] + [-want * t ** (k + 1) for k in range(below)], axis=1)


def refit(problem: Problem, coefficients: Array, above: int, free: NDArray[np.bool_]) -> Array:
    """Solves for the `free` coefficients, of which P has the first `above`, and Q, after its 1, the rest."""
    t, want = problem.t, problem.want
    matrix = linear_terms(problem, above, len(coefficients) - above)
    rest = want - matrix[:, ~free] @ coefficients[~free]
    coefficients, emphasis, q = coefficients.copy(), np.ones_like(t), np.ones_like(t)
    for _ in range(150):
        scale = np.abs(problem.weight / q) * np.sqrt(emphasis)
        system = matrix[:, free] * scale[:, None]
        norms = np.linalg.norm(system, axis=0)
        coefficients[free] = np.linalg.lstsq(system / norms, rest * scale)[0] / norms
        p, q = evaluate(coefficients, above, t)
        emphasis *= np.abs((p / q - want) * problem.weight)
        emphasis = emphasis / emphasis.max() + 1e-12
    return coefficients


def fit_f32(problem: Problem, above: int, below: int) -> Array:
    coefficients: Array = np.zeros(above + below)
    free = np.ones(above + below, bool)
    for k in np.argsort(np.r_[0:above, 1 : below + 1], kind="stable"):
        coefficients = refit(problem, coefficients, above, free)
        coefficients[k], free[k] = np.float32(coefficients[k]), False
    return coefficients


def fit_f64(problem: Problem, above: int, below: int) -> Array:
    """Finds an orthonormal basis and the least-squares fit in mpmath, and the small step to minimax in f64."""
    terms, q = linear_terms(problem, above, below), np.ones_like(problem.t)
    for _ in range(4 if below else 1):
        scale = np.abs(problem.weight / q)
        system, want = terms * scale[:, None], problem.want * scale
        change = np.array((mpmath.cholesky(mpmath.matrix((system.T @ system).tolist())).T ** -1).tolist())
        basis = system @ change
        nearest = want @ basis
        rest, basis = (want - basis @ nearest).astype(float), basis.astype(float)
        emphasis = np.ones_like(rest)
        for _ in range(150):
            step = np.linalg.lstsq(basis * np.sqrt(emphasis)[:, None], rest * np.sqrt(emphasis))[0]
            emphasis *= np.abs(basis @ step - rest)
            emphasis = emphasis / emphasis.max() + 1e-12
        coefficients: Array = change @ (nearest + step)
        _, q = evaluate(coefficients, above, problem.t)
    return coefficients.astype(float)


def array(name: str, values: Array | list[float], digits: int = 17) -> str:
    lines = "".join(f"    {value:.{digits}g},\n" for value in values)
    return f"inline constexpr double k{name}[] = {{\n{lines}}};\n"


def table(name: str, formula: str, problem: Problem, above: int, below: int = 0) -> str:
    """The name gives the precision: F64 at its end for an f64 result, Wide at its start for f32 computed in f64."""
    if name.endswith("F64") or name.startswith("Wide"):
        coefficients, digits = fit_f64(problem, above, below), 17
    else:
        coefficients, digits = fit_f32(problem.in_f64(), above, below), 9
    p, q = evaluate(coefficients, above, problem.t)
    error = float(np.abs((p / q - problem.want) * problem.weight).max())
    arrays = array(name, coefficients, digits)
    if below:
        arrays = array(name + "P", coefficients[:above], digits)
        arrays += array(name + "Q", np.r_[1, coefficients[above:]], digits)
    return f"// {formula}: {error:.1e}\n{arrays}"


def parts(name: str, what: str, value: Any, *widths: int) -> str:
    """A constant as a sum of floats, each with that many significant bits."""
    values = []
    for width in widths:
        with mpmath.workprec(width):
            values.append(float(+value))
        value -= values[-1]
    return f"// {what}, as a sum of parts with {', '.join(map(str, widths))} bits\n{array(name, values)}"


def two_over_pi_digits(count: int, bits: int) -> str:
    with mpmath.workprec((count + 2) * bits):
        digits = [int(2 / mpmath.pi * 2 ** (bits * (k + 1))) % 2**bits for k in range(count)]
    lines = "".join(f"    {', '.join(f'{digit:#09x}' for digit in digits[k : k + 5])},\n" for k in range(0, count, 5))
    return f"// 2 / pi in base 2^{bits}\ninline constexpr int kTwoOverPiDigits[] = {{\n{lines}}};\n"


def digamma_roots() -> list[float]:
    """Roughly. There is one between each two poles, but an f32 comes close to only a few of them."""
    poles = -np.arange(1.0, 2**23)
    x = poles + 0.3
    for _ in range(12):
        x = poles + np.arctan2(np.pi, special.digamma(1 - x)) / np.pi
    return [1.46, *x[np.abs(special.digamma(x.astype(np.float32).astype(float))) < 2**-15].tolist()]


def roots(name: str, function: Callable[[float], float], guesses: list[float], threshold: float) -> str:
    """The roots beside which `function` of some f32 is below `threshold`."""
    lines = ""
    with mpmath.workdps(40):
        for guess in guesses:
            root = mpmath.findroot(function, (mpmath.mpf(guess), mpmath.mpf(guess) + 1e-7))
            high = float(np.float32(root))
            if abs(function(mpmath.mpf(high))) < threshold:
                _, slope, curve = map(float, mpmath.taylor(function, root, 2))
                fields = [high, float(root - high), slope, curve]
                lines += f"    {{{', '.join(f'{field:.9g}' for field in fields)}, {2**-15 / abs(slope):.2g}}},\n"
    return f"inline constexpr Root k{name}Roots[] = {{\n{lines}}};\n"


def tables() -> Iterator[str]:
    yield parts("Ln2Parts", "ln(2)", mpmath.ln2, 42, 53)
    yield parts("PiParts", "pi", mpmath.pi, 53, 53, 53)
    yield parts("ShortPiParts", "pi", mpmath.pi, 33, 33, 33, 53)
    yield two_over_pi_digits(45, bits=26)
    yield parts("TwoThirdsParts", "2/3", mpmath.mpf(2) / 3, 53, 53)
    formula = "exp(r) = 1 + r P(r), |r| <= ln(2) / 2"
    yield table("Exp", formula, exp(), 5)
    yield table("CoarseExp", formula, exp(), 3)
    yield table("ExpF64", formula, exp(), 11)
    formula = "exp(r) - 1 = r + r^2 P(r), |r| <= ln(2) / 2"
    yield table("Expm1", formula, expm1(), 5)
    yield table("Expm1F64", formula, expm1(), 11)
    formula = "2^r = 1 + r P(r), |r| <= 1/2"
    yield table("Exp2", formula, exp2(), 5)
    yield table("CoarseExp2", formula, exp2(), 3)
    yield table("WideExp2", formula, exp2(), 6)
    yield table("Exp2F64", formula, exp2(), 11)
    formula, problem = "tanh(r) = r (1 + r^2 P(r^2)), |r| <= ln(2) / 4", odd(mpmath.tanh, 0.1734, 0.001734)
    yield table("Tanh", formula, problem, 2)
    yield table("TanhF64", formula, problem, 6)
    yield table("CoarseTanh", "tanh(x) = x P(x^2) / Q(x^2), |x| <= 4", tanh_ratio(4), 3, 2)
    formula = "log(1 + f) = f + f^2 P(f), 1/2 <= (1 + f)^2 <= 2"
    yield table("Log", formula, log1p(), 8)
    yield table("CoarseLog", formula, log1p(), 4)
    where = "s = (m - 1) / (m + 1), 1/2 <= m^2 <= 2"
    yield table("WideLog2", f"log2(m) = s P(s^2), {where}", log_series(0, base=2), 5)
    yield table("LogF64", f"log(m) = 2 s + s^3 P(s^2), {where}", log_series(1), 7)
    yield table("PairLogF64", "log(m) = 2 s + 2/3 s^3 + s^5 P(s^2), likewise", log_series(2), 8)
    yield table("Sin", "sin(r) = r + r^3 P(r^2), |r| <= 1.6", odd(mpmath.sin, 1.6), 4)
    yield table("SinF64", "sin(r) = r + r^3 P(r^2), |r| <= 0.786", odd(mpmath.sin, 0.786), 6)
    yield table("CosF64", "cos(r) = 1 + r^2 P(r^2), |r| <= 0.786", cos(0.786), 7)
    yield table("Tan", "tan(r) = r + r^3 P(r^2), |r| <= 0.8", odd(mpmath.tan, 0.8), 7)
    yield table("TanF64", "tan(r) = r + r^3 P(r^2), |r| <= 0.786", odd(mpmath.tan, 0.786), 15)
    for name, function, limit, f32_terms, f64_terms in [
        ("Asin", mpmath.asin, 0.5, 5, 12),
        ("Atan", mpmath.atan, 1, 8, 20),
        ("Sinh", mpmath.sinh, 1, 3, 7),
    ]:
        formula, problem = f"{name.lower()}(r) = r + r^3 P(r^2), |r| <= {limit}", odd(function, limit)
        yield table(name, formula, problem, f32_terms)
        yield table(name + "F64", formula, problem, f64_terms)
    formula = "erf(x) = u / sqrt(1 + u^2), u = x + x P(x^2), |x| <= 4"
    yield table("Erf", formula, erf_slope(4), 9)
    yield table("CoarseErf", formula, erf_slope(4), 4)
    yield table("ErfF64", "erf(x) = x + x P(x^2), |x| <= 1", small_erf(), 12)
    formula = "exp(-x^2) / erfc(x) = 1 + x (sqrt(pi) + P(x) / Q(x)), 0 <= x <= "
    yield table("Erfc", formula + "10.1", erfc_slope(10.1, np.float32), 4, 4)
    yield table("ErfcF64", formula + "27.3", erfc_slope(27.3, np.float64), 10, 10)
    yield table("CoarseErfc", "erfc(x) = exp(-x^2) P(x) / Q(x), 0 <= x <= 10.1", erfc_ratio(), 3, 3)
    w = nodes(0, 5)
    yield table("ErfInv", "erf_inv(x) = x P(w), w = -log(1 - x^2) <= 5", erf_inv(w, w), 10)
    yield table("ErfInvTail", "erf_inv(x) = x P(sqrt(w) - 3), 5 <= w <= 16", erf_inv_tail(4), 9)
    yield table("ErfInvFarTail", "erf_inv(x) = x P(sqrt(w) - 3), 5 <= w <= 37", erf_inv_tail(6.1), 13)
    yield table("WideBesselI1e", "I1(x) exp(-x) = x P(x) / (Q(x) sqrt(1 + x)), x >= 0", bessel_i1e(), 9, 9)
    yield (
        "// Within `reach` of the root high + low, a function is d (slope + curve d),\n"
        "// where d = x - high - low.\n"
        "struct Root {\n  double high, low, slope, curve, reach;\n};\n"
    )
    guesses = [2, 1, -2.457, -2.7477, -3.1436, -3.9553, -4.0394, -4.9915, -5.0082]
    yield roots("Lgamma", lambda x: mpmath.log(abs(mpmath.gamma(x))), guesses, 2**-16)
    yield roots("Digamma", mpmath.digamma, digamma_roots(), 2**-19)


def main() -> None:
    guard, body = "KCALL_COMPILER_COEFFICIENTS_TABLES_H_", "\n".join(tables())
    Path(__file__).with_name("tables.h").write_text(
        "// Written by fit.py; do not edit. Constant terms come first. Each\n"
        "// formula ends with its largest relative error, in exact arithmetic.\n\n"
        f"#ifndef {guard}\n#define {guard}\n\nnamespace kcall {{\n\n"
        f"// clang-format off\n{body}// clang-format on\n\n}}  // namespace kcall\n\n#endif  // {guard}\n"
    )


if __name__ == "__main__":
    main()
