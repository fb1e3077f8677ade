"""Emits a program as an XLA custom call, and registers the handler that runs it."""

import atexit
import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from kcall import _native
from kcall._program import Program
from kcall._signature import Type
from kcall.jax._internals import core, declare_stable, ir, mlir

TARGET = "kcall"

for _platform, _handler in _native.xla_handlers().items():
    jax.ffi.register_ffi_target(TARGET, _handler, platform=_platform)
# The attributes and the artifact's format are both kept for good.
declare_stable(TARGET)
# JAX waits for side effects at exit too, but perhaps after kcall has stopped XLA's threads from calling Python.
atexit.register(jax.effects_barrier)


def register_lowering(primitive: Any, rule: Callable[..., Any], elsewhere: Callable[..., Any]) -> None:
    """`rule` takes the platform's name and then a lowering rule's arguments."""
    rules = {platform: functools.partial(rule, platform) for platform in ("cpu", "cuda")}

    def lower(ctx: Any, *operands: Any, **params: Any) -> Any:
        # JAX's own choice among several platforms fails for an uncached rule, whose result types are not a list.
        ctx = ctx.replace(avals_out=list(ctx.avals_out))
        return mlir.lower_per_platform(ctx, primitive.name, rules, elsewhere, core.no_effects, *operands, **params)

    # A cached lowering would not see which operands are donated.
    mlir.register_lowering(primitive, lower, cacheable=False)


def digest(program: Program) -> str:
    return hashlib.sha256(program.to_bytes()).hexdigest()[:32]


def emit_call(ctx: Any, platform: str, program: Program, operands: Sequence[Any]) -> Sequence[Any]:
    """The lowering of an equation whose operands and results are the program's."""
    results = [core.physical_aval(aval) for aval in ctx.avals_out]
    types = [Type(aval.dtype, aval.shape) for aval in map(core.physical_aval, ctx.avals_in)]
    is_static = all(core.is_constant_shape(shape) for _, shape in types)
    # XLA has no scratch allocator on the CPU. If the size is not known yet, the runtime allocates.
    if is_static and (workspace := program._workspace_size(platform, types)):
        results.append(core.ShapedArray((workspace,), np.dtype(np.uint8)))
    result_types = [mlir.aval_to_ir_type(ctx.module_context, aval) for aval in results]
    shapes = None
    if not all(core.is_constant_shape(aval.shape) for aval in results):
        shapes = [mlir.eval_dynamic_shape_as_tensor(ctx, aval.shape) for aval in results]
    call = mlir.custom_call(
        TARGET,
        result_types=result_types,
        operands=operands,
        backend_config={"artifact": ir.StringAttr.get(program.to_bytes()), "key": ir.StringAttr.get(digest(program))},
        has_side_effect=program._signature.has_side_effects,
        result_shapes=shapes,
        operand_output_aliases=_aliases(platform, program, operands, result_types) if is_static else None,
        operand_layouts=[_row_major(len(shape)) for _, shape in types],
        result_layouts=[_row_major(aval.ndim) for aval in results],
    )
    return list(call.results)[: len(ctx.avals_out)]


def _row_major(rank: int) -> list[int]:
    return list(reversed(range(rank)))


def _is_donated(value: Any) -> bool:
    """Whether the value is an argument that the caller of `jax.jit` has given up."""
    if not isinstance(value, ir.BlockArgument):
        return False
    attributes = value.owner.owner.attributes
    if "arg_attrs" not in attributes:
        return False
    return any(mark in attributes["arg_attrs"][value.arg_number] for mark in ("tf.aliasing_output", "jax.buffer_donor"))


def _aliases(platform: str, program: Program, operands: Sequence[Any], result_types: Sequence[Any]) -> dict[int, int]:
    """Which result reuses each donated operand. Aliasing any other operand would make XLA copy it first."""
    specs = program._signature.results
    wanted = [(spec.donated_operand, result) for result, spec in enumerate(specs) if spec.donated_operand >= 0]
    wanted += [
        (operand, result)
        for operand, value in enumerate(operands)
        if _is_donated(value) and operands.count(value) == 1
        for result in range(len(specs))
    ]
    aliases: dict[int, int] = {}
    for operand, result in wanted:
        is_free = operand not in aliases and result not in aliases.values()
        fits = operands[operand].type == result_types[result]
        if is_free and fits and program._runs_in_place(platform, result, operand):
            aliases[operand] = result
    return aliases
