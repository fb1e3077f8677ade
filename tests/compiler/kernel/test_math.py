"""The accuracy of the math functions: a quick form of tools/dev/math_accuracy.py, and the other float types."""

import subprocess
from fractions import Fraction

import ml_dtypes
import mpmath
import numpy as np
import pytest
from math_accuracy import CHUNK, F64_FUNCTIONS, FUNCTIONS, bit_patterns, f64_samples, measure
from number_samples import FLOATS, NARROW_FLOATS, all_pairs, assert_same, every_value, notable_floats, round_once

import kcall

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
UNARY = [name for name, function in FUNCTIONS.items() if not function.draw]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_f32_functions_are_within_4_ulp(machine, name):
    if machine.target in ("sm_75", "sm_80"):
        pytest.skip("its f32 code is that of sm_90")
    [(error, operands)] = measure(FUNCTIONS[name], [machine.target], bit_patterns(stride=131101, dense_stride=5647))
    assert error <= 4, f"at {operands}"


@pytest.mark.parametrize("name", F64_FUNCTIONS)
def test_f64_functions_are_within_4_ulp_on_a_cpu(cpu_machine, name):
    [(error, operands)] = measure(FUNCTIONS[name], [cpu_machine.target], f64_samples(CHUNK))
    assert error <= 4, f"at {operands}"


def test_f64_functions_but_lgamma_do_not_call_the_c_library(tmp_path):
    called = []
    for name in [*F64_FUNCTIONS, "lgamma"]:
        kcall.compile(FUNCTIONS[name].module(np.float64), targets=["x86-64-v3"]).save(tmp_path / "op.kx")
        artifact = (tmp_path / "op.kx").read_bytes()  # The object is its last field.
        (tmp_path / "op.o").write_bytes(artifact[artifact.index(b"\x7fELF") :])
        called += subprocess.check_output(["nm", "-u", "--format=just-symbols", tmp_path / "op.o"], text=True).split()
    assert called == ["lgamma"]


def assert_close(got, want, ulps, what):
    info = ml_dtypes.finfo(got.dtype)
    ulp = np.exp2(np.maximum(np.frexp(want)[1] - 1, info.minexp) - float(info.nmant))
    rounded, got = round_once(want, got.dtype).astype(np.float64), got.astype(np.float64)
    close = (np.abs(got - want) <= ulps * ulp) | (got == rounded)
    good = np.where(np.isnan(rounded), np.isnan(got), close & (np.signbit(got) == np.signbit(want)))
    assert good.all(), f"{what}: at {np.flatnonzero(~good)[:5]} got {got[~good][:5]}, want {want[~good][:5]}"


@pytest.mark.parametrize("dtype", NARROW_FLOATS)
def test_narrow_functions_are_within_1_ulp(machine, dtype):
    x, names = every_value(dtype), UNARY
    for name, got in zip(names, machine.apply([FUNCTIONS[name].op for name in names], x), strict=True):
        assert_close(got, FUNCTIONS[name].reference(x.astype(np.float64)), 1, name)


def test_f64_functions(main_machine):
    x = np.r_[np.geomspace(1e-300, 0.01, 20), np.linspace(0.013, 0.997, 50), np.geomspace(2.1, 25, 30)]
    x, names = np.r_[x, -x, 0.0, -0.0, np.inf, -np.inf, np.nan], [name for name in UNARY if "gamma" not in name]
    for name, got in zip(names, main_machine.apply([FUNCTIONS[name].op for name in names], x), strict=True):
        np.testing.assert_allclose(got, FUNCTIONS[name].reference(x), rtol=1e-13, err_msg=name)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float32, np.float64])
def test_special_powers_follow_ieee(machine, dtype):
    x, y = all_pairs(notable_floats(dtype), notable_floats(dtype))
    [got] = machine.apply(["power"], x, y)
    assert_close(got, np.power(x.astype(np.float64), y.astype(np.float64)), 4, "power")


def test_powers_that_fit_are_exact(machine):
    if machine.device == "cuda":
        pytest.skip("libdevice does not promise this")
    x, y = all_pairs(np.float32([-7, -3, 0.75, 5, 10, 11]), np.float32([1, 2, 3, 4, 5, 6]))
    assert_same(machine.apply(["power"], x, y)[0], (x.astype(np.float64) ** y).astype(np.float32))
    roots = np.outer(np.arange(-255, 256), [2.0**-49, 0.5, 1, 2.0**34]).ravel().astype(np.float32)
    assert_same(machine.apply(["cbrt"], (roots.astype(np.float64) ** 3).astype(np.float32))[0], roots)


def test_f64_powers_and_roots_that_fit_are_exact(cpu_machine):
    cases = [(base, n) for base in range(-99, 100) for n in range(1, 54) if abs(base) ** n < 2**53]
    cases += [(10, n) for n in range(23)] + [(2, n) for n in range(-1074, 1024)]
    x, y = np.float64(cases).T.copy()
    assert_same(cpu_machine.apply(["power"], x, y)[0], np.float64([base**n for base, n in cases]))
    roots = np.outer(np.arange(-200000, 200000, 37), [2.0**-358, 0.5, 1, 2.0**320]).ravel()
    assert_same(cpu_machine.apply(["cbrt"], roots * roots * roots)[0], roots)


def test_familiar_f64_values_are_rounded_correctly(cpu_machine):
    cases = [("exp", 0, 1), ("log", 1, 0), ("log", np.e, 1), ("log", 2, np.log(2)), ("cosh", 0, 1)]
    cases += [("cos", 1e-9, 1), ("cos", np.pi, -1), ("sin", np.pi / 2, 1), ("acos", -1, np.pi), ("asin", 1, np.pi / 2)]
    cases += [("atan", 1, np.pi / 4), ("logistic", 0, 0.5), ("erfc", 0, 1)]
    cases += [(name, np.inf, 1) for name in ("tanh", "logistic", "erf")]
    names, x, want = zip(*cases, strict=True)
    got = cpu_machine.apply([FUNCTIONS[name].op for name in names], np.float64(x))
    assert_same(np.diag(got), np.float64(want))


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float32, np.float64])
def test_special_angles_follow_ieee(machine, dtype):
    y, x = all_pairs(notable_floats(dtype), notable_floats(dtype))
    assert_close(machine.apply(["atan2"], y, x)[0], np.arctan2(y.astype(np.float64), x.astype(np.float64)), 4, "atan2")


@pytest.mark.parametrize("dtype", FLOATS)
def test_exp2_and_log2_are_exact_at_powers_of_two(machine, dtype):
    info = ml_dtypes.finfo(dtype)
    n = np.arange(info.minexp - info.nmant, info.maxexp).astype(dtype)  # f8E5M2 lacks some of them.
    n = n[(n >= info.minexp - info.nmant) & (n < info.maxexp)]
    powers = np.ldexp(1.0, n.astype(np.int32)).astype(dtype)
    exp2, log2 = machine.apply(["exp2", "log2"], np.concatenate([n, powers]))
    assert_same(exp2[: n.size], powers)
    assert_same(log2[n.size :], n)


def test_angles_nearest_to_multiples_of_a_right_angle(machine):
    small = (np.arange(1, 90000) * (np.pi / 2)).astype(np.float32)
    huge = np.random.default_rng(0).integers(144 << 23, 255 << 23, 500000, np.uint32).view(np.float32)
    x = np.concatenate([a[np.argsort(np.abs(np.sin(2 * a.astype(np.float64))))[:2000]] for a in (small, huge)])
    x = np.r_[x, np.float32(16367173 * 2.0**72)]  # No f32 is nearer.
    for got, reference in zip(machine.apply(["sine", "cosine", "tan"], x), [np.sin, np.cos, np.tan], strict=True):
        assert_close(got, reference(x.astype(np.float64)), 4, reference.__name__)


def test_f64_angles_nearest_to_multiples_of_a_right_angle(cpu_machine):
    """The best fractions m / n for (pi / 2) / 2^e give the floats m 2^e that are nearest to n right angles."""
    with mpmath.workprec(1400):
        right_angle = Fraction(int(mpmath.pi * 2**1300), 2**1301)
    x = [6381956970095103 * 2.0**797]  # No f64 is nearer.
    for e in range(-52, 972):
        ratio = Fraction(2) ** e / right_angle % 1
        x += [ratio.limit_denominator(2**53 // k).denominator * 2.0**e for k in ((1, 2, 3, 5) if e < 0 else (1,))]
    x = np.float64(x)
    assert np.median(np.abs(np.sin(x) * np.cos(x))) < 1e-14
    for got, reference in zip(cpu_machine.apply(["sine", "cosine", "tan"], x), [np.sin, np.cos, np.tan], strict=True):
        assert_close(got, reference(x.astype(np.longdouble)), 4, reference.__name__)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_huge_angle_does_not_change_its_neighbours(machine, dtype):
    x = np.linspace(-50, 50, 512, dtype=dtype)
    mixed = np.where(np.arange(x.size) % 2, x, dtype(1e30))
    assert_same(machine.apply(["sine"], mixed)[0][1::2], machine.apply(["sine"], x)[0][1::2])


def test_fast_exponential_is_close(machine):
    x = np.r_[np.linspace(-87, 88, 5001), -200, -np.inf, 100, np.inf, np.nan].astype(np.float32)
    np.testing.assert_allclose(machine.apply(["exponential"], x, fast_math=True)[0], np.exp(x), rtol=1e-5)
