"""Wherever the compiler runs out of memory, that is an error and not a crash."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from kcompile_command import fault_injector

pytestmark = pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="ASan cannot run under these limits")

TARGETS = ["cpu", "sm_90", "spirv"]
# A reduction and a math function.
MODULE = """func.func @main(%x: tensor<8x50xf64>) -> tensor<8xf64> {
  %y = stablehlo.atan2 %x, %x : tensor<8x50xf64>
  %z = stablehlo.constant dense<0.0> : tensor<f64>
  %s = stablehlo.reduce(%y init: %z) applies stablehlo.add across dimensions = [1]
      : (tensor<8x50xf64>, tensor<f64>) -> tensor<8xf64>
  return %s : tensor<8xf64>
}"""
# More of them make a longer run.
HEAP_LIMITS = int(os.environ.get("KCALL_TEST_HEAP_LIMITS", 40))


@pytest.fixture(autouse=True)
def beside_a_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("op.mlir").write_text(MODULE)


def attempt(under, targets):
    Path("op.kx").unlink(missing_ok=True)
    command = ["prlimit", "--core=0", *under, "kcompile", "op.mlir", "-o", "op.kx"]
    command += [f"--target={name}" for name in targets.split()]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def assert_clean_outcome(done, expected):
    if done.returncode == 0:
        assert Path("op.kx").read_bytes() == expected
    else:
        assert done.returncode == 1, done
        assert "out of memory" in done.stderr or "ptxas" in done.stderr
        assert os.listdir() == ["op.mlir"]


def sweep_heap_limits(target):
    peak = int(attempt(fault_injector(PRINT_HEAP_PEAK=1), target).stdout)
    expected = Path("op.kx").read_bytes()
    outcomes = []
    for limit in range(0, peak, peak // HEAP_LIMITS):
        done = attempt(fault_injector(HEAP_LIMIT=limit), target)
        assert_clean_outcome(done, expected)
        outcomes.append(done.returncode)
    assert outcomes.count(1) > HEAP_LIMITS // 2


@pytest.mark.parametrize("target", TARGETS)
def test_at_any_point_of_a_compile(target):
    sweep_heap_limits(target)


def test_at_any_point_of_a_long_parse():
    ops = "".join(f"%unused{i} = stablehlo.add %x, %x : tensor<8x50xf64>\n" for i in range(3000))
    Path("op.mlir").write_text(MODULE.replace("%y =", ops + "%y ="))
    sweep_heap_limits("cpu")


@pytest.mark.parametrize("targets", ["cpu", " ".join(TARGETS)])
def test_at_any_limit_on_address_space(targets):
    """From where the system can load kcompile, up to where it works."""
    assert attempt([], targets).returncode == 0
    expected = Path("op.kx").read_bytes()

    def attempt_within(limit):
        return attempt([f"--as={limit}"], targets)

    # Below some limit, the kernel or the dynamic loader fails before any code of ours runs.
    page, limit, step = 4096, 256 << 20, 128 << 20
    while step >= page:
        started = subprocess.run(["prlimit", "--core=0", f"--as={limit - step}", "kcompile"], capture_output=True)
        limit -= step * (started.returncode not in (127, -11))
        step //= 2
    for step in [16 * page] * 8 + [2 << 20] * 100:
        done = attempt_within(limit := limit + step)
        assert_clean_outcome(done, expected)
        if done.returncode == 0:
            return
    pytest.fail("no limit was enough")


LIBRARY = """
import ctypes, os, signal, sys
from ctypes import POINTER, c_char_p, c_int, c_long, c_size_t, c_void_p

class Options(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("unused", c_void_p * 2), ("count", c_size_t), ("targets", POINTER(c_char_p))]

class Output(ctypes.Structure):
    _fields_ = [("struct_size", c_size_t), ("code", c_int), ("data", c_void_p), ("size", c_size_t)]

library, injector = ctypes.CDLL(sys.argv[1]), ctypes.CDLL(None)
library.kcall_compile.restype = POINTER(Output)
options = Options(ctypes.sizeof(Options), count=1, targets=(c_char_p * 1)(sys.argv[2].encode()))

def compile(source=open("op.mlir", "rb").read()):
    return library.kcall_compile(source, c_size_t(len(source)), ctypes.byref(options))[0]

def report(first):
    second = compile()
    print(first.code, hash(ctypes.string_at(second.data, second.size)), flush=True)
"""

UNDER_HEAP_LIMITS = """
for limit in range(50_000, 1_500_000, 25_000):
    if os.fork() == 0:
        injector.SetHeapLimit(c_long(limit))
        first = compile()
        injector.SetHeapLimit(c_long(1 << 40))
        report(first)
        os._exit(0)
    assert os.wait()[1] == 0, limit
report(compile())
"""

UNDER_EACH_LOCK = """
compile(b"")  # LLVM's one-time set-up starts only if there is room for it.
for lock in range(1000):
    if os.fork() == 0:
        signal.alarm(60)
        injector.FailUnderLock(lock)
        first = compile()
        injector.FailUnderLock(-1)
        report(first)
        os._exit(first.code)
    status = os.waitstatus_to_exitcode(os.wait()[1])
    assert status >= 0, (lock, status)
    if status == 0:  # There are no more locks.
        break
"""


def assert_compiles_again(under, script, target):
    library = Path(shutil.which("kcompile")).parents[1] / "lib/libkcall_compiler.so"
    command = [*under, sys.executable, "-c", LIBRARY + script, library, target]
    lines = subprocess.check_output(command, text=True, timeout=300).splitlines()
    codes, files = zip(*map(str.split, lines), strict=True)
    assert set(codes) == {"0", "8"}  # KCALL_OUT_OF_MEMORY
    assert len(set(files)) == 1


@pytest.mark.parametrize("target", TARGETS)
def test_the_library_compiles_again_after_running_out(target):
    assert_compiles_again(fault_injector(), UNDER_HEAP_LIMITS, target)


@pytest.mark.parametrize("target", TARGETS)
def test_the_library_compiles_again_after_running_out_with_a_lock_held(target):
    assert_compiles_again(fault_injector("lock_fault_injector"), UNDER_EACH_LOCK, target)
