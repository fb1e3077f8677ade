"""Keeps special functions whole, so that kcall's own code computes them.

`jax.export` expands these into XLA's formulas, and JAX 0.12 always expands some into its own. A function's error and
bits would then depend on whether its sizes are symbolic, and on JAX's version.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from kcall.jax._internals import lower_fun

# The compiler reads a custom call to `mhlo.NAME` as `chlo.NAME`.
_PRIMITIVES = {
    "mhlo.atan": lax.atan_p,
    "mhlo.bessel_i1e": lax.bessel_i1e_p,
    "mhlo.digamma": lax.digamma_p,
    "mhlo.erf_inv": lax.erf_inv_p,
    "mhlo.erfc": lax.erfc_p,
    "mhlo.lgamma": lax.lgamma_p,
    "mhlo.next_after": lax.nextafter_p,
    "mhlo.polygamma": lax.polygamma_p,
    "mhlo.zeta": lax.zeta_p,
}
CALL_TARGETS = tuple(_PRIMITIVES)


def _call(target: str, *operands: Any, accuracy: Any = None) -> Any:
    del accuracy  # JAX's own rule for erfc checks no tolerance either.
    same_shape = jnp.broadcast_arrays(*operands)
    return jax.ffi.ffi_call(target, jax.ShapeDtypeStruct(same_shape[0].shape, same_shape[0].dtype))(*same_shape)


LOWERING_RULES = tuple(
    (primitive, lower_fun(functools.partial(_call, target), multiple_results=False))
    for target, primitive in _PRIMITIVES.items()
)
