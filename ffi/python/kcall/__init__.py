"""Compiles StableHLO to fused kernels, and runs them on any array that speaks DLPack.

`kcall.jax` and `kcall.torch` make the same programs native ops of those libraries.
"""

import importlib as _importlib
from types import ModuleType as _ModuleType

from kcall import _native, custom_calls
from kcall._arrays import asarray, from_dlpack
from kcall._install import install_prefix
from kcall._kernels import load_kernel
from kcall._native import Tensor
from kcall._program import Program, compile, load

__all__ = [
    "Program",
    "Tensor",
    "asarray",
    "compile",
    "custom_calls",
    "from_dlpack",
    "install_prefix",
    "load",
    "load_kernel",
]
__version__ = _native.version


def __getattr__(name: str) -> _ModuleType:
    """JAX and PyTorch are optional and slow to import, so their parts wait until they are used."""
    if name in ("jax", "torch"):
        return _importlib.import_module(f"kcall.{name}")
    raise AttributeError(f"module 'kcall' has no attribute '{name}'")
