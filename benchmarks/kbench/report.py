"""Presents measurements as a table, as JSON and as a plot."""

import dataclasses
import json
import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kbench.contenders import JAX, KCALL, KCALL_IN_JIT, KCALL_INTO, LIMIT
from kbench.measure import SCALE, Measurement, scaled

REHEARSAL = "REHEARSAL: results were checked on tiny sizes, and every time was discarded. This says nothing of speed."


class Column(NamedTuple):
    title: str
    value: Callable[[Measurement], float]
    format: str
    par: float | None = None  # A ratio has the value to judge it by. Only ratios are averaged and plotted.
    meaning: str = ""
    label: Callable[[Measurement], str] | None = None  # Goes before the value in the table.


def _ratio(title: str, first: str, second: str, format: str, par: float, meaning: str) -> Column:
    return Column(title, lambda m: m.ratio(first, second), format, par, meaning)


def _rate(title: str, name: str, factor: int = 1) -> Column:
    return Column(title, lambda m: factor * m.bytes / m.median(name) / 1e9, "{:.1f}")


_TIME = Column("kcall us", lambda m: m.median(KCALL_INTO) * 1e6, "{:.1f}")


def comparison_columns(peers: Sequence[str]) -> list[Column]:
    def against_best(title: str, ours: str, meaning: str) -> Column:
        return Column(title, lambda m: m.ratio(m.fastest(peers), ours), "{:.2f}x", 1, meaning)

    best = against_best("vs best peer", KCALL, "the least of those ratios, and whose it is")
    against_peer = "its time over kcall's. Both allocate their results"
    return [
        _TIME,
        _rate("kcall GB/s", KCALL_INTO),
        _rate("limit GB/s", LIMIT),
        _ratio("of limit", LIMIT, KCALL_INTO, "{:.0%}", 1, "the limit's time over kcall's, with out="),
        *[_ratio(f"vs {peer}", peer, KCALL, "{:.2f}x", 1, against_peer) for peer in peers],
        best._replace(label=lambda m: m.fastest(peers)),
        Column("in jit us", lambda m: m.median(KCALL_IN_JIT) * 1e6, "{:.1f}"),
        _ratio("in jit vs jax.jit", JAX, KCALL_IN_JIT, "{:.2f}x", 1, "its time over that of a kcall op under jax.jit"),
        against_best("in jit vs best peer", KCALL_IN_JIT, "the best peer's time over that of the same op"),
    ]


def scaling_columns() -> list[Column]:
    growth = f"its time with {SCALE} times the rows, over its time at the size named"
    return [
        _TIME,
        _rate("kcall GB/s", KCALL_INTO),
        _rate(scaled("GB/s at"), scaled(KCALL_INTO), SCALE),
        _ratio("kcall growth", scaled(KCALL_INTO), KCALL_INTO, "{:.1f}x", SCALE, growth),
        _ratio("limit growth", scaled(LIMIT), LIMIT, "{:.1f}x", SCALE, growth),
    ]


class Report:
    def __init__(self, setup: dict[str, str], columns: Sequence[Column], *, rehearsal: bool) -> None:
        self.measurements: list[Measurement] = []
        self._setup = setup
        self._columns = columns
        self._ratios = [column for column in columns if column.par is not None]
        self._rehearsal = rehearsal

    def add(self, measurement: Measurement) -> None:
        self.measurements.append(dataclasses.replace(measurement, seconds={}) if self._rehearsal else measurement)

    def table(self) -> str:
        lines = [REHEARSAL] if self._rehearsal else []
        lines += [f"{key}: {value}" for key, value in self._setup.items()]
        for size, group in self._by_size().items():
            rows = [[size, *[column.title for column in self._columns]]]
            rows += [[m.workload, *[_labelled(c, m) for c in self._columns]] for m in group]
            lines += ["", *_align(rows + _summary(self._columns, group))]
        if len(self._by_size()) > 1:
            rows = [["all sizes", *[column.title for column in self._ratios]]]
            lines += ["", *_align(rows + _summary(self._ratios, self.measurements))]
        lines += ["", "Ratios are medians over the rounds; a mean leaves out what is shown as -."]
        lines += [f"{column.title}: {column.meaning}" for column in self._ratios]
        return "\n".join(lines + self._problems() + self._faster_than_the_limit())

    def write_json(self, path: Path) -> None:
        def figures(
            columns: Iterable[Column], group: Sequence[Measurement], summary: Summary = _mean
        ) -> dict[str, float | None]:
            return {c.title: None if math.isnan(figure := summary(c, group)) else figure for c in columns}

        contents = {
            "rehearsal": self._rehearsal,
            "setup": self._setup,
            "geometric_means": {size: figures(self._ratios, group) for size, group in self._by_size().items()},
            "overall": {
                "geometric_mean": figures(self._ratios, self.measurements),
                "least": figures(self._ratios, self.measurements, _least),
            },
            "measurements": [
                dataclasses.asdict(m) | {"figures": figures(self._columns, [m])} for m in self.measurements
            ],
        }
        path.write_text(json.dumps(contents, indent=1) + "\n")

    def write_plot(self, path: Path) -> None:
        from matplotlib.figure import Figure
        from matplotlib.ticker import FuncFormatter

        names = list(dict.fromkeys(m.workload for m in self.measurements))
        groups = self._by_size()
        thickness = 0.8 / len(groups)
        inches = max(10, 4 * len(self._ratios)), 2 + len(names) * (0.15 + 0.1 * len(groups))
        figure = Figure(figsize=inches, layout="constrained")
        figure.suptitle(REHEARSAL if self._rehearsal else f"kcall on {self._setup['hardware']}")
        panels = figure.subplots(1, len(self._ratios), sharey=True, squeeze=False)[0]
        for panel, column in zip(panels, self._ratios, strict=True):
            for index, (size, group) in enumerate(groups.items()):
                places = [names.index(m.workload) - 0.4 + (index + 0.5) * thickness for m in group]
                label = f"{size}: mean {_cell(column, _mean(column, group))}"
                panel.barh(places, [column.value(m) for m in group], thickness, label=label)
            panel.axvline(column.par, color="black", linewidth=0.8)
            panel.set_xlim(left=0)
            panel.set_title(column.title)
            panel.xaxis.set_major_formatter(FuncFormatter(column.format.format))
            panel.legend(loc="upper center", bbox_to_anchor=(0.5, -0.05), frameon=False)
        panels[0].set_yticks(range(len(names)), names)
        panels[0].set_ylim(len(names) - 0.5, -0.5)
        figure.savefig(path, dpi=110)

    def _by_size(self) -> dict[str, list[Measurement]]:
        groups: dict[str, list[Measurement]] = {}
        for measurement in self.measurements:
            groups.setdefault(measurement.size, []).append(measurement)
        return groups

    def _problems(self) -> list[str]:
        places: dict[tuple[str, str], list[str]] = {}
        for m in self.measurements:
            for problem in m.problems.items():
                places.setdefault(problem, []).append(f"{m.workload} {m.size}")
        lines = []
        for (name, why), where in places.items():
            is_everywhere = len(where) == len(self.measurements) > 1
            lines.append(f"{name} could not be timed on {'any workload' if is_everywhere else ', '.join(where)}: {why}")
        return lines

    def _faster_than_the_limit(self) -> list[str]:
        """Such a limit is not a true one, or the machine is too noisy to tell. Either way the reader must know."""
        return [
            f"{name} passed the limit on {m.workload} {m.size}: {m.ratio(LIMIT, name):.0%}"
            for m in self.measurements
            for name in m.faster_than_the_limit()
        ]


Summary = Callable[[Column, Sequence[Measurement]], float]


def _summary(columns: Sequence[Column], group: Sequence[Measurement]) -> list[list[str]]:
    def cell(column: Column, summary: Summary) -> str:
        return _cell(column, summary(column, group)) if column.par else ""

    return [[title, *[cell(c, summary) for c in columns]] for title, summary in _SUMMARIES.items()]


def _least(column: Column, group: Sequence[Measurement]) -> float:
    return min((value for value in map(column.value, group) if not math.isnan(value)), default=math.nan)


def _mean(column: Column, group: Sequence[Measurement]) -> float:
    values = [value for value in map(column.value, group) if not math.isnan(value)]
    return float(np.exp(np.mean(np.log(values)))) if values else math.nan


_SUMMARIES: dict[str, Summary] = {"geometric mean": _mean, "least": _least}


def _labelled(column: Column, measurement: Measurement) -> str:
    value = column.value(measurement)
    label = f"{column.label(measurement)} " if column.label and not math.isnan(value) else ""
    return label + _cell(column, value)


def _cell(column: Column, value: float) -> str:
    return "-" if math.isnan(value) else column.format.format(value)


def _align(rows: Sequence[Sequence[str]]) -> list[str]:
    first, *widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]
