"""The workloads as a PyTorch user writes them, with the library's fused operators where it has one."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F


def _rope(x: Any, cosines: Any, sines: Any) -> Any:
    half = x.shape[1] // 2
    return torch.addcmul(x * cosines, torch.hstack([-x[:, half:], x[:, :half]]), sines)


def _adam(weights: Any, gradient: Any, momentum: Any, variance: Any) -> Any:
    momentum = torch.lerp(momentum, gradient, 0.1)
    variance = (0.999 * variance).addcmul_(gradient, gradient, value=0.001)
    return torch.addcdiv(weights, momentum, variance.sqrt().add_(1e-8), value=-1e-3), momentum, variance


def _batchnorm_stats(x: Any) -> Any:
    x = x.float()
    return x.mean(0), x.square().mean(0)


def _softmax_backward(x: Any, cotangent: Any) -> Any:
    return torch.ops.aten._softmax_backward_data(cotangent, x.softmax(1), 1, x.dtype)


def _layernorm_backward(x: Any, weight: Any, bias: Any, cotangent: Any) -> Any:
    # Given 16-bit floats, the CPU's kernel sums down the columns in that type, and is 20% off at 4,096 rows of bf16.
    dtype = x.dtype
    x, weight, bias, cotangent = x.float(), weight.float(), bias.float(), cotangent.float()
    _, mean, scale = torch.native_layer_norm(x, weight.shape, weight, bias, 1e-5)
    backward = torch.ops.aten.native_layer_norm_backward
    return tuple(g.to(dtype) for g in backward(cotangent, x, weight.shape, mean, scale, weight, bias, [True] * 3))


def _add_rmsnorm(x: Any, residual: Any, weight: Any) -> Any:
    total = x + residual
    return total, F.rms_norm(total, weight.shape, weight, 1e-6)


def _quantize(x: Any) -> Any:
    step = x.abs().amax(1, keepdim=True).float() / 127
    return (x / step).round_().to(torch.int8), step


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "axpy": lambda a, x, y: torch.addcmul(y, a, x),
    "bias_gelu": lambda x, bias: F.gelu(x + bias, approximate="tanh"),
    "gelu_erf": lambda x: F.gelu(x),
    "swiglu": lambda value, gate: F.silu(gate).mul_(value),
    "rope": _rope,
    "adam": _adam,
    "transpose_add": lambda x, y: x + y.T,
    "row_sum": lambda x: x.sum(1),
    "column_sum": lambda x: x.sum(0),
    "global_norm": lambda x: torch.linalg.vector_norm(torch.linalg.vector_norm(x, dim=1, dtype=torch.float32)),
    "batchnorm_stats": _batchnorm_stats,
    "argmax": lambda x: x.argmax(1).int(),
    "cumsum": lambda x: x.cumsum(1, dtype=torch.float32),
    "softmax": lambda x: x.softmax(1),
    "softmax_backward": _softmax_backward,
    "layernorm": lambda x, weight, bias: F.layer_norm(x, weight.shape, weight, bias, 1e-5),
    "layernorm_backward": _layernorm_backward,
    "add_rmsnorm": _add_rmsnorm,
    "cross_entropy": lambda logits, labels: F.cross_entropy(logits.float(), labels.long(), reduction="none"),
    "quantize": _quantize,
}
