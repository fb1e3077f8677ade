"""Climbs from a workload's chosen configs to faster ones, a kernel and a move at a time."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np

import kcall
from kbench.case import Case, WrongResult
from kbench.contenders import Contender, Device
from tuning import builds, candidates
from tuning.builds import Build, Refused

_SCREENING_ROUNDS, _FINALISTS = 3, 3
_LEAST_GAIN = 1.02  # Less may be noise.


@dataclass
class Outcome:
    chosen: list[str]
    best: list[str]
    chosen_seconds: float = 0
    gain: float = 1  # The chosen configs' time over the best's.
    tried: int = 0
    refused: int = 0
    faults: list[str] = field(default_factory=list)  # Legal configs that failed, or gave wrong results.


class _Entrant(NamedTuple):
    build: Build
    contender: Contender


class Search:
    def __init__(self, case: Case, module: str, device: Device, rounds: int) -> None:
        self._case, self._module, self._device, self._rounds = case, module, device, rounds
        self._sets = [case.upload(device.name) for _ in range(device.buffer_sets(case))]

    def run(self, chosen: Build, moves: candidates.Vocabulary, most_moves: int) -> Outcome:
        self._outcome = Outcome(chosen.configs, chosen.configs)
        self._seen = {tuple(chosen.configs)}
        self._case.check(self._results(chosen))
        first = best = self._enter(chosen)
        for index in range(len(chosen.kernels)):
            for _ in range(most_moves):
                winner = self._fastest(best, self._neighbours(best.build, index, moves))
                if winner is best:
                    break
                best = winner
        # The times that picked the winner flatter it, so its gain is measured afresh.
        times = self._time([first, best], self._rounds)
        self._outcome.chosen_seconds = float(np.median(times[0]))
        if best is not first and (gain := _gain(times[0], times[1])) >= _LEAST_GAIN:
            self._outcome.best, self._outcome.gain = best.build.configs, gain
        return self._outcome

    def _neighbours(self, start: Build, index: int, moves: candidates.Vocabulary) -> list[_Entrant]:
        """Those that are legal, new and right."""
        kernel = start.kernels[index]
        # Forcing a config also drops the variants after it, so the other kernels keep their own where they can.
        others = ["" if now == was else now for now, was in zip(start.configs, self._outcome.chosen, strict=True)]
        texts = candidates.neighbours(kernel.config, kernel.sweeps, moves)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            lists = [[*others[:index], text, *others[index + 1 :]] for text in texts]
            pending = [pool.submit(builds.build, self._module, self._device.target, configs) for configs in lists]
        same_bits = [result.tobytes() for result in self._results(start)] if kernel.has_fixed_order else None
        entrants = []
        for text, future in zip(texts, pending, strict=True):
            try:
                build = future.result()
                if tuple(build.configs) not in self._seen:
                    self._seen.add(tuple(build.configs))
                    self._outcome.tried += 1
                    self._check(build, same_bits)
                    entrants.append(self._enter(build))
            except Refused:
                self._outcome.refused += 1
            except (RuntimeError, ValueError, WrongResult) as error:
                self._outcome.faults.append(f"{text}: {error}")
        return entrants

    def _check(self, build: Build, same_bits: list[bytes] | None) -> None:
        results = self._results(build)
        if same_bits is None:
            self._case.check(results)
        elif [result.tobytes() for result in results] != same_bits:
            raise WrongResult("its bits differ from those of the chosen config")

    def _results(self, build: Build) -> list[np.ndarray]:
        results = kcall.load(build.file)(*self._sets[0].operands, out=self._case.blank_results(self._device.name))
        return [result.numpy() for result in jax.tree.leaves(results)]

    def _enter(self, build: Build) -> _Entrant:
        program = kcall.load(build.file)
        return _Entrant(build, Contender(lambda operands, results: program(*operands, out=results), self._sets))

    def _fastest(self, holder: _Entrant, challengers: list[_Entrant]) -> _Entrant:
        if not challengers:
            return holder
        least = self._time(challengers, min(_SCREENING_ROUNDS, self._rounds)).min(axis=1)
        finalists = [challengers[i] for i in np.argsort(least)[:_FINALISTS]]
        to_beat, *times = self._time([holder, *finalists], self._rounds)
        gains = [_gain(to_beat, seconds) for seconds in times]
        return finalists[np.argmax(gains)] if max(gains) >= _LEAST_GAIN else holder

    def _time(self, entrants: Sequence[_Entrant], rounds: int) -> np.ndarray:
        """A row for each entrant. They take turns, in an order that reverses each round."""
        times = np.zeros((len(entrants), rounds))
        for round in range(rounds):
            for index in range(len(entrants))[:: -1 if round % 2 else 1]:
                times[index, round] = self._device.seconds(entrants[index].contender, round)
        return times


def _gain(before: np.ndarray, after: np.ndarray) -> float:
    return float(np.median(before / after))
