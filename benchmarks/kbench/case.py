"""One workload at one size: its data on the device, and the answers that every contender must give."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

import kcall
from kbench.workloads import Size, Workload

# Relative errors. The narrow types round after each op. A quantised value may fall on either side of a near tie.
_FLOAT_TOLERANCES = {"f32": 2e-5, "f16": 4e-3, "bf16": 3e-2}
_INTEGER_TOLERANCES = {"int8": 1e-2, "int32": 0.0}


class WrongResult(Exception):
    pass


class Buffers(NamedTuple):
    operands: tuple[kcall.Tensor, ...]
    results: tuple[kcall.Tensor, ...]


class Case:
    def __init__(self, workload: Workload, size: Size) -> None:
        self.workload = workload
        self.size = size
        self.operands = workload.draw(size)
        self._result_types = jax.tree.leaves(jax.eval_shape(workload.function, *self.operands))
        self.operand_bytes = sum(x.nbytes for x in self.operands)
        self.bytes = self.operand_bytes + sum(t.size * t.dtype.itemsize for t in self._result_types)
        with jax.enable_x64():
            in_f64 = jax.jit(lambda *operands: workload.function(*map(_to_f64, operands)))
            self._answers = jax.tree.leaves(in_f64(*self.operands))

    def upload(self, device: str) -> Buffers:
        """A new copy of the operands, and blank results."""
        return Buffers(_copy(self.operands, device), self.blank_results(device))

    def blank_results(self, device: str) -> tuple[kcall.Tensor, ...]:
        """They are wrong until they are written."""
        return _copy([np.full(t.shape, np.nan if _is_float(t) else -128, t.dtype) for t in self._result_types], device)

    def check(self, results: Sequence[npt.NDArray[Any]]) -> None:
        got, want = _describe(results), _describe(self._result_types)
        if got != want:
            raise WrongResult(f"gives {got}, not {want}")
        for index, (result, answer) in enumerate(zip(results, self._answers, strict=True)):
            with jax.enable_x64():
                error = float(_relative_error(result, answer))
            if not error <= _INTEGER_TOLERANCES.get(result.dtype.name, _FLOAT_TOLERANCES[self.size.dtype]):
                raise WrongResult(f"result {index} has a relative error of {error:.1e}")


def _copy(arrays: Sequence[npt.NDArray[Any]], device: str) -> tuple[kcall.Tensor, ...]:
    return tuple(kcall.asarray(x, device=device, copy=True) for x in arrays)


def _is_float(x: Any) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating)


def _to_f64(x: jax.Array) -> jax.Array:
    return x.astype(jnp.float64) if _is_float(x) else x


def _describe(arrays: Sequence[Any]) -> str:
    return ", ".join(f"{x.dtype}{list(x.shape)}" for x in arrays)


@jax.jit
def _relative_error(result: jax.Array, answer: jax.Array) -> jax.Array:
    """The largest error over the largest answer. XLA's maximum may lose a NaN, so that counts as infinite."""
    error = abs(result.astype(jnp.float64) - answer)
    return jnp.max(jnp.where(jnp.isnan(error), jnp.inf, error)) / (jnp.max(abs(answer)) + 1e-300)
