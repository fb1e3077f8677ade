"""The counts that a test holds kbench's row workloads to. They are in a table of text, which can be rewritten."""

import math
from pathlib import Path

from sass.counts import count
from sass.programs import Program

FILE = Path(__file__).resolve().parents[3] / "tests/tools/sass_bounds.txt"

# Each figure, and whether its bound is an upper one.
_IS_UPPER = {
    "launches": True,
    "registers": True,
    "stack_bytes": True,
    "occupancy_percent": False,
    "kb_in_flight": False,
    "barriers_a_row": True,
    "instructions_a_byte": True,
}
# What a harmless change may cost. The other figures are whole steps, and get no slack.
_SLACK = {"kb_in_flight": 0.05, "instructions_a_byte": 0.05}

Case = tuple[str, str]  # A workload and a size.
Figures = dict[str, float]


def figures(program: Program) -> Figures:
    """Instructions and stack are of all the launches. The rest is of the one that moves the most bytes."""
    counts = [count(launch, program.bytes) for launch in program.launches]
    main = max(range(len(counts)), key=lambda index: program.launches[index].bytes_moved)
    return {name: value for name, value in counts[main]._asdict().items() if name in _IS_UPPER} | {
        "launches": len(counts),
        "stack_bytes": max(c.stack_bytes for c in counts),
        "instructions_a_byte": sum(c.instructions_a_byte for c in counts),
    }


def violations(measured: Figures, bounds: Figures) -> list[str]:
    return [
        f"{name} is {measured[name]:.4g}, and must be at {'most' if is_upper else 'least'} {bounds[name]:g}"
        for name, is_upper in _IS_UPPER.items()
        if (measured[name] > bounds[name] if is_upper else measured[name] < bounds[name])
    ]


def around(measured: Figures) -> Figures:
    def bound(name: str) -> float:
        value, slack = measured[name], _SLACK.get(name, 0)
        if name == "registers":
            return math.ceil(value / 8) * 8  # They are given out in eights.
        if _IS_UPPER[name]:
            return math.ceil(100 * value * (1 + slack)) / 100
        return math.floor(100 * value * (1 - slack)) / 100

    return {name: bound(name) for name in _IS_UPPER}


def read(path: Path = FILE) -> dict[Case, Figures]:
    """A line may stop after its size, and has no bounds until the file is rewritten."""
    _, *rows = (line.split() for line in path.read_text().splitlines() if line and not line.startswith("#"))
    return {(name, size): dict(zip(_IS_UPPER, map(float, cells), strict=False)) for name, size, *cells in rows}


def write(bounds: dict[Case, Figures], path: Path = FILE) -> None:
    rows = [["workload", "size", *[name + ("<=" if is_upper else ">=") for name, is_upper in _IS_UPPER.items()]]]
    rows += [[*case, *[f"{limits[name]:g}" for name in _IS_UPPER]] for case, limits in bounds.items()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    header = (
        "# `tools/dev/sass_counts.py --update` rewrites the numbers. To add a case, add its workload and size first."
    )
    path.write_text("\n".join([header, *lines, ""]))
