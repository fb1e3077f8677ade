"""The options that say what to time and where. kbench shares them with the kit's tuning step."""

import argparse
import os
import re
from collections.abc import Sequence

import jax

from kbench import process
from kbench.contenders import Device
from kbench.cpu import Cpu
from kbench.cuda import Cuda
from kbench.suites import SUITES, every_workload
from kbench.workloads import WORKLOADS, Size, Workload

_CPU_SIZES = ["f32:256x768", "f32:16384x1024", "bf16:16384x2048"]
_CUDA_SIZES = ["f32:16384x4096", "bf16:16384x4096"]
_REHEARSAL_ROWS, _REHEARSAL_COLUMNS = 8, 128

Job = tuple[Workload, Size]


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"workloads: {', '.join(WORKLOADS)}"
    add = parser.add_argument
    add("--device", default="cpu", help="cpu (the default), cuda or cuda:N")
    add("--suite", choices=SUITES, help="a set of workloads, each with its sizes; by default, every workload")
    add("--only", default="", metavar="REGEX", help="the workloads whose names it matches")
    defaults = f"on the CPU {' '.join(_CPU_SIZES)}; on a GPU {' '.join(_CUDA_SIZES)}"
    add("--sizes", nargs="+", metavar="TYPE:ROWSxCOLUMNS", help=f"by default {defaults}")
    add("--threads", type=int, metavar="N", help="processors for every contender; with 1, times are processor time")
    add("--rounds", type=int, default=11, help="turns for each contender (default: %(default)s)")
    add("--rehearse", action="store_true", help="check everything on tiny sizes, and report no times")


def choose(options: argparse.Namespace, default_sizes: Sequence[str] = ()) -> list[Job]:
    _check(options)
    defaults = default_sizes or (_CPU_SIZES if options.device == "cpu" else _CUDA_SIZES)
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


def open_device(options: argparse.Namespace) -> Device:
    if options.device == "cpu":
        jax.config.update("jax_platforms", "cpu")
        process.call_xla_directly()
        if options.threads is not None:
            process.use_threads(options.threads)
        return Cpu()
    # JAX would take most of the GPU's memory from the others.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return Cuda(options.device, rehearse=options.rehearse)


def _check(options: argparse.Namespace) -> None:
    if not re.fullmatch(r"cpu|cuda(:\d+)?", options.device):
        raise ValueError(f"--device must be cpu, cuda or cuda:N; got '{options.device}'")
    if options.rounds < 1:
        raise ValueError("--rounds must be at least 1")
    if options.threads is not None:
        if options.device != "cpu":
            raise ValueError("--threads is for the CPU")
        allowed = len(os.sched_getaffinity(0))
        if not 1 <= options.threads <= allowed:
            raise ValueError(f"--threads must be from 1 to {allowed}, the processors that this process may use")


def _shrink(size: Size) -> Size:
    return Size(size.dtype, min(size.rows, _REHEARSAL_ROWS), min(size.columns, _REHEARSAL_COLUMNS))
