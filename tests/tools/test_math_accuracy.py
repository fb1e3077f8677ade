import ctypes

import numpy as np
import pytest
from math_accuracy import FUNCTIONS, Function, Reference, bit_patterns, measure

LARGEST = float(np.finfo(np.float32).max)


@pytest.mark.parametrize(
    ("want", "got", "error"),
    [
        (1.5, 1.5 + 2**-22, 2),
        (2.0**-150, 0, 0.5),
        (0.0, -0.0, np.inf),
        (np.nan, np.nan, 0),
        (np.nan, 1, np.inf),
        (1.0, np.nan, np.inf),
        (-1e60, -np.inf, 0),
        (np.inf, np.inf, 0),
        (np.inf, -np.inf, np.inf),
        (LARGEST, np.inf, 1),
        (2.0**129, LARGEST, 2**24 + 1),
        (-np.inf, -LARGEST, np.inf),
    ],
)
@np.errstate(invalid="ignore")
def test_errors_are_in_ulp_of_the_exact_result(want, got, error):
    reference = Reference(Function("", lambda x: x), [np.array([want])])
    assert reference.errors(np.float32([got])) == [error]


@pytest.mark.parametrize(
    ("factor", "x", "got", "error"),
    [(1.25, 1 + 2**-52, 1.25, 1.25), (0.25, 2.0**-1074, 0, 0.25), (2, 1e308, np.inf, 0), (2, 2.0**1022, np.inf, 2**52)],
)
def test_f64_errors_are_against_a_wider_type(factor, x, got, error):
    reference = Reference(Function("", lambda x: factor * x), [np.array([x])], np.float64)
    assert reference.errors(np.array([got], float)) == [error]


def test_a_result_out_of_bounds_is_an_infinite_error():
    reference = Reference(FUNCTIONS["erf"], [np.float32([9, 9])])
    assert reference.errors(np.float32([1 - 2**-23, 1 + 2**-23])).tolist() == [1, np.inf]


@pytest.fixture(params=[b"low", b"high"])
def inexact_gpu(request, cuda):
    driver = ctypes.CDLL("libcuda.so.1")
    if not hasattr(driver, "cuSimSet"):
        pytest.skip("a real GPU has errors of its own")
    driver.cuSimSet.restype = ctypes.c_bool
    assert driver.cuSimSet(b"APPROX", request.param)
    yield
    driver.cuSimSet(b"APPROX", None)


def largest_error(function):
    [(error, _)] = measure(function, ["sm_90"], bit_patterns(stride=131101, dense_stride=5647))
    return error


def test_division_and_square_root_do_not_rely_on_exact_approximations(inexact_gpu):
    assert largest_error(Function("stablehlo.divide", np.divide, draw=FUNCTIONS["atan2"].draw)) <= 0.5
    assert largest_error(Function("stablehlo.sqrt", np.sqrt)) <= 0.5
    assert 1 < largest_error(FUNCTIONS["rsqrt"]) <= 4  # It does use one.


@pytest.mark.parametrize("name", ["exp", "tanh", "erf"])
def test_common_functions_allow_for_inexact_approximations(inexact_gpu, name):
    assert largest_error(FUNCTIONS[name]) <= 4
