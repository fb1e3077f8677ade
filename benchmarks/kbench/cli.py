"""Times kcall on memory-bound workloads, beside jax.jit, PyTorch, torch.compile and the memory limit.

Every result is checked against an f64 reference before it is timed. The exit
status is 1 if kcall failed or was wrong; a peer's failure is only reported.
"""

import argparse
import contextlib
import functools
import importlib.metadata
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax

import kcall
from kbench import measure, process, report
from kbench.contenders import Device
from kbench.cpu import Cpu
from kbench.cuda import Cuda
from kbench.suites import SUITES, every_workload
from kbench.workloads import WORKLOADS, Size, Workload

_CPU_SIZES = ["f32:256x768", "f32:16384x1024", "bf16:16384x2048"]
_CUDA_SIZES = ["f32:16384x4096", "bf16:16384x4096"]
_SCALING_SIZE = "f32:16384x1024"
_REHEARSAL_ROWS, _REHEARSAL_COLUMNS = 8, 128


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("kbench", description=__doc__, epilog=f"workloads: {', '.join(WORKLOADS)}")
    add = parser.add_argument
    add("--device", default="cpu", help="cpu (the default), cuda or cuda:N")
    add("--suite", choices=SUITES, help="a set of workloads, each with its sizes; by default, every workload")
    add("--only", default="", metavar="REGEX", help="the workloads whose names it matches")
    defaults = f"on the CPU {' '.join(_CPU_SIZES)}; on a GPU {' '.join(_CUDA_SIZES)}; with --scaling {_SCALING_SIZE}"
    add("--sizes", nargs="+", metavar="TYPE:ROWSxCOLUMNS", help=f"by default {defaults}")
    add("--threads", type=int, metavar="N", help="processors for every contender; with 1, times are processor time")
    add("--peers", default="", metavar="REGEX", help="the peers whose names it matches; torch.compile is slow to start")
    add("--rounds", type=int, default=11, help="turns for each contender (default: %(default)s)")
    add("--scaling", action="store_true", help=f"show how the time grows with {measure.SCALE} times the rows")
    add("--rehearse", action="store_true", help="check everything on tiny sizes, and report no times")
    add("--json", type=Path, metavar="FILE", help="write every time and figure, after each workload")
    add("--plot", type=Path, metavar="FILE", help="draw the ratios as .png, .svg or .pdf; needs matplotlib")
    return parser


def _check(options: argparse.Namespace) -> None:
    """Finds now what would otherwise spoil a long run at its end."""
    if not re.fullmatch(r"cpu|cuda(:\d+)?", options.device):
        raise ValueError(f"--device must be cpu, cuda or cuda:N; got '{options.device}'")
    if options.rounds < 1:
        raise ValueError("--rounds must be at least 1")
    if options.threads is not None and options.device != "cpu":
        raise ValueError("--threads is for the CPU")
    re.compile(options.peers)
    for path in filter(None, (options.json, options.plot)):
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise ValueError(f"cannot write {path}")
    if options.plot and options.plot.suffix not in (".png", ".svg", ".pdf"):
        raise ValueError("--plot must end in .png, .svg or .pdf")
    if options.plot and not _version("matplotlib"):
        raise ValueError("--plot needs matplotlib")


def _jobs(options: argparse.Namespace) -> list[tuple[Workload, Size]]:
    defaults = [_SCALING_SIZE] if options.scaling else _CPU_SIZES if options.device == "cpu" else _CUDA_SIZES
    groups = SUITES[options.suite] if options.suite else every_workload(*defaults)
    jobs = [
        (WORKLOADS[name], _shrink(size) if options.rehearse else size)
        for group in groups
        for size in map(Size.parse, options.sizes or group.sizes)
        for name in group.workloads
        if re.search(options.only, name)
    ]
    if not jobs:
        names = dict.fromkeys(name for group in groups for name in group.workloads)
        raise ValueError(f"'{options.only}' matches none of {', '.join(names)}")
    return list(dict.fromkeys(jobs))


def _shrink(size: Size) -> Size:
    return Size(size.dtype, min(size.rows, _REHEARSAL_ROWS), min(size.columns, _REHEARSAL_COLUMNS))


def _open(options: argparse.Namespace) -> Device:
    if options.device == "cpu":
        jax.config.update("jax_platforms", "cpu")
        process.call_xla_directly()
        return Cpu()
    # JAX would take most of the GPU's memory from the others.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return Cuda(options.device, rehearse=options.rehearse)


def _version(package: str) -> str | None:
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(package)
    return None


def _with_progress(jobs: Sequence[tuple[Workload, Size]]) -> Iterator[tuple[Workload, Size]]:
    """Draws a bar on a terminal, and writes a line for each job to a log."""
    width = 30
    erase, end = ("\r\x1b[K", "") if sys.stderr.isatty() else ("", "\n")
    for done, (workload, size) in enumerate(jobs):
        bar = ("#" * (width * done // len(jobs))).ljust(width)
        print(f"{erase}[{bar}] {done + 1}/{len(jobs)} {workload.name} {size}", end=end, file=sys.stderr, flush=True)
        yield workload, size
    print(erase, end="", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    try:
        _check(options)
        jobs = _jobs(options)
        if options.threads is not None:
            process.use_threads(options.threads)
    except (ValueError, re.error) as error:
        parser.error(str(error))
    try:
        if arguments is None and options.device == "cpu":  # A caller that gives arguments keeps its process.
            process.restart_with_allocator()
        device = _open(options)
    except (ValueError, RuntimeError) as error:
        print(f"kbench: error: {error}", file=sys.stderr)
        return 1

    setup = {
        "hardware": device.hardware,
        "software": f"kcall {kcall.__version__}, JAX {jax.__version__}, PyTorch {_version('torch') or 'absent'}",
        "limit": device.limit_description,
    }
    if options.device == "cpu":
        setup["allocator"] = "keeps freed memory for all" if process.has_allocator() else "each contender's own"
    peers = {name: peer for name, peer in device.peers().items() if re.search(options.peers, name)}
    columns = report.scaling_columns() if options.scaling else report.comparison_columns(list(peers))
    results = report.Report(setup, columns, rehearsal=options.rehearse)
    run = measure.scale if options.scaling else functools.partial(measure.compare, peers=peers)
    try:
        for workload, size in _with_progress(jobs):
            results.add(run(workload, size, device, 1 if options.rehearse else options.rounds))
            if options.json:
                results.write_json(options.json)
    except KeyboardInterrupt:
        print("\nkbench: interrupted; the report has the workloads that were finished", file=sys.stderr)
    print(results.table(), flush=True)
    if options.plot and results.measurements:
        results.write_plot(options.plot)
    failed = any(m.kcall_failed(peers) for m in results.measurements)
    return 1 if failed or len(results.measurements) < len(jobs) else 0
