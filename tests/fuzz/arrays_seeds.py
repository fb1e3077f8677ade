"""Saves arrays of each kind that krun reads, into the folder given."""

import sys
from pathlib import Path

import ml_dtypes
import numpy as np

folder = Path(sys.argv[1])
values = np.arange(24).reshape(2, 3, 4)
arrays = {
    "scalar": np.float64(1),
    "empty": np.zeros((0, 3), "<u2"),
    "bool": values > 3,
    "fortran": np.asfortranarray(values, "<f4"),
    "big_endian": values.astype(">i8"),
    "complex": values.astype(">c8"),
    "bf16": values.astype(ml_dtypes.bfloat16),
    "f8": values.astype(ml_dtypes.float8_e5m2),
}
for name, array in arrays.items():
    np.save(folder / name, array)
    np.savez(folder / name, x=array)
    np.savez_compressed(folder / f"{name}_compressed", x=array, y=values[0, 0])
for version in 2, 3:
    with open(folder / f"version_{version}.npy", "wb") as file:
        np.lib.format.write_array(file, values, version=(version, 0))
# Too large to be unpacked before its header is checked.
np.savez_compressed(folder / "zeros", np.zeros(5000, "f4"))
np.save(folder / "zeros", np.zeros(5000, "f4"))
