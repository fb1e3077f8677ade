"""Writes report.md and log.txt."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from kit.plan import KBENCH, TUNING, Part
from kit.steps import Outcome

_MOST_NOTES = 20
_MOST_LOG_CHARACTERS = 40_000  # Of each of a step's two outputs, which keeps the file under 16 MiB.


class Report:
    def __init__(self, folder: Path, title: str, facts: Mapping[str, str], parts: Sequence[Part]) -> None:
        self.path = folder / "report.md"
        self._log = folder / "log.txt"
        self._head = [f"# {title}", "", *[f"- {key}: {value}" for key, value in facts.items()]]
        self._parts = parts
        self._outcomes: dict[str, Outcome] = {}
        self._log.write_text("")
        self._write()

    def add(self, name: str, outcome: Outcome) -> None:
        """The files are up to date after each step, since the machine may be taken away at any time."""
        self._outcomes[name] = outcome
        with self._log.open("a") as log:
            print(f"==== {name}: {outcome.status}\n{_shorten(outcome.output)}{_shorten(outcome.log)}", file=log)
        self._write()

    def tally(self) -> str:
        counts = Counter(outcome.status for outcome in self._outcomes.values())
        return ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))

    def _write(self) -> None:
        lines = [*self._head, f"- Steps: {self.tally() or 'none has finished'}"]
        for part in self._parts:
            lines += ["", f"## {part.name}", "", "| Step | Result | Seconds | Detail |", "|---|---|---|---|"]
            lines += [self._row(step.name) for step in part.steps]
            lines += [line for step in part.steps for line in self._details(step.name)]
        self.path.write_text("\n".join(lines) + "\n")

    def _row(self, name: str) -> str:
        if outcome := self._outcomes.get(name):
            return f"| {name} | {outcome.status} | {outcome.seconds:.0f} | {outcome.detail} |"
        return f"| {name} | NOT FINISHED | | |"

    def _details(self, name: str) -> list[str]:
        outcome = self._outcomes.get(name)
        if outcome and name.startswith((KBENCH, TUNING)) and outcome.output:
            return ["", "```", outcome.output.rstrip(), "```"]
        if not outcome or not outcome.notes:
            return []
        more = ["and more, in log.txt"] if len(outcome.notes) > _MOST_NOTES else []
        return ["", f"### {name}", "", *[f"- {note}" for note in [*outcome.notes[:_MOST_NOTES], *more]]]


def _shorten(text: str) -> str:
    half = _MOST_LOG_CHARACTERS // 2
    return text if len(text) <= 2 * half else f"{text[:half]}\n[...]\n{text[-half:]}"
