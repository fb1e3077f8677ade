"""Gives every contender on the CPU the same processors and the same allocator. Call these before any of them starts."""

import contextlib
import ctypes
import os
import sys
from pathlib import Path

import jax

import kcall


def use_threads(count: int) -> None:
    """XLA has no setting for this, but sizes its pool by the affinity mask."""
    allowed = sorted(os.sched_getaffinity(0))
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), allowed[-count:])
    for variable in ("KCALL_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = str(count)


def call_xla_directly() -> None:
    """Every call is waited for at once, so handing it to another thread would only add to JAX's time."""
    jax.config.update("jax_cpu_enable_async_dispatch", False)


def has_allocator() -> bool:
    return hasattr(ctypes.CDLL(None), "kcall_bench_allocator")


def restart_with_allocator() -> None:
    """Runs this process's command again with allocator.c preloaded, and returns only in that process."""
    library = str(Path(kcall.__file__).parents[1] / "libkbench_allocator.so")
    preloaded = os.environ.get("LD_PRELOAD", "")
    if not preloaded.startswith(library):
        os.execve(sys.executable, sys.orig_argv, os.environ | {"LD_PRELOAD": f"{library} {preloaded}"})
    if not has_allocator():
        raise RuntimeError(f"cannot preload {library}")
    os.environ["LD_PRELOAD"] = preloaded.removeprefix(library).strip()  # The compilers that peers start need none.
