"""Checks of kcall beside the libraries of a real GPU machine. Unlike the project's tests, they let JAX use the GPU.

Those that can also run on the CPU do, so that a rehearsal finds the mistakes in them.
"""

import numpy as np
import pytest

import kcall

_SUBTRACT = """
  func.func @main(%x: tensor<{type}>, %y: tensor<{type}>) -> tensor<{type}> {{
    %0 = stablehlo.subtract %x, %y : tensor<{type}>
    return %0 : tensor<{type}>
  }}"""


@pytest.fixture(params=["cpu", "cuda:0"])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def subtract():
    """Gives the program for a shape and an element type."""
    return lambda shape, element="f32": kcall.compile(_SUBTRACT.format(type="x".join([*map(str, shape), element])))


@pytest.fixture
def x():
    """Small whole numbers, so that sums are exact in every type."""
    return np.random.default_rng(0).integers(-50, 50, (48, 80)).astype(np.float32)


@pytest.fixture
def backlog():
    """The shape of an array, and how many times to update it, so that the GPU falls well behind the host."""
    return (8192, 8192), 50
