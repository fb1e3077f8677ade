"""Runs AArch64 code under qemu-user. tools/dev/test_aarch64 builds the runtime for that, and then runs this."""

import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from math_accuracy import CHUNK, F64_FUNCTIONS, FUNCTIONS, Reference, f64_samples

import kcall
from kbench.case import Case
from kbench.workloads import MATRIX, POSITIVE, WORKLOADS, Size, Workload

RUN = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", Path(__file__).parents[3] / "build/aarch64/run_files"]
# This one calls libm.
ALL = WORKLOADS | {"remainder": Workload(jnp.fmod, (MATRIX, POSITIVE))}


def run(module, operands, types, folder):
    kcall.compile(module, targets=["aarch64"]).save(folder / "op.kx")
    for i, operand in enumerate(operands):
        (folder / f"in{i}").write_bytes(operand.tobytes())
    subprocess.run(RUN, cwd=folder, check=True)
    return [np.fromfile(folder / f"out{i}", t.dtype).reshape(t.shape) for i, t in enumerate(types)]


@pytest.mark.parametrize("size", ["f32:37x770", "bf16:128x1024", "f16:9x66"])
@pytest.mark.parametrize("name", ALL)
def test_workload(name, size, tmp_path):
    case = Case(ALL[name], Size.parse(size))
    lowered = jax.jit(case.workload.function, keep_unused=True).lower(*case.operands)
    case.check(run(lowered.as_text(), case.operands, jax.tree.leaves(lowered.out_info), tmp_path))


@pytest.mark.parametrize("name", F64_FUNCTIONS)
@np.errstate(all="ignore")
def test_f64_function_is_within_4_ulp(name, tmp_path):
    function = FUNCTIONS[name]
    operands = function.draw(np.random.default_rng(0), np.float64) if function.draw else list(f64_samples(CHUNK))
    [got] = run(function.module(np.float64), operands, operands[:1], tmp_path)
    assert Reference(function, operands, np.float64).errors(got).max() <= 4
