"""The ways to run a case. Each is checked against the case's answers before anyone can time it."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self

import jax

import kcall
import kcall.jax
from kbench.case import Buffers, Case

LIMIT = "limit"
KCALL_INTO = "kcall out="
KCALL = "kcall"
KCALL_IN_JIT = "kcall in jax.jit"
JAX = "jax.jit"
TORCH = "torch"
TORCH_COMPILE = "torch.compile"


class Contender:
    def __init__(self, function: Callable[..., object], arguments: Sequence[Sequence[Any]] = ((),)) -> None:
        """`arguments` has an entry for each set of buffers."""
        self.calls = [functools.partial(function, *entry) for entry in arguments]
        self.stream = 0  # Where it queues its work on a GPU.
        self._cycle = itertools.cycle(self.calls)

    def run(self) -> object:
        """Each call takes the next set of buffers."""
        return next(self._cycle)()

    def on(self, stream: int) -> Self:
        self.stream = stream
        return self


class Device(Protocol):
    """What differs between timing on the CPU and on a GPU."""

    name: str
    target: str
    hardware: str
    limit_description: str
    limit_searches: int  # How often `limits` is worth asking, since it may find other ways each time.

    def buffer_sets(self, case: Case) -> int:
        """How many copies of the case's data the contenders must rotate through."""

    def limits(self, case: Case, sets: Sequence[Buffers]) -> list[Contender]:
        """Ways to move the case's bytes and compute nothing. The fastest is the limit."""

    def jitted(self, function: Callable[..., Any], case: Case, sets: Sequence[Buffers]) -> Contender:
        """The function under `jax.jit`."""

    def peers(self) -> dict[str, "Peer"]: ...

    def seconds(self, contender: Contender, round: int) -> float:
        """Gives the contender a turn, and returns the time of one call."""


Peer = Callable[[Case, Sequence[Buffers]], Contender]


def with_kcall(case: Case, sets: Sequence[Buffers], target: str) -> dict[str, Contender]:
    types = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in case.operands]
    program = kcall.jax.op(case.workload.function).compile(*types, targets=[target])
    into = Contender(lambda operands, results: program(*operands, out=results), sets)
    allocating = Contender(program, [buffers.operands for buffers in sets])
    for contender in (into, allocating):
        case.check([result.numpy() for result in jax.tree.leaves(contender.run())])
    return {KCALL_INTO: into, KCALL: allocating}


def with_jax(function: Callable[..., Any], case: Case, sets: Sequence[Buffers]) -> Contender:
    arrays = [[jax.numpy.from_dlpack(x) for x in buffers.operands] for buffers in sets]
    contender = Contender(jax.jit(function), arrays)
    case.check(jax.device_get(jax.tree.leaves(contender.run())))
    return contender


def with_torch(case: Case, sets: Sequence[Buffers], *, compiled: bool = False) -> Contender:
    import torch

    from kbench.torch_workloads import FUNCTIONS

    if case.workload.name not in FUNCTIONS:
        raise LookupError("the workload has no PyTorch version")
    function = FUNCTIONS[case.workload.name]
    if compiled:
        torch.compiler.reset()  # After a few sizes, it would give up compiling.
        function = torch.compile(function, dynamic=False, fullgraph=True)
    contender = Contender(function, [[torch.from_dlpack(x) for x in buffers.operands] for buffers in sets])
    case.check([kcall.from_dlpack(result.cpu()).numpy() for result in jax.tree.leaves(contender.run())])
    return contender
