"""Timing on the CPU."""

import importlib.util
import operator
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
# Where the buffers happen to lie can slow one contender by half or more, so the rounds are spread over several copies.
_PLACEMENTS, _ROUNDS_A_PLACEMENT = 3, 4
_MOST_BYTES_TO_COPY = 512 << 20


class Cpu:
    name = "cpu"
    target = "cpu"
    limit_description = "the fastest of many native loops that move the same bytes and compute nothing"
    limit_searches = 3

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
        return _PLACEMENTS if case.bytes <= _MOST_BYTES_TO_COPY else 1

    def limits(self, case: Case, sets: Sequence[Buffers]) -> list[Contender]:
        styles = limit.fastest_styles(sets[0], lambda loop: self._seconds_a_call(loop, _HEAT_SECONDS))
        return [Contender(operator.call, [[limit.streaming_loop(b, style)] for b in sets]) for style in styles]

    def jitted(self, function: Callable[..., Any], case: Case, sets: Sequence[Buffers]) -> Contender:
        def run_and_wait(call: Callable[[], Any]) -> None:
            # The results of one call are ready together, and `jax.block_until_ready` costs microseconds more.
            results = call()
            (results[0] if isinstance(results, tuple) else results).block_until_ready()

        return Contender(run_and_wait, [[call] for call in contenders.with_jax(function, case, sets).calls])

    def peers(self) -> dict[str, Peer]:
        peers: dict[str, Peer] = {contenders.JAX: lambda case, sets: self.jitted(case.workload.function, case, sets)}
        if importlib.util.find_spec("torch"):
            peers[contenders.TORCH] = contenders.with_torch
            peers[contenders.TORCH_COMPILE] = inductor.with_inductor
        return peers

    def seconds(self, contender: Contender, round: int) -> float:
        call = contender.calls[round // _ROUNDS_A_PLACEMENT % len(contender.calls)]
        if self._threads > 1:
            time.sleep(_PAUSE_SECONDS)
        # Wakes its threads, and leaves the caches and the heap as it would find them in a loop.
        self._seconds_a_call(call, _TURN_SECONDS / 2)
        call()
        return self._seconds_a_call(call, _TURN_SECONDS)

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
