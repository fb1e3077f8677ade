"""Python exits cleanly whatever its other threads are doing in kcall."""

import subprocess
import sys

import pytest


def run(script):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


DAEMON = """
import threading, time, numpy as np, kcall

class Slow:
    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, **request):
        time.sleep(0.001)
        return x.__dlpack__(**request)

class Lingers:
    def __del__(self, sleep=time.sleep):
        sleep(0.1)  # Within the shutdown, long enough for the daemon to ask for the lock.

x, softmax = np.ones((64, 512), np.float32), kcall.load_kernel("softmax", "f32")
kcall.custom_calls.register("wait", lambda frame: time.sleep(0.001))
module = "func.func @main(%x: tensor<f32>) -> tensor<f32> {{ return %x : tensor<f32> }}"
has_run = threading.Event()

def work():
    while True:
        {}
        has_run.set()

threading.Thread(target=work, daemon=True).start()
has_run.wait(200)
np.lingers = Lingers()
"""


@pytest.mark.parametrize(
    "work",
    [
        "softmax(x)",
        "softmax(Slow())",
        "softmax(x.astype('>f4'))",
        "kcall.asarray(x, copy=True)",
        "kcall.custom_calls.call('wait', x, out=())",
        "kcall.compile(module, targets=['cpu'])",
    ],
)
def test_with_a_daemon_thread_in_a_call(work):
    run(DAEMON.format(work))


XLA = """
import threading, time, jax, kcall.jax

has_begun = threading.Event()

def slow(frame):
    has_begun.set()
    time.sleep(0.3)
    print("ended", flush=True)

kcall.custom_calls.register("slow", slow)
op = kcall.jax.op(lambda x: jax.ffi.ffi_call("slow", x, has_side_effect={})(x))
step = jax.jit(lambda x: op(x @ x))  # With enough work, XLA runs it on a thread of its own.
y = step(step(jax.numpy.ones((500, 500))))
has_begun.wait(200)
"""


def test_a_handler_on_xlas_thread_is_let_finish():
    assert run(XLA.format(False)).startswith("ended\n")


def test_queued_side_effects_still_happen():
    assert run(XLA.format(True)) == "ended\n" * 2
