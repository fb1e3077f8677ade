"""Random programs give exactly XLA's results from the HLO that it has optimised, with its layouts and bitcasts.

NumPy's results would not do: XLA reorders a reducer that is not commutative, and may apply an init more than once.
"""

import jax
import numpy as np
import pytest
from large_programs import Layers, Program, Tuples
from seeds import seeds

import kcall


@pytest.mark.parametrize("seed", seeds("0-2"))
@pytest.mark.parametrize("kind", [Program, Layers, Tuples])
def test_optimised_hlo(kind, seed):
    program = kind(seed)
    print(program)
    operands, _ = next(program.runs())
    with jax.enable_x64():
        compiled = program.jitted().lower(*operands).compile()
        wanted = [np.asarray(y) for y in compiled(*operands)]
    results = kcall.compile(compiled.as_text(), targets=["cpu"])(*operands)
    for got, want in zip(results if isinstance(results, tuple) else [results], wanted, strict=True):
        np.testing.assert_array_equal(got.numpy(), want, strict=True)
