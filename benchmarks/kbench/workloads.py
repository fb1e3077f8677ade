"""The operations that kbench times, as JAX functions, and the data that it gives them."""

import enum
import functools
import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array

DTYPES = {"f32": jnp.float32, "bf16": jnp.bfloat16, "f16": jnp.float16}


class Size(NamedTuple):
    dtype: str
    rows: int
    columns: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(rf"({'|'.join(DTYPES)}):([1-9]\d*)x([1-9]\d*)", text)
        if not match:
            raise ValueError(f"'{text}' is not a size such as f32:4096x1024; the types are {', '.join(DTYPES)}")
        return cls(match[1], int(match[2]), int(match[3]))

    def __str__(self) -> str:
        return f"{self.dtype}:{self.rows}x{self.columns}"


class Operand(enum.Enum):
    MATRIX = enum.auto()
    POSITIVE = enum.auto()  # A matrix with no element near zero or below it.
    TRANSPOSED = enum.auto()
    ROW = enum.auto()
    LABELS = enum.auto()  # A column's index for each row.


class Workload(NamedTuple):
    function: Callable[..., Any]
    operands: tuple[Operand, ...]

    @property
    def name(self) -> str:
        return self.function.__name__

    def module(self, size: Size) -> str:
        """As StableHLO text, with every operand."""
        types = [_type(kind, size) for kind in self.operands]
        return str(jax.export.export(jax.jit(self.function, keep_unused=True), platforms=["cpu"])(*types).mlir_module())

    def draw(self, size: Size) -> list[npt.NDArray[Any]]:
        """Random operands, the same on every run. They are shared, so leave them unchanged."""
        seen: Counter[Operand] = Counter()
        arrays = []
        for kind in self.operands:
            seen[kind] += 1
            arrays.append(_draw(kind, seen[kind], size))
        return arrays


def _type(kind: Operand, size: Size) -> jax.ShapeDtypeStruct:
    if kind is Operand.LABELS:
        return jax.ShapeDtypeStruct((size.rows,), np.int32)
    shapes = {Operand.ROW: (size.columns,), Operand.TRANSPOSED: (size.columns, size.rows)}
    return jax.ShapeDtypeStruct(shapes.get(kind, (size.rows, size.columns)), DTYPES[size.dtype])


# Drawing a large matrix takes longer than timing a kernel on it.
@functools.lru_cache(maxsize=8)
def _draw(kind: Operand, ordinal: int, size: Size) -> npt.NDArray[Any]:
    random = np.random.default_rng([kind.value, ordinal])
    if kind is Operand.LABELS:
        return random.integers(size.columns, size=size.rows, dtype=np.int32)
    values: npt.NDArray[Any] = random.standard_normal(_type(kind, size).shape, dtype=np.float32)
    if kind is Operand.POSITIVE:
        values = 0.1 + abs(values)
    return values.astype(DTYPES[size.dtype], copy=False)


WORKLOADS: dict[str, Workload] = {}
MATRIX, POSITIVE, TRANSPOSED, ROW, LABELS = Operand


def _takes(*operands: Operand) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        WORKLOADS[function.__name__] = Workload(function, operands)
        return function

    return register


def _widen(x: Array) -> Array:
    """Statistics are taken in f32 at least. The reference is in f64, and stays so."""
    return x.astype(jnp.float32) if x.dtype.itemsize < 4 else x


def _row_mean(x: Array) -> Array:
    return jnp.mean(x, axis=1, keepdims=True)


@_takes(MATRIX, MATRIX, MATRIX)
def axpy(a: Array, x: Array, y: Array) -> Array:
    return a * x + y


@_takes(MATRIX, ROW)
def bias_gelu(x: Array, bias: Array) -> Array:
    return jax.nn.gelu(x + bias, approximate=True)


@_takes(MATRIX)
def gelu_erf(x: Array) -> Array:
    return jax.nn.gelu(x, approximate=False)


@_takes(MATRIX, MATRIX)
def swiglu(value: Array, gate: Array) -> Array:
    gated: Array = value * jax.nn.silu(gate)
    return gated


@_takes(MATRIX, MATRIX, MATRIX)
def rope(x: Array, cosines: Array, sines: Array) -> Array:
    half = x.shape[1] // 2
    rotated = jnp.hstack([-x[:, half:], x[:, :half]])
    return x * cosines + rotated * sines


@_takes(MATRIX, MATRIX, MATRIX, POSITIVE)
def adam(weights: Array, gradient: Array, momentum: Array, variance: Array) -> tuple[Array, ...]:
    momentum = 0.9 * momentum + 0.1 * gradient
    variance = 0.999 * variance + 0.001 * gradient * gradient
    step = 1e-3 * momentum / (jnp.sqrt(variance) + 1e-8)
    return weights - step, momentum, variance


@_takes(MATRIX, TRANSPOSED)
def transpose_add(x: Array, y: Array) -> Array:
    return x + jnp.transpose(y)


@_takes(MATRIX)
def row_sum(x: Array) -> Array:
    return jnp.sum(x, axis=1)


@_takes(MATRIX)
def column_sum(x: Array) -> Array:
    return jnp.sum(x, axis=0)


@_takes(MATRIX)
def global_norm(x: Array) -> Array:
    return jnp.sqrt(jnp.sum(_widen(x) ** 2))


@_takes(MATRIX)
def batchnorm_stats(x: Array) -> tuple[Array, ...]:
    x = _widen(x)
    return jnp.mean(x, axis=0), jnp.mean(x**2, axis=0)


@_takes(MATRIX)
def argmax(x: Array) -> Array:
    return jax.lax.argmax(x, axis=1, index_dtype=jnp.int32)


@_takes(MATRIX)
def cumsum(x: Array) -> Array:
    return jnp.cumsum(_widen(x), axis=1)


@_takes(MATRIX)
def softmax(x: Array) -> Array:
    return jax.nn.softmax(_widen(x), axis=1).astype(x.dtype)


@_takes(MATRIX, MATRIX)
def softmax_backward(x: Array, cotangent: Array) -> Any:
    _, pull_back = jax.vjp(softmax, x)
    return pull_back(cotangent)


@_takes(MATRIX, ROW, ROW)
def layernorm(x: Array, weight: Array, bias: Array) -> Array:
    deviation = _widen(x) - _row_mean(_widen(x))
    normalised = deviation * jax.lax.rsqrt(_row_mean(deviation * deviation) + 1e-5)
    return (normalised * weight + bias).astype(x.dtype)


@_takes(MATRIX, ROW, ROW, MATRIX)
def layernorm_backward(x: Array, weight: Array, bias: Array, cotangent: Array) -> Any:
    _, pull_back = jax.vjp(layernorm, x, weight, bias)
    return pull_back(cotangent)


@_takes(MATRIX, MATRIX, ROW)
def add_rmsnorm(x: Array, residual: Array, weight: Array) -> tuple[Array, ...]:
    total = x + residual
    normalised = _widen(total) * jax.lax.rsqrt(_row_mean(_widen(total) ** 2) + 1e-6)
    return total, (normalised * weight).astype(x.dtype)


@_takes(MATRIX, LABELS)
def cross_entropy(logits: Array, labels: Array) -> Array:
    logits = _widen(logits)
    at_label = jnp.take_along_axis(logits, jnp.expand_dims(labels, 1), axis=1)
    return jax.nn.logsumexp(logits, axis=1) - at_label.squeeze(1)


@_takes(MATRIX)
def quantize(x: Array) -> tuple[Array, ...]:
    x = _widen(x)
    step = jnp.max(abs(x), axis=1, keepdims=True) / 127
    return jnp.round(x / step).astype(jnp.int8), step
