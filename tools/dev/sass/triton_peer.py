"""Plain Triton kernels for some of kbench's workloads, to count beside kcall's. They are compiled, and never run.

A program takes one row: at once if it is short enough, or else in pieces. Triton's `/` and `exp` are approximate, where
kcall's keep the numerical contract.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from kbench.workloads import Size
from sass import listing
from sass.counts import Launch
from sass.programs import Program

sys.path.append(str(listing.DEPS / "triton"))
if ptxas := shutil.which("ptxas"):
    os.environ.setdefault("TRITON_PTXAS_PATH", ptxas)  # The one that assembles kcall's code.

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

_LONGEST_WHOLE_ROW, _PIECE = 32768, 8192
_TYPES = {"f32": ("*fp32", 4), "bf16": ("*bf16", 2), "f16": ("*fp16", 2), "i32": ("*i32", 4)}


@triton.jit
def _load(
    pointer: tl.tensor, start: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr, other: tl.tensor
) -> tl.tensor:
    columns = start + tl.arange(0, BLOCK)
    return tl.load(pointer + columns, mask=columns < WIDTH, other=other).to(tl.float32)


@triton.jit
def _store(pointer: tl.tensor, start: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr, values: tl.tensor) -> None:
    columns = start + tl.arange(0, BLOCK)
    tl.store(pointer + columns, values, mask=columns < WIDTH)


@triton.jit
def _max_and_sum_of_exp(row: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    most, total = -float("inf"), 0.0
    for start in range(0, WIDTH, BLOCK):
        x = _load(row, start, WIDTH, BLOCK, -float("inf"))
        new_most = tl.maximum(most, tl.max(x))
        total = total * tl.exp(most - new_most) + tl.sum(tl.exp(x - new_most))
        most = new_most
    return most, total


@triton.jit
def _softmax(xs: tl.tensor, ys: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr) -> None:
    offset = tl.program_id(0) * WIDTH
    if WIDTH <= BLOCK:
        x = _load(xs + offset, 0, WIDTH, BLOCK, -float("inf"))
        e = tl.exp(x - tl.max(x))
        _store(ys + offset, 0, WIDTH, BLOCK, e / tl.sum(e))
    else:
        most, total = _max_and_sum_of_exp(xs + offset, WIDTH, BLOCK)
        for start in range(0, WIDTH, BLOCK):
            x = _load(xs + offset, start, WIDTH, BLOCK, 0.0)
            _store(ys + offset, start, WIDTH, BLOCK, tl.exp(x - most) / total)


@triton.jit
def _deviation(x: tl.tensor, mean: tl.tensor, start: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr) -> tl.tensor:
    return tl.where(start + tl.arange(0, BLOCK) < WIDTH, x - mean, 0.0)


@triton.jit
def _layernorm(
    xs: tl.tensor, weights: tl.tensor, biases: tl.tensor, ys: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    offset = tl.program_id(0) * WIDTH
    if WIDTH <= BLOCK:
        x = _load(xs + offset, 0, WIDTH, BLOCK, 0.0)
        deviation = _deviation(x, tl.sum(x) / WIDTH, 0, WIDTH, BLOCK)
        y = deviation * tl.rsqrt(tl.sum(deviation * deviation) / WIDTH + 1e-5)
        y = y * _load(weights, 0, WIDTH, BLOCK, 0.0) + _load(biases, 0, WIDTH, BLOCK, 0.0)
        _store(ys + offset, 0, WIDTH, BLOCK, y)
    else:
        sums = tl.zeros([BLOCK], tl.float32)
        for start in range(0, WIDTH, BLOCK):
            sums += _load(xs + offset, start, WIDTH, BLOCK, 0.0)
        mean = tl.sum(sums) / WIDTH
        sums = tl.zeros([BLOCK], tl.float32)
        for start in range(0, WIDTH, BLOCK):
            deviation = _deviation(_load(xs + offset, start, WIDTH, BLOCK, 0.0), mean, start, WIDTH, BLOCK)
            sums += deviation * deviation
        scale = tl.rsqrt(tl.sum(sums) / WIDTH + 1e-5)
        for start in range(0, WIDTH, BLOCK):
            y = (_load(xs + offset, start, WIDTH, BLOCK, 0.0) - mean) * scale
            y = y * _load(weights, start, WIDTH, BLOCK, 0.0) + _load(biases, start, WIDTH, BLOCK, 0.0)
            _store(ys + offset, start, WIDTH, BLOCK, y)


@triton.jit
def _cross_entropy(
    logits: tl.tensor, labels: tl.tensor, losses: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    row = tl.program_id(0)
    most, total = _max_and_sum_of_exp(logits + row * WIDTH, WIDTH, BLOCK)
    at_label = tl.load(logits + row * WIDTH + tl.load(labels + row)).to(tl.float32)
    tl.store(losses + row, most + tl.log(total) - at_label)


WORKLOADS = {"softmax": _softmax, "layernorm": _layernorm, "cross_entropy": _cross_entropy}


def compile_workload(name: str, size: Size) -> Program:
    kernel = WORKLOADS[name]
    matrix, row = (size.dtype, size.rows * size.columns), (size.dtype, size.columns)
    others = {"weights": row, "biases": row, "labels": ("i32", size.rows), "losses": ("f32", size.rows)}
    buffers = {argument: others.get(argument, matrix) for argument in kernel.arg_names if argument.islower()}
    block = triton.next_power_of_2(size.columns) if size.columns <= _LONGEST_WHOLE_ROW else _PIECE
    warps = min(max(block // 512, 1), 32)  # 16 elements for each thread.
    constants = {"WIDTH": size.columns, "BLOCK": block}
    signature = {argument: _TYPES[dtype][0] for argument, (dtype, _) in buffers.items()}
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(buffers))}
    source = triton.compiler.ASTSource(kernel, signature | dict.fromkeys(constants, "constexpr"), constants, aligned)
    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32), options={"num_warps": warps})
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        cubin = Path(file.name)
        cubin.write_bytes(compiled.asm["cubin"])
        [text], [resources] = listing.disassemble(cubin).values(), listing.resources(cubin).values()
    sizes = [_TYPES[dtype][1] * elements for dtype, elements in buffers.values()]
    launch = Launch(listing.parse(text), resources, size.rows, 32 * warps, sizes, sum(sizes))
    return Program(
        [launch._replace(dynamic_shared_bytes=compiled.metadata.shared, schedule=f"BLOCK={block}")], sum(sizes)
    )
