"""Tests and times kcall on this machine's GPU, and writes a report.

The exit status is 1 if a step failed or ran out of time, or if none ran.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kit.machine import Machine
from kit.plan import EXTENSION, KBENCH, TUNING, Part, Plan
from kit.report import Report
from kit.steps import Outcome, Runner, Status

ROOT = Path(__file__).resolve().parents[3]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("run", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help="the parts to run (default: all but the tune_ ones)")
    add("--out", type=Path, default="report", metavar="FOLDER", help="where the report goes (default: %(default)s)")
    add("--only", default="", metavar="REGEX", help="the steps whose names or groups it matches, and what they need")
    add("--seconds", type=float, help="a limit for the whole run, in place of each part's own")
    add("--rehearse", action="store_true", help="for a simulated GPU: fewer seeds, tiny sizes and no times")
    add("--list", action="store_true", help="print the parts, their limits and their steps, and run nothing")
    return parser


def _choose(plan: Plan, names: Sequence[str], only: str) -> list[Part]:
    """The parts that have a chosen step. The first also gets the extension, if that is chosen or needed."""

    def is_chosen(name: str) -> bool:
        group = name.partition(".")[0]
        return bool(re.search(only, name) or re.search(only, group))

    parts = plan.parts()
    if unknown := set(names) - {part.name for part in parts}:
        raise ValueError(f"there is no part '{min(unknown)}'; the parts are {', '.join(part.name for part in parts)}")
    named = [part for part in parts if part.name in names or not (names or part.only_if_named)]
    chosen = [replace(part, steps=[step for step in part.steps if is_chosen(step.name)]) for part in named]
    if is_chosen(EXTENSION) or any(step.after == EXTENSION for part in chosen for step in part.steps):
        first = next((index for index, part in enumerate(chosen) if part.steps), 0)
        chosen[first] = replace(chosen[first], steps=[plan.extension(), *chosen[first].steps])
    if not any(part.steps for part in chosen):
        raise ValueError(f"'{only}' matches no step; --list shows them")
    return [part for part in chosen if part.steps]


def _run(parts: Sequence[Part], runner: Runner, start: float, seconds: float | None) -> None:
    part_start = start
    for index, part in enumerate(parts):
        limit = part.seconds
        if seconds is not None:  # The parts share what is left, in proportion to their own limits.
            limit *= (start + seconds - part_start) / sum(later.seconds for later in parts[index:])
        print(f"\n{part.name}, for at most {limit:.0f} s", flush=True)
        runner.run(part.steps, part_start + limit - time.monotonic(), len(os.sched_getaffinity(0)))
        part_start = time.monotonic()


def _has_passed(outcomes: dict[str, Outcome]) -> bool:
    statuses = {outcome.status for name, outcome in outcomes.items() if name != EXTENSION or len(outcomes) == 1}
    has_failed = any(outcome.status in (Status.FAILED, Status.TIMED_OUT) for outcome in outcomes.values())
    return Status.PASSED in statuses and not has_failed


def main(scratch: Path) -> int:
    start = time.monotonic()
    parser = _parser()
    options = parser.parse_intermixed_args()
    out = options.out.resolve()
    machine = Machine(ROOT / "build", scratch)
    try:
        parts = _choose(Plan(machine, ROOT, out, rehearse=options.rehearse), options.parts, options.only)
        if options.list:
            for part in parts:
                print(f"{part.name}, for at most {part.seconds} s", *[step.name for step in part.steps], sep="\n  ")
            return 0
        out.mkdir(parents=True, exist_ok=True)
        for file in out.glob(f"{KBENCH}.*"):  # An earlier run's would pass for this one's.
            file.unlink()
    except (ValueError, re.error, OSError) as error:
        parser.error(str(error))

    title = "kcall's GPU kit" + (": a REHEARSAL, which says nothing of speed" if options.rehearse else "")
    facts = {"Commit": (ROOT / "VERSION").read_text().strip(), **machine.describe()}
    print(title, *[f"{key}: {value}" for key, value in facts.items()], sep="\n", flush=True)
    report = Report(out, title, facts, parts)

    def record(name: str, outcome: Outcome) -> None:
        report.add(name, outcome)
        print(f"{outcome.status:10}{outcome.seconds:4.0f} s  {name}  {outcome.detail}".rstrip(), flush=True)
        if name.startswith((KBENCH, TUNING)):
            print(outcome.output, end="", flush=True)

    runner = Runner(ROOT, scratch, machine.environment, record)
    _run(parts, runner, start, options.seconds)
    print(f"\nSteps: {report.tally()}. The report is {report.path}, after {time.monotonic() - start:.0f} s.")
    return 0 if _has_passed(runner.outcomes) else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="kcall-gpu-kit.", ignore_cleanup_errors=True) as folder:
        sys.exit(main(Path(folder)))
