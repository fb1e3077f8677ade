"""Compiles a module with given configs, through tools/dev/compile_with_configs.cc."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import kcall

_COMPILER = Path(kcall.__file__).parents[2] / "test_bin/compile_with_configs"
_NOT_LEGAL = 3
_MOST_SECONDS = 60  # A legal config may unroll into a huge kernel.


class Refused(Exception):
    pass


class Kernel(NamedTuple):
    config: str
    sweeps: int
    has_fixed_order: bool  # Whether every legal config must give the same bits.


class Build(NamedTuple):
    kernels: list[Kernel]
    file: bytes

    @property
    def configs(self) -> list[str]:
        return [kernel.config for kernel in self.kernels]


def build(module: str, target: str, configs: Sequence[str] = ()) -> Build:
    """Each fusion with no config, or an empty one, gets the compiler's own choice."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "candidate.kx")
        command = [str(_COMPILER), target, str(output), *configs]
        try:
            done = subprocess.run(command, input=module, capture_output=True, text=True, timeout=_MOST_SECONDS)
        except subprocess.TimeoutExpired:
            raise Refused(f"it takes more than {_MOST_SECONDS} s to compile") from None
        if done.returncode:
            why = done.stderr.strip() or f"the compiler ended with status {done.returncode}"
            raise (Refused if done.returncode == _NOT_LEGAL else RuntimeError)(why)
        lines = [line.split(" ", 2) for line in done.stdout.splitlines()]
        return Build(
            [Kernel(config, int(sweeps), fixed == "1") for sweeps, fixed, config in lines], output.read_bytes()
        )
