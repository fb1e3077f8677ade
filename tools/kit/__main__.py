"""Tests and times kcall on this machine's GPU, and writes a report.

The exit status is 1 if a step failed or ran out of time, or if none ran.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from pathlib import Path

from kit import plan
from kit.machine import Machine
from kit.steps import Outcome, Runner, Status

ROOT = Path(__file__).resolve().parents[2]
_SHARE_FOR_CHECKS = 0.4  # Of the time. What they leave goes to kbench.
_MOST_NOTES = 20
_MOST_LOG_CHARACTERS = 400_000


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("run", description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, default="report", metavar="FOLDER", help="where the report goes (default: %(default)s)")
    add("--only", default="", metavar="REGEX", help="the steps whose names it matches, and what they need")
    add("--seconds", type=float, default=460, help="the limit for the whole run (default: %(default)s)")
    add("--rehearse", action="store_true", help="for a simulated GPU: fewer seeds, tiny sizes and no times")
    return parser


def _write_report(out: Path, title: str, facts: dict[str, str], outcomes: dict[str, Outcome]) -> None:
    lines = [f"# {title}", "", *[f"- {key}: {value}" for key, value in facts.items()]]
    lines += ["", "| Step | Result | Seconds | Detail |", "|---|---|---|---|"]
    lines += [f"| {name} | {o.status} | {o.seconds:.0f} | {o.detail} |" for name, o in outcomes.items()]
    for name, outcome in outcomes.items():
        if outcome.notes:
            lines += ["", f"## {name}", "", *[f"- {note}" for note in outcome.notes[:_MOST_NOTES]]]
            lines += ["- and more, in log.txt"] if len(outcome.notes) > _MOST_NOTES else []
    if plan.KBENCH in outcomes and (table := outcomes[plan.KBENCH].output):
        lines += ["", f"## {plan.KBENCH}", "", "```", table.rstrip(), "```"]
    (out / "report.md").write_text("\n".join(lines) + "\n")
    logs = [f"==== {name}: {o.status}\n{_shorten(o.output)}{_shorten(o.log)}" for name, o in outcomes.items()]
    (out / "log.txt").write_text("\n".join(logs))


def _shorten(text: str) -> str:
    half = _MOST_LOG_CHARACTERS // 2
    return text if len(text) <= 2 * half else f"{text[:half]}\n[...]\n{text[-half:]}"


def main(scratch: Path) -> int:
    start = time.monotonic()
    parser = _parser()
    options = parser.parse_args()
    out = options.out.resolve()
    machine = Machine(ROOT / "build", scratch)
    steps = plan.checks(machine, ROOT, rehearse=options.rehearse)
    steps.append(plan.benchmark(machine, out, rehearse=options.rehearse))
    try:
        chosen = [step for step in steps if re.search(options.only, step.name)]
        if not chosen:
            parser.error(f"'{options.only}' matches none of {', '.join(step.name for step in steps)}")
        out.mkdir(parents=True, exist_ok=True)
        for name in ("kbench.json", "kbench.png"):  # An earlier run's would pass for this one's.
            (out / name).unlink(missing_ok=True)
    except (re.error, OSError) as error:
        parser.error(str(error))
    steps = [step for step in steps if step in chosen or any(step.name == other.after for other in chosen)]

    title = "kcall's GPU kit" + (": a REHEARSAL, which says nothing of speed" if options.rehearse else "")
    facts = {"Commit": (ROOT / "VERSION").read_text().strip(), **machine.describe()}
    print(title, *[f"{key}: {value}" for key, value in facts.items()], "", sep="\n", flush=True)
    runner = Runner(ROOT, scratch, machine.environment)
    timed = [step for step in steps if step.name == plan.KBENCH]
    phases = [([step for step in steps if step not in timed], _SHARE_FOR_CHECKS if timed else 1), (timed, 1)]
    for phase, share in phases:
        try:
            runner.run(phase, start + share * options.seconds - time.monotonic(), len(os.sched_getaffinity(0)))
        finally:
            outcomes = {step.name: runner.outcomes[step.name] for step in steps if step.name in runner.outcomes}
            _write_report(out, title, facts, outcomes)

    if timed:
        print(f"\n{outcomes[plan.KBENCH].output}", end="")
    print(f"\nThe report is {out / 'report.md'}, after {time.monotonic() - start:.0f} s.")
    statuses = {outcome.status for name, outcome in outcomes.items() if name != plan.EXTENSION or len(steps) == 1}
    has_failed = any(outcome.status in (Status.FAILED, Status.TIMED_OUT) for outcome in outcomes.values())
    return 0 if Status.PASSED in statuses and not has_failed else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="kcall-gpu-kit.", ignore_cleanup_errors=True) as folder:
        sys.exit(main(Path(folder)))
