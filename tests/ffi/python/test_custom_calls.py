"""Custom calls registered from Python, and reached from a program, directly and from JAX."""

import contextlib
import signal
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import assert_close, count_calls, lowered, normal

import kcall
import kcall.jax
from kcall import custom_calls

X = normal(3, 4)
frames = []


def scale(frame):
    frames.append(frame)
    np.multiply(frame.operands[0].numpy(), frame.attributes["by"], out=frame.results[0].numpy())


def fail(frame):
    raise ArithmeticError("the handler's own words")


custom_calls.register("test.scale", scale)
custom_calls.register("test.fail", fail)
custom_calls.register("test.note", frames.append)


def between_kernels(name):
    def function(x):
        return jax.ffi.ffi_call(name, x)(x + 1, by=np.float32(3)) - 1

    return kcall.jax.op(function)


def test_one_registration_serves_a_direct_call_a_program_and_jax():
    out = np.empty_like(X)
    custom_calls.call("test.scale", X, out=out, attributes={"by": np.float32(3)})
    assert_close(out, 3 * X)
    op = between_kernels("test.scale")
    assert_close(op.compile("f32[b,4]", targets=["cpu"])(X).numpy(), 3 * X + 2)
    assert_close(jax.jit(op)(X), 3 * X + 2)
    assert count_calls(lowered(op, X)) == 1


def test_attributes_keep_their_types():
    given = {"n": np.int8(-3), "flag": True, "text": "naïve", "sizes": np.int32([1, 2]), "inner": {"x": 0.5}}
    custom_calls.call("test.note", out=(), attributes=given)
    direct = frames[-1].attributes
    jax.block_until_ready(kcall.jax.op(lambda x: jax.ffi.ffi_call("test.note", x)(x, **given))(X))
    want = {"n": np.int8(-3), "flag": np.True_, "text": "naïve", "sizes": np.int32([1, 2]), "inner.x": np.float64(0.5)}
    for got in (direct, frames[-1].attributes):
        assert {name: repr(value) for name, value in got.items()} == {name: repr(value) for name, value in want.items()}


def test_a_handler_sees_contiguous_operands_where_they_are():
    addresses = []
    custom_calls.register("test.where", lambda f: addresses.extend(t.data_ptr for t in f.operands + f.results))
    out = np.empty_like(X)
    custom_calls.call("test.where", X, out=out)
    assert addresses == [X.ctypes.data, out.ctypes.data]


def test_an_aliased_result_starts_as_its_operand_and_the_caller_keeps_its_array():
    def increment(frame):
        assert frame.operands[0].data_ptr == frame.results[0].data_ptr
        frame.results[0].numpy()[...] += 1

    custom_calls.register("test.increment", increment)
    op = kcall.jax.op(lambda x: jax.ffi.ffi_call("test.increment", x, input_output_aliases={0: 0})(x))
    x = jax.numpy.asarray(X)
    assert_close(op(x), X + 1)
    assert_close(x, X)


def test_a_side_effect_happens_though_nothing_uses_it():
    op = kcall.jax.op(lambda x: jax.ffi.ffi_call("test.note", (), has_side_effect=True)(x))
    for function in (op, kcall.jax.custom_call(op.compile(X, targets=["cpu"]))):
        frames.clear()
        jax.jit(lambda x, f=function: (f(x), f(x), x + 1)[2])(X).block_until_ready()
        jax.effects_barrier()
        assert len(frames) == 2


def test_an_exception_fails_the_call():
    with pytest.raises(RuntimeError, match="the handler's own words"):
        custom_calls.call("test.fail", X, out=np.empty_like(X))
    with pytest.raises(jax.errors.JaxRuntimeError, match="the handler's own words"):
        between_kernels("test.fail")(X).block_until_ready()


def test_an_interrupt_within_a_handler_is_not_swallowed_as_a_failure():
    custom_calls.register("test.interrupted", lambda frame: signal.raise_signal(signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    try:
        with pytest.raises(KeyboardInterrupt):
            for _ in range(3):
                with contextlib.suppress(Exception):
                    custom_calls.call("test.interrupted", out=())
    finally:
        signal.signal(signal.SIGINT, previous)


def test_a_handler_that_returns_its_result_is_told_so():
    custom_calls.register("test.returns", lambda frame: frame.operands[0].numpy() * 2)
    with pytest.raises(RuntimeError, match=r"writes to frame\.results"):
        custom_calls.call("test.returns", X, out=np.empty_like(X))


def test_a_frame_is_only_lent():
    custom_calls.register("test.overwrite", lambda frame: frame.operands[0].numpy().fill(0))
    with pytest.raises(RuntimeError, match="read-only"):
        custom_calls.call("test.overwrite", X, out=())
    custom_calls.call("test.note", X, out=())
    with pytest.raises(ValueError, match="lent to a custom call"):
        frames[-1].operands[0].numpy()


def test_an_unknown_target_compiles_but_fails_at_load_and_lists_the_known():
    file = between_kernels("test.absent").compile(X, targets=["cpu"]).to_bytes()
    with pytest.raises(LookupError, match=r"test\.absent.*test\.scale"):
        kcall.load(file)
    with pytest.raises(LookupError, match=r"test\.absent.*test\.scale"):
        custom_calls.call("test.absent", out=())


def test_bad_registrations():
    with pytest.raises(ValueError, match=r"test\.scale"):
        custom_calls.register("test.scale", fail)
    with pytest.raises(TypeError, match="callable"):
        custom_calls.register("test.number", 3)
    with pytest.raises(ValueError, match="block must be"):
        custom_calls.register_cuda_kernel("test.kernel", b"", entry="kernel", block=(1, 2, 3, 4))


def test_a_name_is_not_cut_short_at_a_nul():
    for attempt in (
        lambda: custom_calls.register("test.other\0", fail),
        lambda: custom_calls.call("test.note\0more", X, out=()),
        lambda: custom_calls.load_library("libm.so.6\0more"),
        lambda: kcall.compile("", entry="main\0more"),
        lambda: kcall.compile("", targets=["cpu\0more"]),
    ):
        with pytest.raises(ValueError, match="holds a NUL"):
            attempt()


def test_a_python_handler_queues_work_on_the_stream(cuda):
    double = kcall.jax.op(lambda x: 2 * x).compile(X)
    custom_calls.register(
        "test.double", lambda f: double(*f.operands, out=f.results, stream=f.stream) and None, platform="cuda"
    )
    assert_close(between_kernels("test.double").compile(X)(kcall.asarray(X, device=cuda)).numpy(), 2 * X + 1)


def test_a_kernel_from_nvcc(cuda, tmp_path):
    (tmp_path / "scale.cu").write_text("""
        extern "C" __global__ void scale(const float* x, float* y, long long n, float by) {
          const long long i = 1LL * blockIdx.x * blockDim.x + threadIdx.x;
          if (i < n) y[i] = by * x[i];
        }""")
    subprocess.run(["nvcc", "-ptx", "scale.cu"], cwd=tmp_path, check=True)
    custom_calls.register_cuda_kernel("test.nvcc", (tmp_path / "scale.ptx").read_bytes(), entry="scale", block=8)
    x, out = kcall.asarray(X, device=cuda), kcall.asarray(np.zeros_like(X), device=cuda)
    assert_close(custom_calls.call("test.nvcc", x, out=out, attributes={"by": np.float32(3)}).numpy(), 3 * X)
    assert_close(between_kernels("test.nvcc").compile("f32[b,4]")(x).numpy(), 3 * X + 2)


def test_a_shared_library_serves_jax():
    build = Path(kcall.__file__).parents[2]
    custom_calls.load_library(build / "tests/examples/libscale_library.so")
    assert_close(kcall.jax.op(lambda x: jax.ffi.ffi_call("scale", x)(x + 1, factor=np.float32(3)))(X), 3 * X + 3)


def test_a_missing_library_is_named(tmp_path):
    with pytest.raises((LookupError, ValueError), match=r"absent\.so"):
        custom_calls.load_library(tmp_path / "absent.so")
