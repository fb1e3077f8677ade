import jax
import numpy as np
import pytest

import kcall
from kbench import cpu
from kbench.case import Case
from kbench.workloads import WORKLOADS, Size
from tuning import __main__ as cli
from tuning import builds, candidates
from tuning.search import Search

SIZE = Size("f32", 6, 40)
AXPY = WORKLOADS["axpy"]


def test_the_neighbours_of_a_config():
    moves = candidates.vocabulary(["gpu_lines team=32 new_flag new_number=8"])
    found = candidates.neighbours("gpu_lines team=64 teams=2 residence=registers", 2, moves)
    assert {
        "gpu_lines team=128 teams=2 residence=registers",
        "gpu_lines team=32 teams=4 residence=registers",
        "gpu_lines team=64 residence=registers",
        "gpu_lines team=64 teams=2 residence=shared unroll=4,4 full_unroll=4,4",
        "gpu_lines team=64 teams=2 residence=registers new_flag",
        "gpu_lines team=64 teams=2 residence=registers new_number=8",
    } <= set(found)
    assert set(candidates.neighbours("other lanes=8,4", 2, moves)) == {
        "other",
        *[f"other lanes={lanes}" for lanes in ("4,2", "16,8", "4,4", "16,4", "8,2", "8,8")],
    }


def test_a_module_takes_the_operand_that_its_workload_ignores():
    workload = WORKLOADS["layernorm_backward"]
    case = Case(workload, SIZE)
    case.check([r.numpy() for r in kcall.load(builds.build(workload.module(SIZE), "cpu").file)(*case.operands)])


def test_a_config_is_forced_or_refused():
    module = WORKLOADS["softmax"].module(Size("f32", 2, 32768))
    config = "gpu_lines team=32 unroll=1,1,1 full_unroll=0,0,0"
    assert builds.build(module, "sm_80", [config]).configs == [config]
    with pytest.raises(builds.Refused, match="is not legal here"):
        builds.build(module, "sm_80", [config.replace("32", "33")])
    with pytest.raises(builds.Refused, match="no launch has kept"):
        builds.build(module, "sm_80", [f"{config} teams=2 residence=shared"])
    with pytest.raises(RuntimeError, match="has no field 'colour'"):
        builds.build(module, "sm_80", [f"{config} colour=1"])


def test_a_config_is_forced_on_one_part_of_a_shared_launch():
    operands = (np.zeros(size, np.float32) for size in (5000, 700))
    module = jax.jit(lambda x, y: (x + 1, 2 * y)).lower(*operands).as_text()
    config = "gpu_loop threads=64 lanes=2"
    build = builds.build(module, "sm_80", [config])
    (launch,) = kcall.load(build.file).describe()["executables"][0]["steps"]
    assert f"1 x {config}" in launch["variants"][0]["schedule"]


def search(monkeypatch, module, seconds):
    """`seconds` is what the clock shows for a config."""
    chosen = builds.build(AXPY.module(SIZE), "cpu", ["cpu_rows lanes=16 full_unroll=0"])
    monkeypatch.setattr(candidates, "_changes", lambda f, _: [f | {"lanes": str(int(f["lanes"]) // n)} for n in (2, 3)])
    monkeypatch.setattr(Search, "_enter", lambda self, build: type("Entrant", (), {"build": build, "contender": build}))
    monkeypatch.setattr(cpu.Cpu, "seconds", lambda self, build, round: seconds(build.configs[0]))
    return Search(Case(AXPY, SIZE), module, cpu.Cpu(), rounds=1).run(chosen, {}, most_moves=3)


def test_the_search_climbs_while_it_gains(monkeypatch):
    times = {"lanes=16": 6, "lanes=8": 3, "lanes=4": 2.99}
    outcome = search(monkeypatch, AXPY.module(SIZE), lambda config: times.get(config.split()[1], 9))
    assert (outcome.best, outcome.gain, outcome.faults) == (["cpu_rows lanes=8 full_unroll=0"], 2, [])
    assert (outcome.tried, outcome.refused) == (3, 1)


def test_a_faster_config_with_other_results_is_a_fault(monkeypatch):
    wrong = AXPY.module(SIZE).replace("stablehlo.add", "stablehlo.subtract")
    outcome = search(monkeypatch, wrong, lambda config: int(config.split()[1].removeprefix("lanes=")))
    assert outcome.best == outcome.chosen
    assert outcome.faults == ["cpu_rows lanes=8 full_unroll=0: its bits differ from those of the chosen config"]


def test_a_rehearsal_on_cuda_tries_configs_and_gives_no_times(cuda, capsys):
    assert cli.main(["--device", cuda, "--rehearse", "--only", "axpy", "--sizes", "f32:4096x4096"]) == 0
    lines = capsys.readouterr().out.splitlines()
    name, size, tried, _, time, gain, _, schedule, *_ = lines[-1].split()
    assert lines[0].startswith("REHEARSAL") and int(tried) > 2
    assert (name, size, time, gain, schedule) == ("axpy", "f32:8x128", "-", "-", "gpu_loop")
