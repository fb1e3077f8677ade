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
from kbench import jobs, measure, process, report
from kbench.jobs import Job

_SCALING_SIZE = "f32:16384x1024"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("kbench", description=__doc__)
    jobs.add_options(parser)
    add = parser.add_argument
    add("--peers", default="", metavar="REGEX", help="the peers whose names it matches; torch.compile is slow to start")
    growth = f"show how the time grows with {measure.SCALE} times the rows, by default from {_SCALING_SIZE}"
    add("--scaling", action="store_true", help=growth)
    add("--json", type=Path, metavar="FILE", help="write every time and figure, after each workload")
    add("--plot", type=Path, metavar="FILE", help="draw the ratios as .png, .svg or .pdf; needs matplotlib")
    return parser


def _check(options: argparse.Namespace) -> None:
    """Finds now what would otherwise spoil a long run at its end."""
    re.compile(options.peers)
    for path in filter(None, (options.json, options.plot)):
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise ValueError(f"cannot write {path}")
    if options.plot and options.plot.suffix not in (".png", ".svg", ".pdf"):
        raise ValueError("--plot must end in .png, .svg or .pdf")
    if options.plot and not _version("matplotlib"):
        raise ValueError("--plot needs matplotlib")


def _version(package: str) -> str | None:
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(package)
    return None


def _with_progress(chosen: Sequence[Job]) -> Iterator[Job]:
    """Draws a bar on a terminal, and writes a line for each job to a log."""
    width = 30
    erase, end = ("\r\x1b[K", "") if sys.stderr.isatty() else ("", "\n")
    for done, (workload, size) in enumerate(chosen):
        bar = ("#" * (width * done // len(chosen))).ljust(width)
        print(f"{erase}[{bar}] {done + 1}/{len(chosen)} {workload.name} {size}", end=end, file=sys.stderr, flush=True)
        yield workload, size
    print(erase, end="", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    try:
        _check(options)
        chosen = jobs.choose(options, [_SCALING_SIZE] if options.scaling else [])
    except (ValueError, re.error) as error:
        parser.error(str(error))
    try:
        if arguments is None and options.device == "cpu":  # A caller that gives arguments keeps its process.
            process.restart_with_allocator()
        device = jobs.open_device(options)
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
        for workload, size in _with_progress(chosen):
            results.add(run(workload, size, device, 1 if options.rehearse else options.rounds))
            if options.json:
                results.write_json(options.json)
    except KeyboardInterrupt:
        print("\nkbench: interrupted; the report has the workloads that were finished", file=sys.stderr)
    print(results.table(), flush=True)
    if options.plot and results.measurements:
        results.write_plot(options.plot)
    failed = any(m.kcall_failed(peers) for m in results.measurements)
    return 1 if failed or len(results.measurements) < len(chosen) else 0
