"""Random programs over many independent tensors, as an optimiser's step is, whose kernels can share launches."""

import math

import numpy as np
from jax import export
from large_programs import Program, Unsuitable
from large_steps import (
    STEPS,
    any_dim,
    any_dtype,
    argmax,
    arithmetic,
    at_most,
    convert,
    cumulative,
    normalize,
    reduction,
    transpose,
)

LEAF_STEPS = [arithmetic, arithmetic, convert, reduction, reduction, normalize, argmax, cumulative, transpose]


def total(p, x):
    x = at_most(p, convert(p, x, np.float32), 2**24 // x.arrays[0].size // 64)
    return p.apply("total", lambda xp, x: x.sum(), x)


class Leaves(Program):
    """Each leaf takes a step or two. In half of the programs, some then wait for a sum over all those."""

    def _first_operand(self):
        self.batches = [self.between(2, 40)]
        if self.one_in(3):
            self.batches.append(self.between(1, self.batches[0]))
        (self.batch,) = export.symbolic_shape("b")
        self.kinds = []
        return self._leaf()

    def _leaf(self):
        """Leaves that are alike share their code."""
        if not self.kinds or self.one_in(2):
            elements = int(10 ** self.rng.uniform(0, 5.3))
            dims = [any_dim(self, elements) for _ in range(self.between(0, 1))]
            dims.append(max(elements // math.prod(dims), 1))
            is_batched = elements < 5000 and self.one_in(2)
            self.kinds.append((dims, is_batched, any_dtype(self), self.between(0, 2**30)))
        dims, is_batched, dtype, self.leaf_seed = self.pick(self.kinds)
        batch = self.batch if len(self.batches) > 1 else self.batches[0]
        shape, *runs = ([size] * is_batched + dims for size in [batch, *self.batches])
        return self._operand(tuple(shape), runs, dtype, -100, 100)

    def _steps(self, x):
        shared, self.rng = self.rng, np.random.default_rng(self.leaf_seed)
        for _ in range(self.between(1, 2)):
            x = self._try(self.pick(STEPS if self.one_in(5) else LEAF_STEPS), x)
        self.rng = shared
        return x

    def _try(self, step, x):
        known, returned = len(self.values), len(self.results)
        try:
            return step(self, x)
        except Unsuitable:
            del self.values[known:], self.results[returned:]
            return x

    def _grow(self, first):
        self.results = []
        leaves = [self._steps(first), *(self._steps(self._leaf()) for _ in range(self.between(2, 24)))]
        if self.one_in(2):
            totals = [y for x in leaves if self.one_in(2) and (y := self._try(total, x)) is not x]
            if totals:
                norm = at_most(self, self.apply("sum", lambda xp, *totals: sum(totals), *totals), 100)
                leaves = [self._shifted(x, norm) if self.one_in(2) else x for x in leaves]
        self.results = list(dict.fromkeys(self.results + leaves))
        self.operands = [value for value in self.values if not value.function]

    def _shifted(self, x, norm):
        return self.apply(
            "subtract", lambda xp, x, norm: x - norm, at_most(self, convert(self, x, np.float32), 1000), norm
        )
