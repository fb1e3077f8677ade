"""Reads a kernel out of a cubin, with NVIDIA's nvdisasm and cuobjdump."""

import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

DEPS = Path(__file__).resolve().parents[3] / ".deps"

# An instruction has two lines, each with half of its encoding.
_LABEL_OR_INSTRUCTION = re.compile(
    r"^(?P<label>\S+):$"
    r"|^\s+/\*[0-9a-f]+\*/\s+(?:@(?P<guard>\S+)\s+)?(?P<name>[\w.]+)(?P<operands>[^;\n]*);"
    r"\s*/\* \w+ \*/\s*/\* (?P<high>\w+) \*/",
    re.MULTILINE,
)
# In the high half of the encoding.
_SETS_SHIFT, _WAITS_SHIFT, _SCOREBOARDS = 46, 52, 6


class CannotCount(Exception):
    pass


class Instruction(NamedTuple):
    guard: str  # The predicate, such as "!P0"; "PT" if there is none.
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[str, ...]
    target: int | None = None  # Where a branch or a call goes.
    # A slow instruction holds a scoreboard until its result is there, and the instructions that need it wait for that.
    sets: int | None = None
    waits: tuple[int, ...] = ()


class Resources(NamedTuple):
    registers: int
    stack_bytes: int
    shared_bytes: int  # Static, with what the driver reserves.


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise CannotCount(done.stderr.strip() or f"{command[0]} failed")
    return done.stdout


def _tool(name: str) -> str:
    path = shutil.which(name, path=DEPS / "sass/bin") or shutil.which(name)
    if not path:
        raise CannotCount(f"there is no {name}; `third_party/fetch sass` installs it")
    return path


def resources(cubin: Path) -> dict[str, Resources]:
    usage = run(_tool("cuobjdump"), "--dump-resource-usage", cubin)
    found = re.findall(r"Function (\S+):\s+REG:(\d+) STACK:(\d+) SHARED:(\d+)", usage)
    return {name: Resources(*map(int, numbers)) for name, *numbers in found}


def disassemble(cubin: Path) -> dict[str, str]:
    """The text of each kernel, with the functions that it calls."""
    listing = run(_tool("nvdisasm"), "--print-code", "--print-instruction-encoding", "--no-dataflow", cubin)
    _, *parts = re.split(r"^\s*\.section\s+\.text\.([^,]+),.*$", listing, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def parse(text: str) -> list[Instruction]:
    labels: dict[str, int] = {}
    lines: list[re.Match[str]] = []
    for match in _LABEL_OR_INSTRUCTION.finditer(text):
        if match["label"]:
            labels[match["label"]] = len(lines)
        else:
            lines.append(match)
    return [_instruction(line, labels) for line in lines]


def _instruction(line: re.Match[str], labels: dict[str, int]) -> Instruction:
    opcode, *modifiers = line["name"].split(".")
    operands, _, label = line["operands"].replace(".reuse", "").partition("`(")
    high = int(line["high"], 16)
    sets = high >> _SETS_SHIFT & 7
    return Instruction(
        line["guard"] or "PT",
        opcode,
        tuple(modifiers),
        tuple(filter(None, map(str.strip, operands.split(",")))),
        labels.get(label.partition(")")[0]),
        sets if sets < _SCOREBOARDS else None,
        tuple(board for board in range(_SCOREBOARDS) if high >> (_WAITS_SHIFT + board) & 1),
    )
