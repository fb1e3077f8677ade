"""The kit's steps. Paths are relative to the top of the kit."""

import os
import shlex
import sys
from pathlib import Path

from kit.machine import Machine
from kit.steps import JUNIT, Step

EXTENSION = "python_extension"
KBENCH = "kbench"
_LIBRARIES = {"jax": "jax", "torch": "torch", "cupy": "cupy", "cuda_core": "cuda.core"}


def checks(machine: Machine, root: Path, *, rehearse: bool) -> list[Step]:
    """They may share the GPU. Those that others wait for, or that take longest, come first."""

    def gtest(name: str, program: str, tests: str = "*", seeds: str = "0-149", sanitizer: str | None = None) -> Step:
        binary = root / "build/test_bin" / program
        command = [str(binary), f"--gtest_filter={tests}", "--gtest_brief=1", f"--gtest_output=xml:{JUNIT}"]
        environment = {"KCALL_TEST_SEEDS": "0-9" if rehearse else seeds}
        obstacle = machine.no_gpu or machine.cannot_load(binary)
        if not sanitizer:
            return Step(name, command, environment, obstacle=obstacle)
        # The runtime expects some driver calls to fail, such as a query of unfinished work.
        options = ["--tool", sanitizer, "--error-exitcode", "1", "--report-api-errors", "no"]
        obstacle = obstacle or machine.lacks_program("compute-sanitizer")
        if rehearse:
            obstacle = "compute-sanitizer needs NVIDIA's own driver"
        command = ["compute-sanitizer", *options, *command]
        return Step(name, command, environment, obstacle=obstacle, refusal="Device not supported")

    def pytest(name: str, needs: str, *arguments: str) -> Step:
        command = [sys.executable, "-m", "pytest", "--quiet", "--tb=short", f"--junitxml={JUNIT}"]
        command += ["--continue-on-collection-errors", *arguments]
        obstacle = _cannot_compile(machine) or machine.lacks_module("pytest") or machine.lacks_module(needs)
        return Step(name, command, after=EXTENSION, obstacle=obstacle)

    on_gpu = "sm_90" if rehearse else "sm_80 or sm_90"
    return [
        _extension(machine, root),
        pytest("numerics", "mpmath", "-k", on_gpu, "tests/compiler/kernel", "tests/compiler/passes"),
        pytest("schedules", "jax", "-k", on_gpu, "tests/compiler/programs"),
        pytest("stock_kernels", "jax", "-k", "cuda", "tests/kernels"),
        *[pytest(name, module, f"tools/kit/checks/test_{name}.py") for name, module in _LIBRARIES.items()],
        gtest("random_programs", "random_programs_test", "*.Cuda/*"),
        gtest("driver_and_ptx", "sim_conformance_test"),
        gtest("devices", "device_test", "*/cuda"),
        gtest("cuda_runtime", "cuda_runtime_test"),
        gtest("custom_calls", "custom_call_test"),
        gtest("memcheck_devices", "device_test", "*/cuda", sanitizer="memcheck"),
        *[
            gtest(tool, "random_programs_test", "*.Cuda/*", "0-29", sanitizer=tool)
            for tool in ("memcheck", "racecheck", "synccheck")
        ],
    ]


def benchmark(machine: Machine, out: Path, *, rehearse: bool) -> Step:
    """It must have the GPU to itself. Each matrix has 128 MiB."""
    command = [sys.executable, "-m", "kbench", "--device", "cuda", "--sizes", "f32:8192x4096", "bf16:16384x4096"]
    command += ["--json", str(out / "kbench.json")]
    if not machine.lacks_module("matplotlib"):
        command += ["--plot", str(out / "kbench.png")]
    if rehearse:
        command.append("--rehearse")
    return Step(KBENCH, command, after=EXTENSION, obstacle=_cannot_compile(machine) or machine.lacks_module("jax"))


def _cannot_compile(machine: Machine) -> str | None:
    return machine.no_gpu or machine.lacks_program("ptxas")


def _extension(machine: Machine, root: Path) -> Step:
    configure = shlex.join(["cmake", "-B", "build", f"-DPython_EXECUTABLE={sys.executable}"])
    build = f"cmake --build build --target kcall_python --parallel {len(os.sched_getaffinity(0))}"
    obstacle = machine.lacks_program("cmake") or machine.cannot_load(root / "build/lib/libkcall_compiler.so.0")
    environment = {"PYTHONPATH": str(root / ".deps/python")}  # CMake asks Python for nanobind and XLA's header.
    return Step(EXTENSION, ["sh", "-c", f"{configure} && {build}"], environment, obstacle=obstacle)
