"""Runs many small steps, and prints by how much the memory in use has grown."""

import ctypes
import gc
import json
import sys

import jax
import jax.numpy as jnp
import numpy as np


class MallocInfo(ctypes.Structure):
    _fields_ = (
        ("before", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("between", ctypes.c_size_t * 2),
        ("allocated", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


def in_use():
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    heap = mallinfo()
    counts = {"heap": heap.mapped + heap.allocated}
    if jax.devices()[0].device_kind.startswith("sm_"):
        live_count = getattr(ctypes.CDLL("libcuda.so.1"), "cuSimLiveCount", None)
        counts |= {kind: live_count(kind.encode()) for kind in ("allocations", "events") if live_count}
    return counts


@jax.jit(donate_argnums=0)
def step(weights, batch):
    loss, gradient = jax.value_and_grad(lambda weights: jnp.sum((weights - batch) ** 2))(weights)
    return weights - 0.01 * gradient, loss


def run(steps):
    weights = jnp.zeros(8)
    for i in range(steps):
        weights, loss = step(weights, np.ones(8, np.float32))
        if i % 10 == 9:
            last = float(loss)
    assert last < 1e-3


run(500)
before = in_use()
run(int(sys.argv[1]))
print(json.dumps({name: count - before[name] for name, count in in_use().items()}))
