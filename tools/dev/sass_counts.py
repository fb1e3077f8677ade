"""Judges CUDA kernels by their machine code for an H100, with no GPU. docs/sass_counts.md explains the counts.

With no module, it counts kbench's row workloads.
"""

import argparse
import functools
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from kbench.workloads import WORKLOADS, Size
from sass import bounds, programs
from sass.counts import count
from sass.listing import CannotCount
from sass.programs import Program

ROW_WORKLOADS = "^(softmax|layernorm|add_rmsnorm|cross_entropy)"
# The hidden sizes and vocabularies of real models, with enough rows to fill the chip.
SIZES = ["bf16:65536x768", "bf16:16384x4096", "bf16:12288x5120", "bf16:8192x8192", "bf16:1024x50257", "bf16:512x128256"]

_ROW = "{:42}{:>7}{:>8}{:>6}{:>6}{:>10}{:>10}{:>7}{:>9}{:>7}  {}"
_HEADER = _ROW.format(
    "", *["blocks", "threads", "regs", "stack", "occupancy", "KB in", "trips", "barriers", "instr"], ""
)
_UNITS = _ROW.format(*[""] * 6, "flight", "a row", "a row", "a byte", "")

Job = tuple[str, Callable[[], Program]]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("modules", nargs="*", type=Path, metavar="MODULE", help="StableHLO with static shapes")
    add("--only", default=ROW_WORKLOADS, metavar="REGEX", help="kbench's workloads (default: %(default)s)")
    add("--sizes", nargs="+", default=SIZES, metavar="TYPE:ROWSxCOLUMNS", help=f"(default: {' '.join(SIZES)})")
    add("--triton", action="store_true", help="also count plain Triton kernels, for the workloads that have one")
    add("--update", action="store_true", help=f"rewrite the bounds in {bounds.FILE.name}, for the cases that it lists")
    return parser


def _workload(name: str, size: Size) -> Program:
    return programs.compile_module(WORKLOADS[name].module(size).encode())


def _module(path: Path) -> Program:
    return programs.compile_module(path.read_bytes())


def _jobs(options: argparse.Namespace) -> list[Job]:
    if options.modules:
        return [(path.name, functools.partial(_module, path)) for path in options.modules]
    jobs: list[Job] = []
    for name in filter(re.compile(options.only).search, WORKLOADS):
        for size in map(Size.parse, options.sizes):
            jobs.append((f"{name} {size}", functools.partial(_workload, name, size)))
            if options.triton:
                from sass import triton_peer

                if name in triton_peer.WORKLOADS:
                    jobs.append(("  Triton", functools.partial(triton_peer.compile_workload, name, size)))
    if not jobs:
        raise ValueError(f"'{options.only}' matches none of {', '.join(WORKLOADS)}")
    return jobs


def _print(title: str, program: Program) -> None:
    for index, launch in enumerate(program.launches):
        c = count(launch, program.bytes)
        figures = [f"{c.kb_in_flight:.1f}", f"{c.trips_a_row:.1f}", f"{c.barriers_a_row:.1f}"]
        cells = [launch.blocks, launch.threads, c.registers, c.stack_bytes, f"{c.occupancy_percent}%", *figures]
        print(_ROW.format("  then" if index else title, *cells, f"{c.instructions_a_byte:.2f}", launch.schedule))
    sys.stdout.flush()


def _update() -> None:
    new = {}
    for (name, size), old in bounds.read().items():
        measured = bounds.figures(_workload(name, Size.parse(size)))
        for violation in bounds.violations(measured, old) if old else []:
            print(f"{name} {size} got worse: {violation}")
        new[name, size] = bounds.around(measured)
    bounds.write(new)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    try:
        if options.update:
            _update()
            return 0
        jobs = _jobs(options)
    except ModuleNotFoundError as error:
        parser.error(f"{error}; `third_party/fetch triton` installs it")
    except (ValueError, re.error, CannotCount) as error:
        parser.error(str(error))
    print(_HEADER.rstrip(), _UNITS.rstrip(), sep="\n")
    status = 0
    for title, compile_program in jobs:
        try:
            _print(title, compile_program())
        except (CannotCount, OSError) as error:
            print(f"{title}: error: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
