"""Timing on the CPU."""

import importlib.util
import os
import platform
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from kbench import contenders, inductor, limit
from kbench.case import Buffers, Case
from kbench.contenders import Contender, Peer

_TURN_SECONDS = 0.005
_HEAT_SECONDS = 0.0003  # A turn in the search for the limit.
# Longer than the last contender's idle threads go on spinning.
_PAUSE_SECONDS = 0.003


class Cpu:
    name = "cpu"
    target = "cpu"
    limit_description = "the fastest of many native loops that move the same bytes and compute nothing"

    def __init__(self) -> None:
        self._threads = limit.usable_threads()
        # Processor time leaves out other processes' turns, but would add up the time of several threads.
        on_one_processor = len(os.sched_getaffinity(0)) == 1
        self._clock = time.process_time if on_one_processor else time.perf_counter
        threads = "1 thread" if self._threads == 1 else f"{self._threads} threads"
        self.hardware = f"{_processor()}, {threads}, {'processor' if on_one_processor else 'wall'} time"
        # LLVM's OpenMP would spin for 200 ms, on cores that the next contender needs.
        os.environ.setdefault("KMP_BLOCKTIME", "1")

    def buffer_sets(self, case: Case) -> int:
        return 1

    def limits(self, case: Case, sets: Sequence[Buffers]) -> list[Contender]:
        loops = limit.fastest_loops(sets[0], lambda loop: self._seconds_a_call(loop, _HEAT_SECONDS))
        return [Contender(loop) for loop in loops]

    def jitted(self, function: Callable[..., Any], case: Case, sets: Sequence[Buffers]) -> Contender:
        run = contenders.with_jax(function, case, sets).run

        def run_and_wait() -> None:
            # The results of one call are ready together, and `jax.block_until_ready` costs microseconds more.
            results: Any = run()
            (results[0] if isinstance(results, tuple) else results).block_until_ready()

        return Contender(run_and_wait)

    def peers(self) -> dict[str, Peer]:
        peers: dict[str, Peer] = {contenders.JAX: lambda case, sets: self.jitted(case.workload.function, case, sets)}
        if importlib.util.find_spec("torch"):
            peers[contenders.TORCH] = contenders.with_torch
            peers[contenders.TORCH_COMPILE] = inductor.with_inductor
        return peers

    def seconds(self, contender: Contender) -> float:
        if self._threads > 1:
            time.sleep(_PAUSE_SECONDS)
        # Wakes its threads, and leaves the caches and the heap as it would find them in a loop.
        self._seconds_a_call(contender.run, _TURN_SECONDS / 2)
        contender.run()
        return self._seconds_a_call(contender.run, _TURN_SECONDS)

    def _seconds_a_call(self, run: Callable[[], object], at_least: float) -> float:
        """Reading processor time is a system call, so the calls go in growing batches."""
        calls, start = 0, self._clock()
        while True:
            for _ in range(batch := calls // 2 + 1):
                run()
            calls += batch
            if (elapsed := self._clock() - start) >= at_least:
                return elapsed / calls


def _processor() -> str:
    fields = dict(re.findall(r"^(.*?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    name = fields.get("model name", platform.machine())
    if "cpu family" in fields:  # A virtual machine's name for its processor may give no generation.
        name += f" (family {fields['cpu family']}, model {fields.get('model')})"
    flags = fields.get("flags", "").split()
    vectors = [title for flag, title in (("avx512f", "AVX-512"), ("avx2", "AVX2")) if flag in flags]
    caches = [path.read_text().strip() for path in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("*/size"))]
    return ", ".join([name, *vectors[:1], *[f"{size} last-level cache" for size in caches[-1:]]])
