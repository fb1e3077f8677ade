"""The two ways to make a Tensor."""

import numpy as np

from kcall import _native
from kcall._native import Tensor


def from_dlpack(x: object, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """Takes an object with `__dlpack__`, or a DLPack capsule, and moves it to `device` if one is given.

    `copy=False` gives a view or an error that says why, `True` a compact copy, and `None` a view where possible.
    """
    return _native.from_dlpack(x, device, copy)


def asarray(x: object, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """Like `from_dlpack`, and also takes whatever `numpy.asarray` does."""
    if not hasattr(x, "__dlpack__") and type(x).__name__ != "PyCapsule":
        x = np.asarray(x, copy=False if copy is False else None)
    return _native.from_dlpack(x, device, copy)
