"""Random programs at real sizes give exactly NumPy's results. KCALL_TEST_SEEDS=FIRST-LAST picks other seeds."""

import itertools

import numpy as np
import pytest
from guarded import run_guarded
from large_leaves import Leaves
from large_programs import Layers, Program, Rows, Tuples
from seeds import seeds

import kcall

CASES = [*((Program, seed) for seed in seeds("0-59")), *((Layers, seed) for seed in seeds("0-23"))]
CASES += [(Tuples, seed) for seed in seeds("0-15")]
CASES += [(Leaves, seed) for seed in seeds("0-2")]
CASES += [(Rows, seed) for seed in seeds("0-5")]


@pytest.fixture(scope="module", params=CASES, ids=lambda case: f"{case[0].__name__}{case[1]}")
def case(request):
    kind, seed = request.param
    program = kind(seed)
    return seed, program, program.module()


def test_large_program(case, each_machine):
    seed, program, module = case
    print(program)
    # These two differ little, so they share the seeds.
    target = "sm_75" if each_machine.target == "sm_80" and seed % 2 else each_machine.target
    print(f"compiled for {target}")
    # Views take twice the code and another run, so each machine has them for every third seed.
    has_views = (seed + sum(each_machine.target.encode())) % 3 == 0
    # The programs round nothing, so fast math may not change their results.
    compiled = kcall.compile(module, targets=[target], compact_only=not has_views, fast_math=seed % 4 == 3)
    stride_seeds = [None, seed] if has_views else [None]
    for (run, (operands, wanted)), stride_seed in itertools.product(enumerate(program.runs()), stride_seeds):
        aligned = (seed + run) % 5 != 0
        results = run_guarded(compiled, operands, each_machine.device, aligned=aligned, stride_seed=stride_seed)
        for i, (got, want) in enumerate(zip(results, wanted, strict=True)):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            wrong = np.flatnonzero(got != want)
            assert wrong.size == 0, (
                f"run {run}, strides {stride_seed}, result {i}: {wrong.size} of {want.size} elements differ;"
                f" element {wrong[0]} is {got.flat[wrong[0]]}, not {want.flat[wrong[0]]}"
            )
