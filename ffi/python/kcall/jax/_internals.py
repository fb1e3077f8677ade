"""All that kcall takes from JAX's private or untyped modules, so that a new JAX means one file to review."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
from jax._src import config, core, dispatch, ffi, sharding_impls
from jax._src.export import _export
from jax._src.interpreters import ad, batching, mlir, partial_eval
from jax._src.lib.mlir import ir
from jax._src.mesh import empty_abstract_mesh, empty_concrete_mesh

__all__ = ["ad", "batching", "core", "dispatch", "ir", "mlir", "partial_eval", "sharding_impls"]

# The effect of a `jax.ffi.ffi_call` with side effects, which control flow and `jax.export` already accept.
FFI_EFFECT: Any = ffi._FfiEffect

# The platform for which a kernel's own body is lowered. JAX has no rules for it, and so uses its portable ones.
BODY_PLATFORM = "kcall"


def declare_stable(target: str) -> None:
    """Lets `jax.export` serialise calls to `target` with no safety check turned off."""
    _export._CUSTOM_CALL_TARGETS_GUARANTEED_STABLE.add(target)


@contextlib.contextmanager
def without_mesh() -> Iterator[None]:
    """Traces and lowers as on one device, whatever mesh or `shard_map` the caller is in."""
    with (
        sharding_impls._internal_use_concrete_mesh(empty_concrete_mesh),
        jax.sharding.use_abstract_mesh(empty_abstract_mesh),
        config._check_vma(False),
    ):
        yield


def plain(aval: Any) -> Any:
    """The type without its sharding and varying axes."""
    with without_mesh():
        return core.ShapedArray(aval.shape, aval.dtype, aval.weak_type)
