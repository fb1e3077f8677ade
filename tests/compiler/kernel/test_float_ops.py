"""The float ops that have one right answer, in every float type."""

import operator

import ml_dtypes
import numpy as np
import pytest
from number_samples import FLOATS, all_pairs, assert_same, bits_type, notable_floats, random_bits, round_once

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def samples(dtype):
    moderate = np.random.default_rng(1).normal(0, 3, 1000).astype(dtype)
    halves = np.float64([0.5, 2 ** ml_dtypes.finfo(dtype).nmant + 1]).astype(dtype)
    return np.concatenate([notable_floats(dtype), np.nextafter(halves, dtype(0)), random_bits(dtype, 1000), moderate])


def pairs(dtype):
    a, b = all_pairs(notable_floats(dtype), notable_floats(dtype))
    return np.concatenate([a, samples(dtype)]), np.concatenate([b, np.roll(samples(dtype), 1)])


def maximum(a, b):
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def check(machine, references, *operands):
    exact = [x.astype(np.float64) for x in operands]
    for (op, reference), got in zip(references.items(), machine.apply(list(references), *operands), strict=True):
        want = reference(*exact)
        assert_same(got, want if want.dtype == bool else round_once(want, got.dtype), str(op))


def comparison(name, *attributes):
    return "compare", np.bool_, f"comparison_direction = #stablehlo<comparison_direction {name.upper()}>", *attributes


@pytest.mark.parametrize("dtype", FLOATS)
def test_binary_ops_are_correctly_rounded(machine, dtype):
    references = {
        "add": np.add,
        "subtract": np.subtract,
        "multiply": np.multiply,
        "divide": np.divide,
        "remainder": np.fmod,
        "maximum": maximum,
        "minimum": lambda a, b: -maximum(-a, -b),
    }
    references |= {comparison(name): getattr(operator, name) for name in ["eq", "ne", "lt", "le", "gt", "ge"]}
    check(machine, references, *pairs(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_unary_ops(machine, dtype):
    references = {
        "abs": np.abs,
        "negate": np.negative,
        "sqrt": np.sqrt,
        "floor": np.floor,
        "ceil": np.ceil,
        "round_nearest_even": np.rint,
        "round_nearest_afz": lambda x: np.where(np.abs(x - np.trunc(x)) == 0.5, x + np.copysign(0.5, x), np.rint(x)),
        "sign": lambda x: np.copysign(np.sign(x), x),
        ("is_finite", np.bool_): np.isfinite,
    }
    check(machine, references, samples(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_total_order_ranks_zeros_and_nans(main_machine, dtype):
    positive = np.unique(np.abs(notable_floats(dtype)).view(bits_type(dtype))).view(dtype)
    ascending = np.concatenate([-positive[::-1], positive])
    i, j = all_pairs(np.arange(ascending.size), np.arange(ascending.size))
    ops = [comparison(name, "compare_type = #stablehlo<comparison_type TOTALORDER>") for name in ("lt", "eq")]
    less, equal = main_machine.apply(ops, ascending[i], ascending[j])
    assert_same(less, i < j)
    assert_same(equal, i == j)


@pytest.mark.parametrize("dtype", FLOATS)
def test_next_after(main_machine, dtype):
    a, b = pairs(dtype)
    assert_same(main_machine.apply(["chlo.next_after"], a, b)[0], np.where(a == b, b, np.nextafter(a, b)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_reduce_precision_is_a_conversion_without_subnormals(main_machine, dtype):
    x = np.concatenate([samples(dtype), dtype([65519.9, 65520, 1 + 2**-11, 1 + 3 * 2**-11, 2**-14, 2**-15])])
    op = ("reduce_precision", dtype, "exponent_bits = 5 : i32", "mantissa_bits = 10 : i32")
    want = np.where(np.abs(x) < 2**-14 - 2**-26, x * 0, x.astype(np.float16))
    assert_same(main_machine.apply([op], x)[0], want)


@pytest.mark.parametrize("dtype", FLOATS)
def test_reduce_precision_keeps_what_fits(main_machine, dtype):
    x = samples(dtype)
    op = ("reduce_precision", dtype, "exponent_bits = 11 : i32", "mantissa_bits = 52 : i32")
    assert_same(main_machine.apply([op], x)[0], x)


@pytest.mark.parametrize(("dtype", "name"), [(ml_dtypes.bfloat16, "bf16"), (np.float16, "f16"), (np.float32, "f32")])
def test_each_op_of_a_chain_rounds(machine, dtype, name):
    a, b = pairs(dtype)
    tensor = f"tensor<{a.size}x{name}>"
    module = f"""func.func @main(%a: {tensor}, %b: {tensor}) -> {tensor} {{
      %0 = stablehlo.multiply %a, %b : {tensor}
      %1 = stablehlo.add %0, %b : {tensor}
      %2 = stablehlo.negate %1 : {tensor}
      %3 = stablehlo.divide %2, %a : {tensor}
      %4 = stablehlo.subtract %3, %0 : {tensor}
      return %4 : {tensor}
    }}"""
    assert_same(machine.run(module, a, b)[0], -(a * b + b) / a - a * b)
