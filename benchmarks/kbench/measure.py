"""Lets the contenders take turns, and keeps every time."""

import contextlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

import kcall.jax
from kbench import contenders
from kbench.case import Case
from kbench.contenders import JAX, KCALL, KCALL_IN_JIT, KCALL_INTO, LIMIT, Contender, Device, Peer
from kbench.workloads import Size, Workload

SCALE = 10


def scaled(name: str) -> str:
    return f"{name} x{SCALE}"


@dataclass
class Measurement:
    workload: str
    size: str
    bytes: int = 0  # Each operand read once, and each result written once.
    seconds: dict[str, list[float]] = field(default_factory=dict)  # Of one call, in each round.
    problems: dict[str, str] = field(default_factory=dict)  # Why a contender has no times.

    def median(self, name: str) -> float:
        return float(np.median(self.seconds.get(name, math.nan)))

    def ratio(self, first: str, second: str) -> float:
        """Pairing the rounds cancels what slows the whole machine for a while."""
        return float(np.median(np.divide(self.seconds.get(first, math.nan), self.seconds.get(second, math.nan))))

    def fastest(self, names: Iterable[str]) -> str:
        """Of those that were timed, the one that does best against kcall; "-" if there is none."""
        return min((name for name in names if name in self.seconds), key=lambda n: self.ratio(n, KCALL), default="-")

    def faster_than_the_limit(self) -> list[str]:
        return [name for name in self.seconds if self.ratio(LIMIT, name) >= 1.005]

    def kcall_failed(self, peers: Iterable[str]) -> bool:
        excused = set(peers)
        if self.problems.get(KCALL_IN_JIT) == self.problems.get(JAX):  # JAX has no GPU, say.
            excused.add(KCALL_IN_JIT)
        return bool(self.problems.keys() - excused)

    @contextlib.contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """A contender that fails must not cost the others their figures."""
        try:
            yield
        except Exception as error:
            self.problems[name] = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


# Each name has the variants of which, in each round, the fastest counts.
Field = dict[str, list[Contender]]


def compare(workload: Workload, size: Size, device: Device, rounds: int, peers: dict[str, Peer]) -> Measurement:
    measurement = Measurement(workload.name, str(size))
    with measurement.attempt(KCALL):
        case = Case(workload, size)
        measurement.bytes = case.bytes
        sets = [case.upload(device.name) for _ in range(device.buffer_sets(case))]
        entries = {name: [ours] for name, ours in contenders.with_kcall(case, sets, device.target).items()}
        entries[LIMIT] = device.limits(case, sets)
        with measurement.attempt(KCALL_IN_JIT):
            entries[KCALL_IN_JIT] = [device.jitted(kcall.jax.op(workload.function), case, sets)]
        for name, peer in peers.items():
            with measurement.attempt(name):
                entries[name] = [peer(case, sets)]
        _take_turns(entries, device, rounds, measurement)
        for _ in range(device.limit_searches - 1):
            if measurement.faster_than_the_limit():  # Noise has misled the search.
                entries[LIMIT] += device.limits(case, sets)
                _take_turns(entries, device, rounds, measurement)
    return measurement


def scale(workload: Workload, size: Size, device: Device, rounds: int) -> Measurement:
    """Times kcall and the limit at `size`, and with SCALE times the rows."""
    measurement = Measurement(workload.name, str(size))

    def enter(case: Case) -> Field:
        measurement.bytes = measurement.bytes or case.bytes
        sets = [case.upload(device.name) for _ in range(device.buffer_sets(case))]
        ours = contenders.with_kcall(case, sets, device.target)[KCALL_INTO]
        return {KCALL_INTO: [ours], LIMIT: device.limits(case, sets)}

    with measurement.attempt(KCALL):
        small = enter(Case(workload, size))
        large = enter(Case(workload, size._replace(rows=SCALE * size.rows)))
        _take_turns(small | {scaled(name): large[name] for name in large}, device, rounds, measurement)
    return measurement


def _take_turns(entries: Field, device: Device, rounds: int, measurement: Measurement) -> None:
    times: dict[str, list[list[float]]] = {name: [[] for _ in variants] for name, variants in entries.items()}
    turns = [(name, index) for name, variants in entries.items() for index in range(len(variants))]
    for round in range(rounds):
        for name, index in turns:
            if name not in measurement.problems:
                with measurement.attempt(name):
                    times[name][index].append(device.seconds(entries[name][index], round))
        turns.reverse()
    for name, variants in times.items():
        measurement.seconds.pop(name, None)
        if name not in measurement.problems:
            measurement.seconds[name] = [min(seconds) for seconds in zip(*variants, strict=True)]
