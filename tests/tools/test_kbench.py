import ctypes
import json
import math
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import jax
import numpy as np
import pytest

import kcall
from kbench import cli, contenders, cpu, inductor, jobs, limit, measure, report
from kbench.case import Buffers, Case, WrongResult
from kbench.contenders import JAX, KCALL, KCALL_IN_JIT, KCALL_INTO, LIMIT, TORCH, Contender
from kbench.cuda import Cuda
from kbench.suites import SUITES
from kbench.workloads import WORKLOADS, Size
from kbench.xla_stream import find_xla_stream

SMALL = Size("f32", 6, 40)


@pytest.fixture
def kbench(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(cli.process, "call_xla_directly", lambda: None)  # It would outlast the test.

    def run(*arguments):
        # torch.compile takes seconds for each function.
        status = cli.main([*arguments, "--peers", "^(jax.jit|torch)$", "--json", str(tmp_path / "out.json")])
        return status, capsys.readouterr().out, json.loads((tmp_path / "out.json").read_text())

    return run


@pytest.mark.parametrize("name", WORKLOADS)
def test_pytorch_computes_the_same_workload(torch, name):
    case = Case(WORKLOADS[name], SMALL)
    contenders.with_torch(case, [case.upload("cpu")])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda y: y * np.float32(1.001), "relative error of 1.0e-03"),
        (lambda y: np.where(y == y.min(), np.float32("nan"), y), "relative error of inf"),
        (lambda y: y.T, r"gives float32\[40, 6\], not float32\[6, 40\]"),
        (lambda y: y.astype(np.float64), "gives float64"),
    ],
)
def test_wrong_results_are_refused(spoil, message):
    case = Case(WORKLOADS["axpy"], SMALL)
    a, x, y = case.operands
    case.check([a * x + y])
    with pytest.raises(WrongResult, match=message):
        case.check([spoil(a * x + y)])


@pytest.mark.parametrize("name", ["row_sum", "argmax", "quantize"])
def test_unwritten_results_are_refused(name):
    case = Case(WORKLOADS[name], SMALL)
    with pytest.raises(WrongResult):
        case.check([result.numpy() for result in case.upload("cpu").results])


@pytest.mark.parametrize(("reads", "writes"), [([8], [1]), ([520, 64], [4]), ([300_008, 4096], [75_001, 600_000])])
def test_every_streaming_loop_moves_every_line_and_no_more(rng, reads, writes):
    operands = [kcall.asarray(rng.integers(256, size=n, dtype=np.uint8), copy=True) for n in reads]
    checksum = np.bitwise_xor.reduce(np.concatenate([x.numpy().view(np.uint64)[::8] for x in operands]))
    memories = [kcall.asarray(np.zeros(n + 64, np.uint8), copy=True).numpy() for n in writes]
    buffers = Buffers(operands, [kcall.asarray(memory[:-64], copy=False) for memory in memories])
    styles = limit.styles(buffers)
    assert {style.stores for style in styles} == set(limit.Stores)
    for style in styles:
        assert limit.streaming_loop(buffers, style)() == checksum, style
        for memory in memories:
            assert memory[:-64].all() and not memory[-64:].any(), style
            memory[:] = 0


def test_the_limit_is_the_fastest_styles_though_one_of_their_turns_is_slow(monkeypatch):
    monkeypatch.setattr(limit, "styles", lambda buffers: range(100, 0, -1))
    monkeypatch.setattr(limit, "streaming_loop", lambda buffers, style: style)
    turns = Counter()

    def seconds(loop):
        turns[loop] += 1
        return 1000 if (loop, turns[loop]) == (1, 2) else loop

    assert limit.fastest_styles(None, seconds) == [1, 2, 3]


def test_pytorchs_layernorm_backward_is_right_on_many_rows_of_bf16(torch):
    case = Case(WORKLOADS["layernorm_backward"], Size("bf16", 8192, 16))
    contenders.with_torch(case, [case.upload("cpu")])


def test_scalar_code_from_inductor_is_refused():
    kernel = "cpp_fused_neg_0 = async_compile.cpp_pybinding(['float*'], '{}')"
    inductor.check_vectorised(kernel.format("auto tmp0 = at::vec::Vectorized<float>::loadu(in_ptr0 + x0);"))
    inductor.check_vectorised("buf0 = torch.ops.aten.cumsum.default(arg0_1, 1)")
    for code in (kernel.format("auto tmp0 = in_ptr0[x0];"), ""):
        with pytest.raises(inductor.NotVectorised):
            inductor.check_vectorised(code)


def test_figures_are_medians_of_paired_ratios_and_their_geometric_mean():
    results = report.Report({}, report.comparison_columns([JAX]), rehearsal=False)
    ours = [1e-3, 2e-3, 8e-3]
    results.add(measure.Measurement("a", "s", 10**7, {KCALL: ours, KCALL_INTO: ours, JAX: [8e-3, 2e-3, 64e-3]}))
    results.add(measure.Measurement("b", "s", 10**7, {KCALL: [2], KCALL_INTO: [1], JAX: [4], LIMIT: [0.5]}))
    results.add(measure.Measurement("c", "s", 10**7, {KCALL_IN_JIT: [1], JAX: [3]}))
    rows = [line.split() for line in results.table().splitlines()]
    assert ["a", "2000.0", "5.0", "-", "-", "8.00x", "jax.jit", "8.00x", "-", "-", "-"] in rows
    assert ["geometric", "mean", "50%", "4.00x", "4.00x", "3.00x", "3.00x"] in rows


def test_the_best_peer_is_chosen_for_each_workload_and_summed_up_over_the_sizes(tmp_path):
    results = report.Report({}, report.comparison_columns([JAX, TORCH]), rehearsal=False)
    results.add(measure.Measurement("a", "s", 1, {KCALL: [1], KCALL_IN_JIT: [2], JAX: [8], TORCH: [9]}))
    results.add(measure.Measurement("a", "t", 1, {KCALL: [2], KCALL_IN_JIT: [4], JAX: [6], TORCH: [1], LIMIT: [1.5]}))
    results.write_json(tmp_path / "out.json")
    overall = json.loads((tmp_path / "out.json").read_text())["overall"]
    assert overall["geometric_mean"]["vs best peer"] == pytest.approx(2)
    assert overall["least"]["vs best peer"] == pytest.approx(0.5)
    assert overall["least"]["in jit vs best peer"] == pytest.approx(0.25)
    table = results.table()
    assert "jax.jit 8.00x" in table and "torch 0.50x" in table
    assert [line for line in table.splitlines() if "passed" in line] == ["torch passed the limit on a t: 150%"]


def test_one_thread_is_timed_by_processor_time_with_the_shared_allocator():
    arguments = ["--threads", "1", "--peers", "jax", "--only", "axpy", "--sizes", "f32:256x128", "--rounds", "1"]
    run = subprocess.run(["kbench", *arguments], capture_output=True, text=True, check=True)
    assert ", 1 thread, processor time\n" in run.stdout
    assert "allocator: keeps freed memory for all" in run.stdout


def test_the_allocator_gives_back_the_block_that_was_freed_last():
    script = """
from ctypes import CDLL, c_void_p
libc = CDLL(None)
libc.aligned_alloc.restype = c_void_p
blocks = [libc.aligned_alloc(64, 1 << 20) for _ in range(40)]  # More than it keeps.
for block in blocks:
    libc.free(c_void_p(block))
assert libc.aligned_alloc(64, 2 << 20) not in blocks[-32:]
again = [libc.aligned_alloc(64, 1 << 20) for _ in range(40)]
assert again[:32] == blocks[:-33:-1] and len(set(again)) == 40
libc.free(c_void_p(again[0]))
assert libc.aligned_alloc(1 << 19, 1 << 20) % (1 << 19) == 0
"""
    library = Path(kcall.__file__).parents[1] / "libkbench_allocator.so"
    subprocess.run([sys.executable, "-S", "-c", script], env=os.environ | {"LD_PRELOAD": str(library)}, check=True)


def test_cpu_comparison(kbench, tmp_path):
    plot = tmp_path / "plot.png"
    status, table, data = kbench("--only", "^softmax$", "--sizes", "bf16:8x64", "--rounds", "2", "--plot", str(plot))
    [softmax] = data["measurements"]
    assert (status, softmax["bytes"], softmax["problems"]) == (0, 2 * 8 * 64 * 2, {})
    assert [len(softmax["seconds"][name]) for name in (LIMIT, KCALL, KCALL_INTO, KCALL_IN_JIT, JAX)] == [2] * 5
    assert f"{softmax['figures']['vs jax.jit']:.2f}x" in table
    assert data["setup"]["hardware"] in table
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_scaling_runs_ten_times_the_rows(kbench, monkeypatch):
    def clock(self, contender, round):  # kcall's calls give their results, and the limit's a checksum.
        return math.prod(getattr(contender.run(), "shape", ()))

    monkeypatch.setattr(cpu.Cpu, "seconds", clock)
    status, _, data = kbench("--scaling", "--only", "axpy", "--sizes", "f32:4x16")
    assert status == 0
    assert data["geometric_means"]["f32:4x16"]["kcall growth"] == pytest.approx(10)


def test_the_limit_is_searched_for_again_while_a_contender_passes_it(monkeypatch):
    found = iter([3.0, 0.5, 0.1])
    monkeypatch.setattr(cpu.Cpu, "limits", lambda self, case, sets: [Contender(float, [[next(found)]])])
    monkeypatch.setattr(cpu.Cpu, "seconds", lambda self, c, round: t if isinstance(t := c.run(), float) else 1)
    assert measure.compare(WORKLOADS["row_sum"], SMALL, cpu.Cpu(), 2, {}).seconds[LIMIT] == [0.5, 0.5]


def test_the_rounds_on_the_cpu_are_spread_over_the_copies_of_the_data():
    device, used = cpu.Cpu(), set()
    copies = device.buffer_sets(Case(WORKLOADS["row_sum"], SMALL))
    contender, rounds = Contender(used.add, [[copy] for copy in range(copies)]), []
    for round in range(11):
        device.seconds(contender, round)
        [copy] = used
        rounds.append(copy)
        used.clear()
    assert rounds == [0] * 4 + [1] * 4 + [2] * 3


def test_a_wrong_kernel_fails_the_run_untimed(kbench, monkeypatch):
    op = kcall.jax.op
    monkeypatch.setattr(kcall.jax, "op", lambda function: op(lambda x: -function(x)))
    status, table, data = kbench("--only", "row_sum", "--sizes", str(SMALL))
    assert (status, data["measurements"][0]["seconds"]) == (1, {})
    assert "kcall could not be timed on row_sum f32:6x40: WrongResult" in table


def test_an_op_that_is_wrong_only_under_jit_fails_the_run(kbench, monkeypatch):
    op = kcall.jax.op

    def wrong_when_called(function):
        wrong = op(lambda x: -function(x))
        wrong.compile = op(function).compile
        return wrong

    monkeypatch.setattr(kcall.jax, "op", wrong_when_called)
    status, _, data = kbench("--only", "row_sum", "--sizes", str(SMALL), "--rounds", "1")
    assert (status, list(data["measurements"][0]["problems"])) == (1, [KCALL_IN_JIT])


def test_the_suites_name_real_workloads_at_the_sizes_of_real_models():
    chosen = {suite: jobs.choose(cli._parser().parse_args(["--suite", suite])) for suite in SUITES}
    assert {size.columns for _, size in chosen["widths"]} == {768, 5120, 8192, 50257, 128256}
    assert {size.rows for _, size in chosen["decode"]} == {1, 8, 32}


def test_only_picks_from_a_suite(kbench):
    status, _, data = kbench("--suite", "decode", "--only", "gelu", "--rounds", "1")
    assert status == 0
    assert [(m["workload"], m["size"]) for m in data["measurements"]] == [
        ("bias_gelu", "bf16:1x768"),
        ("bias_gelu", "bf16:32x768"),
    ]


def test_rehearsal_on_cuda_gives_no_times(kbench, cuda):
    status, table, data = kbench("--device", cuda, "--rehearse", "--only", "quantize", "--sizes", "f32:16384x4096")
    [quantize] = data["measurements"]
    assert (status, quantize["size"], quantize["seconds"]) == (0, "f32:8x128", {})
    assert set(quantize["figures"].values()) == {None}
    assert data["rehearsal"] and table.startswith("REHEARSAL")
    assert "jax.jit could not be timed" in table  # The tests give JAX no GPU.


def test_cuda_buffers_outgrow_l2(cuda):
    device = Cuda(cuda, rehearse=False)
    case = Case(WORKLOADS["row_sum"], Size("f32", 512, 1024))
    assert device.buffer_sets(case) * case.operand_bytes >= 4 * device._l2_bytes
    with pytest.raises(ValueError, match="too small to time"):
        device.buffer_sets(Case(WORKLOADS["row_sum"], Size("f32", 33, 40)))
    assert device.buffer_sets(Case(WORKLOADS["row_sum"], Size("f32", 32, 40))) == 1


def test_cuda_refuses_to_time_calls_that_synchronise(cuda, monkeypatch):
    monkeypatch.setattr("kbench.cuda._HOLD_MICROSECONDS", [1000])
    device = Cuda(cuda, rehearse=True)
    with pytest.raises(RuntimeError, match="wait for the device"):
        device.seconds(Contender(lambda: device._call("cuCtxSynchronize")))


def test_cuda_events_enclose_kcalls_launches(cuda):
    """The simulator runs only what is waited for, so work on another stream than the events would leave no result."""
    device, case = Cuda(cuda, rehearse=True), Case(WORKLOADS["axpy"], SMALL)
    buffers = case.upload(cuda)
    contender = contenders.with_kcall(case, [buffers], device.target)[KCALL_INTO]
    [result] = buffers.results
    address, host = ctypes.c_uint64(result.data_ptr), np.zeros(result.shape, result.dtype)
    device._call("cuMemsetD32_v2", address, 0, ctypes.c_size_t(host.size))
    device.seconds(contender)
    unordered = device._get(ctypes.c_void_p, "cuStreamCreate", 1)  # CU_STREAM_NON_BLOCKING
    device._call("cuMemcpyDtoHAsync_v2", host.ctypes, address, ctypes.c_size_t(host.nbytes), unordered)
    device._call("cuStreamSynchronize", unordered)
    device._call("cuStreamDestroy_v2", unordered)
    case.check([host])


def test_asking_xla_for_its_stream():
    assert find_xla_stream(jax.devices("cpu")[0], "cpu") == (0, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--only", "matmul"], "matches none of axpy"),
        (["--only", "("], "missing"),
        (["--suite", "decode", "--only", "adam"], "matches none of add_rmsnorm"),
        (["--sizes", "f32:0x4"], "is not a size"),
        (["--device", "tpu"], "--device must be"),
        (["--rounds", "0"], "at least 1"),
        (["--threads", "0"], "--threads must be from 1 to"),
        (["--threads", "1", "--device", "cuda"], "--threads is for the CPU"),
        (["--json", "/"], "cannot write"),
        (["--plot", "plot.bmp"], "must end in"),
    ],
)
def test_bad_usage(capsys, arguments, message):
    with pytest.raises(SystemExit, match="2"):
        cli.main(arguments)
    assert message in capsys.readouterr().err


def test_launcher_reports_a_missing_device():
    run = subprocess.run(["kbench", "--device", "cuda:99"], capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (1, "")
    assert run.stderr.startswith("kbench: error:")
