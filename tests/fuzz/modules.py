"""The project's own modules, in text and bytecode, as seeds for the importer's fuzzers."""

import runpy
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
# A fuzzer gets further with many runs on small inputs.
MAX_BYTES = 12_000


def save(folder: Path, *, bytecode: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        runpy.run_path(str(ROOT / "tests/compiler/import/write_jax_modules.py"))["main"](Path(scratch), with_runs=False)
        paths = [*Path(scratch).rglob("module.*"), *ROOT.glob("docs/**/*.mlir"), *ROOT.glob("tests/**/*.mlir")]
        for path in paths:
            # A file may hold several modules, divided as in MLIR's own tests.
            for i, module in enumerate(path.read_bytes().split(b"\n// -----\n")):
                if module.startswith(b"ML\xefR") == bytecode and len(module) <= MAX_BYTES:
                    (folder / f"{path.parent.name}.{path.name}.{i}").write_bytes(module)
