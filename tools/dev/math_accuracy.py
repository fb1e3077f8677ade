#!/usr/bin/env python3
"""Measures the largest error of each f32 or f64 math function, in ULP, and prints a Markdown table.

For f32, the reference is NumPy or SciPy in f64. A function of one operand is tried on evenly spaced bit patterns,
which cover subnormals, infinities and NaN, and more densely where 1/16 <= |x| < 128. For f64, the reference is the C
library in long double, and the operands are seeded random numbers of every size, and neighbours of the hard cases.
A function of two operands gets as many seeded random pairs. A wrong NaN, a zero of the wrong sign and a result out
of bounds count as infinite errors.
"""

import argparse
import ctypes
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special  # type: ignore[import-untyped]

import kcall

Floats = NDArray[np.floating]
Type = type[np.floating]
CHUNK = 1 << 16


def exponents(dtype: Type) -> tuple[int, int]:
    """Those of the smallest subnormal, and of the first power of two that overflows."""
    limits = np.finfo(dtype)
    return limits.minexp - limits.nmant, limits.maxexp


def powers(rng: np.random.Generator, dtype: Type) -> list[Floats]:
    """Bases of any size or near 1, with exponents that take the result over the whole range."""
    low, high = exponents(dtype)
    shrink = [1, 2**-7, 2**-16] if dtype == np.float32 else [1, 2**-7, 2**-10, 2**-11, 2**-20, 2**-50]
    base = np.exp2(rng.uniform(low, high, CHUNK) * rng.choice(shrink, CHUNK)).astype(dtype)
    return [base, rng.uniform(low - 2, high + 1, CHUNK) / np.log2(base)]


def points(rng: np.random.Generator, dtype: Type) -> list[Floats]:
    low, high = exponents(dtype)
    sizes = np.exp2(rng.uniform(low, high, (2, CHUNK)) * rng.choice([1, 4 / high], CHUNK))
    return list(sizes * rng.choice([-1, 1], (2, CHUNK)))


def zeta_pairs(rng: np.random.Generator, _: Type) -> list[Floats]:
    return [1 + np.exp2(rng.uniform(-20, 6, CHUNK)), np.exp2(rng.uniform(-20, 20, CHUNK))]


def polygamma_pairs(rng: np.random.Generator, _: Type) -> list[Floats]:
    return [np.floor(rng.uniform(1, 13, CHUNK)), np.exp2(rng.uniform(-20, 20, CHUNK))]


class LongDouble(ctypes.c_longdouble):
    """ctypes rounds a result to a Python float, unless its type is a subclass."""


def with_long_double(function: np.ufunc) -> Callable[[Floats], Floats]:
    """SciPy has no long double, so that comes from the C library's function of the same name."""

    def reference(x: Floats) -> Floats:
        if x.dtype != np.longdouble:
            return np.asarray(function(x))
        call = ctypes.CFUNCTYPE(LongDouble, ctypes.c_longdouble)((function.__name__ + "l", ctypes.CDLL("libm.so.6")))
        return np.frombuffer(b"".join(map(call, x.astype(np.float64).tolist())), np.longdouble)

    return reference


def digamma(x: Floats) -> Floats:
    return np.where(x == 0, np.nan, special.digamma(x))  # XLA's choice at the pole


def odd(function: Callable[[Floats], Floats]) -> Callable[[Floats], Floats]:
    """SciPy drops the sign of a zero."""
    return lambda x: np.copysign(function(x), x)


def logistic(x: Floats) -> Floats:
    small = np.exp(-np.abs(x))
    return np.asarray(np.where(x < 0, small, 1) / (1 + small))


@dataclass(frozen=True)
class Function:
    op: str
    reference: Callable[..., Floats]
    bound: float = np.inf
    draw: Callable[[np.random.Generator, Type], list[Floats]] | None = None

    def module(self, dtype: Type) -> str:
        names = ["%x", "%y"] if self.draw else ["%x"]
        tensor = f"tensor<{CHUNK}xf{np.finfo(dtype).bits}>"
        return f"""func.func @main({", ".join(f"{name}: {tensor}" for name in names)}) -> {tensor} {{
          %r = "{self.op}"({", ".join(names)}) : ({", ".join([tensor] * len(names))}) -> {tensor}
          return %r : {tensor}
        }}"""


FUNCTIONS = {
    "exp": Function("stablehlo.exponential", np.exp),
    "exp2": Function("stablehlo.exp2", np.exp2),
    "expm1": Function("stablehlo.exponential_minus_one", np.expm1),
    "log": Function("stablehlo.log", np.log),
    "log1p": Function("stablehlo.log_plus_one", np.log1p),
    "log2": Function("stablehlo.log2", np.log2),
    "logistic": Function("stablehlo.logistic", logistic, bound=1),
    "tanh": Function("stablehlo.tanh", np.tanh, bound=1),
    "erf": Function("chlo.erf", with_long_double(special.erf), bound=1),
    "erfc": Function("chlo.erfc", with_long_double(special.erfc), bound=2),
    "erf_inv": Function("chlo.erf_inv", odd(special.erfinv)),
    "rsqrt": Function("stablehlo.rsqrt", lambda x: 1 / np.sqrt(x)),
    "sin": Function("stablehlo.sine", np.sin, bound=1),
    "cos": Function("stablehlo.cosine", np.cos, bound=1),
    "power": Function("stablehlo.power", np.power, draw=powers),
    "tan": Function("stablehlo.tan", np.tan),
    "cbrt": Function("stablehlo.cbrt", np.cbrt),
    "asin": Function("chlo.asin", np.arcsin),
    "acos": Function("chlo.acos", np.arccos),
    "atan": Function("chlo.atan", np.arctan),
    "atan2": Function("stablehlo.atan2", np.arctan2, draw=points),
    "sinh": Function("chlo.sinh", np.sinh),
    "cosh": Function("chlo.cosh", np.cosh),
    "asinh": Function("chlo.asinh", np.arcsinh),
    "acosh": Function("chlo.acosh", np.arccosh),
    "atanh": Function("chlo.atanh", np.arctanh),
    "lgamma": Function("chlo.lgamma", lambda x: np.where(np.isinf(x), np.inf, special.gammaln(x))),
    "digamma": Function("chlo.digamma", digamma),
    "polygamma": Function("chlo.polygamma", lambda n, x: special.polygamma(n.astype(int), x), draw=polygamma_pairs),
    "zeta": Function("chlo.zeta", special.zeta, draw=zeta_pairs),
    "bessel_i1e": Function("chlo.bessel_i1e", odd(special.i1e)),
}
# The others have no reference in long double. test_special_functions.py compares them with mpmath.
F64_FUNCTIONS = [name for name in FUNCTIONS if not re.search("erf_inv|gamma|zeta|bessel", name)]


def special_values(dtype: Type) -> Floats:
    limits = np.finfo(dtype)
    sizes = np.array([0, limits.smallest_subnormal, limits.tiny, 1, 2, limits.max, np.inf, np.nan], dtype)
    return np.concatenate([sizes, -sizes])


def bit_patterns(stride: int, dense_stride: int) -> Iterator[Floats]:
    low, high = np.array([1 / 16, 128], np.float32).view(np.uint32).tolist()
    sign = 1 << 31
    spans = [range(0, 1 << 32, stride), range(low, high, dense_stride), range(sign + low, sign + high, dense_stride)]
    rest = special_values(np.float32).view(np.uint32)
    for span in spans:
        for first in range(0, len(span), CHUNK):
            part = span[first : first + CHUNK]
            rest = np.r_[rest, np.arange(part.start, part.stop, part.step).astype(np.uint32)]
            if rest.size >= CHUNK:
                yield rest[:CHUNK].view(np.float32)
                rest = rest[CHUNK:]
    yield np.resize(rest, CHUNK).view(np.float32)


def f64_samples(count: int) -> Iterator[Floats]:
    rng, share = np.random.default_rng(1), CHUNK // 8
    # Where a formula changes, or a result overflows, becomes subnormal, vanishes or reaches its bound.
    exponent_edges = np.array([1024, 1025, 1022, 1074, 1075, 53, 54, 27])
    edges = np.r_[exponent_edges, exponent_edges * np.log(2), 0.5, [1] * 8, 2**0.5, 0.5**0.5, 2**0.5 - 1, 1 - 0.5**0.5]
    edges = np.r_[edges, 5.92, 26.54, 27.22, np.exp2([-1022, -54, 20, 40, 55, 512, 1023.999])]

    def sizes(low: float, high: float) -> Floats:
        mantissas = rng.uniform(1, 2, share)
        return np.asarray(np.ldexp(mantissas, np.floor(rng.uniform(low, high, share)).astype(int)))

    def beside(x: Floats) -> Floats:
        return np.asarray(x * (1 + sizes(-56, -2) * rng.choice([-1, 1], share)))

    for _ in range(0, count, CHUNK):
        anywhere = [sizes(-1074, 1024), sizes(-60, 60), sizes(-8, 11), sizes(-4, 5), sizes(-2, 1)]
        right_angles, octaves = np.floor(sizes(0, 42)) * (np.pi / 2), np.floor(sizes(0, 11)) * (np.log(2) / 2)
        x = np.concatenate(
            [*anywhere, beside(edges[rng.choice(edges.size, share)]), beside(right_angles), beside(octaves)]
        )
        # Mixed, so that each vector has lanes of several kinds.
        x = rng.permutation(x) * rng.choice([-1, 1], CHUNK)
        yield np.r_[special_values(np.float64), x][:CHUNK]


class Reference:
    def __init__(self, function: Function, operands: list[Floats], dtype: Type = np.float32) -> None:
        wider, limits = np.float64 if dtype == np.float32 else np.longdouble, np.finfo(dtype)
        self.bound = function.bound
        self.want = np.asarray(function.reference(*(x.astype(wider) for x in operands)))
        _, exponent = np.frexp(np.clip(np.abs(self.want), limits.tiny, limits.max))
        self.ulp = np.ldexp(1.0, exponent - 1 - limits.nmant)
        self.overflow = wider(2) ** limits.maxexp
        self.is_nan = np.isnan(self.want)

    def errors(self, got: Floats) -> Floats:
        """An infinity stands for anything that overflows, but the largest finite value stands only for itself."""
        short_of_overflow = np.maximum(self.overflow - np.abs(self.want), 0)
        errors: Floats = np.where(np.isinf(got), short_of_overflow, np.abs(got - self.want)) / self.ulp
        errors[np.isnan(got) | (np.signbit(got) != np.signbit(self.want)) | (np.abs(got) > self.bound)] = np.inf
        errors[self.is_nan] = np.where(np.isnan(got[self.is_nan]), 0, np.inf)
        return errors


@np.errstate(all="ignore")
def measure(function: Function, targets: list[str], samples: Iterable[Floats]) -> list[tuple[float, list[float]]]:
    """Each target's largest error, and the operands that gave it. `samples` are chunks of f32, or of f64."""
    programs: list[kcall.Program] = []
    devices = [{"sm": "cuda", "spirv": "opencl"}.get(target.split("_")[0], "cpu") for target in targets]
    worst: list[tuple[float, list[float]]] = [(0, [])] * len(targets)
    rng = np.random.default_rng(0)
    for chunk in samples:
        dtype = chunk.dtype.type
        programs = programs or [kcall.compile(function.module(dtype), targets=[target]) for target in targets]
        operands = [x.astype(dtype) for x in function.draw(rng, dtype)] if function.draw else [chunk]
        reference = Reference(function, operands, dtype)
        for k, (program, device) in enumerate(zip(programs, devices, strict=True)):
            errors = reference.errors(program(*(kcall.asarray(x, device=device) for x in operands)).numpy())
            at = errors.argmax()
            worst[k] = max(worst[k], (float(errors[at]), [float(x[at]) for x in operands]))
    return worst


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--targets", nargs="+", default=["cpu"])
    parser.add_argument("--only", default="", help="regular expression over the functions to measure")
    parser.add_argument("--stride", type=int, default=1021, help="between bit patterns; 1 tries every f32")
    parser.add_argument("--dense-stride", type=int, default=31, help="where 1/16 <= |x| < 128")
    parser.add_argument("--f64", type=int, metavar="COUNT", help="measure the f64 functions, on this many operands")
    parser.add_argument("--where", action="store_true", help="show the operands of each largest error")
    args = parser.parse_args()

    print("| Function | " + " | ".join(args.targets) + " |\n|---|" + "--:|" * len(args.targets))
    for name in F64_FUNCTIONS if args.f64 else FUNCTIONS:
        if re.search(args.only, name):
            samples = f64_samples(args.f64) if args.f64 else bit_patterns(args.stride, args.dense_stride)
            worst = measure(FUNCTIONS[name], args.targets, samples)
            cells = [f"{error:.2f}" + (f" at {operands}" if args.where else "") for error, operands in worst]
            print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
