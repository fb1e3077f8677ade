import jax
import numpy as np
import pytest


@pytest.fixture
def run(main_machine):
    """Runs a JAX function through kcall. JAX only prints it."""

    def run(function, *operands):
        operands = [np.asarray(x) for x in operands]
        with jax.enable_x64():
            module = jax.jit(function, keep_unused=True).lower(*operands).as_text()
        results = main_machine.run(module, *operands)
        return results[0] if len(results) == 1 else results

    return run
