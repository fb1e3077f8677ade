"""Writes cubins, and CPU objects of both architectures, into the folder given."""

import shutil
import subprocess
import sys
from pathlib import Path

from artifact_seeds import compile_entry

# Its code has constants and calls the C library, so it has relocations.
MATH = """
func.func @main(%x: tensor<4xf64>) -> tensor<4xf64> {
  %c = stablehlo.constant dense<1.25> : tensor<4xf64>
  %0 = stablehlo.multiply %x, %c : tensor<4xf64>
  %1 = stablehlo.remainder %0, %x : tensor<4xf64>
  return %1 : tensor<4xf64>
}"""

folder = Path(sys.argv[1])
for target in "sm_80", "sm_120":
    compile_entry("negate", folder / f"{target}.cubin", target)
for target in "x86-64-v2", "x86-64-v4", "aarch64":
    path = folder / f"{target}.kx"
    subprocess.run(["kcompile", "-", "-o", path, "--target", target], input=MATH, text=True, check=True)
    artifact = path.read_bytes()  # The object is its last field.
    path.with_suffix(".o").write_bytes(artifact[artifact.index(b"\x7fELF") :])
    path.unlink()
# This one has the kinds of relocation that kernels rarely need.
shutil.copy(Path(__file__).parents[2] / "build/tests/runtime/object_PLAIN.o", folder)
