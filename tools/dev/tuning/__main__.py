"""Times the configs near those that kcall chooses for kbench's workloads, and prints the best beside the chosen.

The exit status is 1 if a legal config failed or gave wrong results, or if the run was interrupted.
"""

import argparse
import os
import re
import statistics
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from kbench import jobs
from kbench.case import Case
from kbench.report import REHEARSAL
from tuning import builds, candidates
from tuning.search import Outcome, Search

_ROW = "{:38}{:>6}{:>8}{:>11}{:>7}  {}"


def _lines(title: str, outcome: Outcome, *, rehearsal: bool) -> list[str]:
    configs = []
    for chosen, best in zip(outcome.chosen, outcome.best, strict=True):
        configs += [f"chosen  {chosen}", *([] if rehearsal or best == chosen else [f"best    {best}"])]
    configs += [f"FAULT   {fault}" for fault in outcome.faults]
    figures = ["-", "-"] if rehearsal else [f"{outcome.chosen_seconds * 1e6:.1f}", f"{outcome.gain:.2f}x"]
    first = _ROW.format(title, outcome.tried, outcome.refused, *figures, configs[0])
    return [first, *[_ROW.format(*[""] * 5, line) for line in configs[1:]]]


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m tuning", description=__doc__)
    jobs.add_options(parser)
    parser.add_argument("--moves", type=int, default=2, help="the most changes to a kernel (default: %(default)s)")
    options = parser.parse_args(arguments)
    try:
        chosen_jobs = jobs.choose(options)
        device = jobs.open_device(options)
    except (ValueError, re.error, RuntimeError) as error:
        parser.error(str(error))

    modules = [workload.module(size) for workload, size in chosen_jobs]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        chosen = list(pool.map(lambda module: builds.build(module, device.target), modules))
    moves = candidates.vocabulary(config for build in chosen for config in build.configs)
    rounds, most_moves = (1, 1) if options.rehearse else (options.rounds, options.moves)

    print(*[REHEARSAL] * options.rehearse, f"hardware: {device.hardware}", "", sep="\n")
    print(_ROW.format("", "tried", "refused", "chosen us", "gain", "config of each kernel"))
    outcomes = []
    try:
        for (workload, size), module, build in zip(chosen_jobs, modules, chosen, strict=True):
            outcomes.append(Search(Case(workload, size), module, device, rounds).run(build, moves, most_moves))
            print(*_lines(f"{workload.name} {size}", outcomes[-1], rehearsal=options.rehearse), sep="\n", flush=True)
    except KeyboardInterrupt:
        print("interrupted; the table has the workloads that were finished", file=sys.stderr)
    if outcomes and not options.rehearse:
        mean = statistics.geometric_mean(outcome.gain for outcome in outcomes)
        print(_ROW.format("geometric mean", "", "", "", f"{mean:.2f}x", "").rstrip())
    return 1 if len(outcomes) < len(chosen_jobs) or any(outcome.faults for outcome in outcomes) else 0


if __name__ == "__main__":
    sys.exit(main())
