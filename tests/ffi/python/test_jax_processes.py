"""What must hold beyond one process."""

import pickle
import socket
import subprocess
import sys

import jax
import numpy as np
from helpers import assert_close, normal, rmsnorm

import kcall.jax

X, GAMMA = normal(8, 16), normal(16)

RUN_EXPORT = """
import pickle, sys
import jax, kcall.jax

with open("job.pickle", "rb") as file:
    serialised, args = pickle.load(file)
jax.numpy.save("result.npy", jax.export.deserialize(serialised).call(*args))
assert "kcall._compiler" not in sys.modules
"""


def test_an_export_runs_in_a_process_that_only_imports_kcall_jax(tmp_path):
    exported = jax.export.export(jax.jit(kcall.jax.op(rmsnorm)), platforms=["cpu", "cuda"])(X, GAMMA)
    (tmp_path / "job.pickle").write_bytes(pickle.dumps((exported.serialize(), (X, GAMMA))))
    subprocess.run([sys.executable, "-c", RUN_EXPORT], cwd=tmp_path, check=True)
    assert_close(np.load(tmp_path / "result.npy"), rmsnorm(X, GAMMA))


WORKER = """
import sys
import jax, numpy as np, kcall.jax
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
from jax._src import xla_bridge
from jax._src.lib import _jax
from jax._src.distributed import global_state

address, rank = sys.argv[1], int(sys.argv[2])
jax.distributed.initialize(
    address, 2, rank, cluster_detection_method="deactivate", coordinator_bind_address=address, initialization_timeout=60
)
# Left to itself, Gloo listens on the address of the machine's host name.
collectives = _jax.make_gloo_tcp_collectives(distributed_client=global_state.client, hostname="127.0.0.1")
xla_bridge.register_backend_factory("cpu", lambda: xla_bridge.make_cpu_client(collectives), fail_quietly=False)

@kcall.jax.op
def rmsnorm(x, gamma):
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * gamma

def step(x, gamma):
    y, pull_back = jax.vjp(rmsnorm, x, gamma)
    return y, pull_back(x)[1]

x, gamma = np.load("operands.npz").values()
mesh = jax.make_mesh((2,), ("b",), (AxisType.Auto,))
results = []
for spec in (P("b"), P(None, "b")):
    sharded = jax.make_array_from_callback(x.shape, NamedSharding(mesh, spec), x.__getitem__)
    jitted = jax.jit(step, out_shardings=(sharded.sharding, NamedSharding(mesh, P())))
    executable = jitted.lower(sharded, gamma).compile()
    assert not any("all-gather(" in line and "f32[8,16]" in line for line in executable.as_text().splitlines())
    results += [y.addressable_data(0) for y in executable(sharded, gamma)]
np.savez(f"results{rank}.npz", *results)
"""


def test_two_distributed_processes(tmp_path):
    np.savez(tmp_path / "operands.npz", X, GAMMA)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, address, str(rank)], cwd=tmp_path) for rank in (0, 1)]
    try:
        assert [worker.wait(timeout=180) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    y, pull_back = jax.vjp(rmsnorm, X, GAMMA)
    for rank in (0, 1):
        want = [np.split(y, 2, 0)[rank], pull_back(X)[1], np.split(y, 2, 1)[rank], pull_back(X)[1]]
        assert_close(list(np.load(tmp_path / f"results{rank}.npz").values()), want)
