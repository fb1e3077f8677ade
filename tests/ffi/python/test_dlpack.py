"""Python's DLPack protocol in both directions, against NumPy, JAX, PyTorch and a producer of our own."""

import ctypes
import subprocess
import sys
import threading

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import IS_COPIED, READ_ONLY, Deleter, Producer, axpy, capsule_name, compiled, consume, normal, peek

import kcall


@pytest.mark.parametrize("version", [None, (1, 0), (1, 99)])
def test_a_capsule_is_read_by_what_arrived_and_released_once(version):
    x = normal(2, 3)
    producer = Producer.of(x, version=version)
    tensor = kcall.from_dlpack(producer)
    assert producer.requests[0]["max_version"][0] == 1
    assert producer.requests[0]["stream"] is None
    assert tensor.strides == (3, 1)
    view = tensor.numpy()
    del tensor
    np.testing.assert_array_equal(view, x)
    assert producer.deletions == 0
    del view
    assert producer.deletions == 1


def test_an_unknown_major_version_is_released_and_refused():
    producer = Producer.of(normal(2), version=(2, 0))
    with pytest.raises(ValueError, match=r"DLPack version 2\.0 is not supported"):
        kcall.from_dlpack(producer)
    assert producer.deletions == 1


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("lanes", 4, "4 lanes is not supported"),
        ("ndim", -1, "no shape"),
        ("shape", None, "no shape"),
        ("shape", (ctypes.c_int64 * 1)(-2), "negative dimension"),
        ("data", None, "no data"),
        ("device", (8, 0), "device type 8"),
    ],
)
def test_a_malformed_tensor_is_released_and_refused(field, value, message):
    producer = Producer.of(normal(2))
    setattr(producer.managed.tensor, field, value)
    with pytest.raises(ValueError, match=message):
        kcall.from_dlpack(producer)
    assert producer.deletions == 1


def test_a_producer_that_predates_max_version_is_asked_again():
    class Old(Producer):
        def __dlpack__(self, stream=None):
            return super().__dlpack__()

    assert kcall.from_dlpack(Old.of(np.float32([7]), version=None)).numpy() == [7]


def test_a_null_deleter_is_allowed():
    producer = Producer.of(np.float32([7]))
    producer.managed.deleter = Deleter()
    assert jnp.from_dlpack(kcall.from_dlpack(producer)) == 7


def test_byte_offset_is_added(device):
    whole = kcall.asarray(np.arange(12, dtype=np.float32), device=device)
    part = Producer(whole.data_ptr, (2, 2), strides=(-4, 1), byte_offset=20, device=whole.__dlpack_device__())
    assert kcall.from_dlpack(part).data_ptr == whole.data_ptr + 20
    assert kcall.from_dlpack(part).numpy().tolist() == [[5, 6], [1, 2]]
    assert compiled(axpy, "f32[a,b]", "f32[a,b]")(part, part).numpy().tolist() == [[15, 18], [3, 6]]


def test_copy_false_reaches_the_producer_and_its_copy_is_refused():
    producer = Producer.of(normal(2), flags=IS_COPIED)
    with pytest.raises(ValueError, match="its producer made one"):
        kcall.from_dlpack(producer, copy=False)
    assert producer.requests[0]["copy"] is False


def test_a_producer_on_an_unknown_device_is_asked_for_the_cpu():
    producer = Producer.of(np.float32([7]))
    producer.device = (8, 0)
    assert kcall.from_dlpack(producer, device="cpu").numpy() == [7]
    assert producer.requests[0]["dl_device"] == (1, 0)


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_a_consumed_capsule_is_refused(max_version):
    capsule = normal(2).__dlpack__(max_version=max_version)
    kcall.from_dlpack(capsule)
    with pytest.raises(ValueError, match="already been consumed"):
        kcall.from_dlpack(capsule)


@pytest.mark.parametrize(
    ("max_version", "name"),
    [(None, b"dltensor"), ((0, 8), b"dltensor"), ((1, 0), b"dltensor_versioned"), ((2, 0), b"dltensor_versioned")],
)
def test_an_unused_export_releases_the_tensor(max_version, name):
    producer = Producer.of(normal(2))
    capsule = kcall.from_dlpack(producer).__dlpack__(max_version=max_version)
    assert (capsule_name(capsule), producer.deletions) == (name, 0)
    del capsule
    assert producer.deletions == 1


def test_our_deleter_runs_on_a_thread_without_the_interpreter_lock():
    x = normal(2)
    references = sys.getrefcount(x)
    managed = consume(kcall.from_dlpack(x).__dlpack__(max_version=(1, 0)))
    assert sys.getrefcount(x) == references + 1
    thread = threading.Thread(target=managed.deleter, args=(ctypes.addressof(managed),))
    thread.start()
    thread.join()
    assert sys.getrefcount(x) == references


def test_export_copies_only_when_asked(device):
    tensor = kcall.asarray(normal(4), device=device)
    for copy in (None, False, True):
        capsule = tensor.__dlpack__(max_version=(1, 0), copy=copy)
        managed = peek(capsule)
        assert tuple(managed.tensor.device) == tensor.__dlpack_device__()
        assert (managed.tensor.data != tensor.data_ptr, managed.flags) == (bool(copy), IS_COPIED * bool(copy))


def test_export_to_another_device(cuda):
    x = normal(4)
    tensor = kcall.asarray(x, device=cuda)
    assert tensor.__dlpack_device__() == (2, 0)
    np.testing.assert_array_equal(np.from_dlpack(tensor, device="cpu"), x)
    moved = kcall.from_dlpack(kcall.asarray(x).__dlpack__(dl_device=(2, 0)))
    assert moved.device == cuda
    np.testing.assert_array_equal(moved.numpy(), x)
    with pytest.raises(BufferError, match="it is on cuda:0, not cpu"):
        tensor.__dlpack__(dl_device=(1, 0), copy=False)
    with pytest.raises(BufferError, match="device type 8"):
        tensor.__dlpack__(dl_device=(8, 0))


def test_a_read_only_tensor_is_flagged_or_else_copied():
    tensor = kcall.from_dlpack(Producer.of(normal(4), flags=READ_ONLY))
    capsule = tensor.__dlpack__(max_version=(1, 0))
    assert peek(capsule).flags == READ_ONLY
    assert kcall.from_dlpack(tensor.__dlpack__()).data_ptr != tensor.data_ptr
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__(copy=False)


def test_bad_streams_are_refused(device):
    with pytest.raises(ValueError, match="stream must be None"):
        kcall.asarray(normal(2), device=device).__dlpack__(stream=0)


@pytest.mark.parametrize("dtype", ["bool", "float32", "bfloat16", "float8_e4m3fn", "complex64"])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)], ids=str)
def test_jax_both_ways(dtype, shape):
    x = jnp.asarray(np.ones(shape, dtype))
    tensor = kcall.from_dlpack(x, copy=False)
    back = jnp.from_dlpack(tensor)
    assert (back.shape, back.dtype, np.asarray(back).tobytes()) == (shape, dtype, np.asarray(x).tobytes())
    if x.size:
        assert x.unsafe_buffer_pointer() == tensor.data_ptr == back.unsafe_buffer_pointer()


@pytest.mark.parametrize("dtype", ["bool", "float32", "bfloat16", "float8_e5m2", "complex128"])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)], ids=str)
def test_torch_both_ways(torch, dtype, shape):
    x = torch.ones(shape).to(getattr(torch, dtype)).t()
    tensor = kcall.from_dlpack(x, copy=False)
    assert tensor.numpy().tobytes() == np.ones(shape, dtype).tobytes()
    back = torch.from_dlpack(tensor)
    assert (back.shape, back.dtype, back.data_ptr()) == (x.shape, x.dtype, x.data_ptr())


def test_torch_lazy_bits_give_the_right_value_or_an_error(torch):
    conjugated = torch.tensor([1 + 2j]).conj()
    negated = conjugated.imag
    assert negated.is_neg()
    assert kcall.from_dlpack(conjugated).numpy() == [1 - 2j]
    assert kcall.from_dlpack(negated).numpy() == [-2]
    program = compiled(axpy, "f32[n]", "f32[n]")
    assert program(negated, negated).numpy() == [-6]
    with pytest.raises(ValueError, match="lazily conjugated"):
        kcall.from_dlpack(conjugated, copy=False)
    with pytest.raises(ValueError, match=r"out 0: .* lazily negated"):
        program(normal(1), normal(1), out=negated)


def test_torch_tensors_that_are_not_plain_data_are_refused(torch):
    with pytest.raises(BufferError, match="layout"):
        kcall.from_dlpack(torch.ones(2).to_sparse())
    with pytest.raises(ValueError, match="meta"):
        kcall.from_dlpack(torch.ones(2, device="meta"))
    with pytest.raises(BufferError, match="detach"):
        kcall.from_dlpack(torch.ones(2, requires_grad=True))


def test_python_can_exit_with_tensors_alive(device):
    script = f"""
import kcall, numpy as np
tensor = kcall.asarray(np.ones(3), device="{device}")
cycle = [tensor, tensor.__dlpack__(), kcall.asarray(np.ones(3)).numpy()]
cycle.append(cycle)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr == b""
