"""compile, load and the call."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import DTYPES, assert_close, axpy, compiled, normal, rmsnorm

import kcall

ADD = """
func.func @main(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.add %x, %y : tensor<4xf32>
  return %0 : tensor<4xf32>
}
"""
X = np.float32([1, 2, 3, 4])


@pytest.fixture(scope="module")
def add():
    return kcall.compile(ADD)


def on(device, *arrays):
    return [kcall.asarray(x, device=device) for x in arrays]


def test_sources(tmp_path):
    (path := tmp_path / "añadir op.mlir").write_text(ADD)
    bytecode = jax.export.export(jax.jit(jnp.add))(X, X).mlir_module_serialized
    for source in (ADD, ADD.encode(), path, bytecode):
        assert_close(kcall.compile(source, targets=["cpu"])(X, X).numpy(), 2 * X)


def test_entry_picks_a_function():
    module = ADD.replace("main", "plus") + ADD.replace("main", "times").replace("add", "multiply")
    assert_close(kcall.compile(module, targets=["cpu"], entry="times")(X, X).numpy(), X * X)


def test_an_error_names_the_file_and_line(tmp_path):
    (path := tmp_path / "bad.mlir").write_text(ADD.replace("%x, %y :", "%x, %z :"))
    with pytest.raises(ValueError, match=r"bad\.mlir:3:\d+: error: "):
        kcall.compile(path)


@pytest.mark.parametrize(
    ("source", "options", "error", "message"),
    [
        (3, {}, TypeError, "source must be"),
        (ADD, {"targets": "cpu"}, TypeError, "targets must be a list"),
        (__file__, {}, ValueError, r"pass Path\(.*test_program"),
        (ADD, {"targets": iter(["sm_90"])}, TypeError, "targets must be a list"),
        (ADD, {"targets": []}, ValueError, "targets is empty"),
        (ADD, {"targets": ["z80"]}, ValueError, "z80"),
        (ADD, {"entry": "absent"}, ValueError, "absent"),
    ],
)
def test_bad_compile_arguments(source, options, error, message):
    with pytest.raises(error, match=message):
        kcall.compile(source, **options)


def test_bytes_files_and_pickles_load(add, tmp_path, device):
    add.save(tmp_path / "add.kx")
    assert [path.name for path in tmp_path.iterdir()] == ["add.kx"]
    copies = [kcall.load(add.to_bytes()), kcall.load(str(tmp_path / "add.kx")), pickle.loads(pickle.dumps(add))]
    for program in copies:
        assert program.describe()["signature"] == add.describe()["signature"]
        assert_close(program(*on(device, X, X)).numpy(), 2 * X)


@pytest.mark.parametrize(("suffix", "mark"), [(".cubin", b"\x7fELF"), (".ptx", b".target sm_")])
def test_the_suffix_picks_the_kind_of_file(add, tmp_path, cuda, suffix, mark):
    add.save(path := tmp_path / f"add{suffix}")
    assert mark in path.read_bytes()
    assert_close(kcall.load(path)(*on(cuda, X, X)).numpy(), 2 * X)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    (path := tmp_path / "add.cubin").write_text("old")
    with pytest.raises(ValueError, match=r"(?i)cuda|sm_"):
        kcall.compile(ADD, targets=["cpu"]).save(path)
    assert path.read_text() == "old"


def test_a_save_takes_any_name_and_its_error_gives_that_name(add, tmp_path):
    add.save(path := tmp_path / f"{'n' * 252}.kx")
    assert path.read_bytes() == add.to_bytes()
    (tmp_path / "folder.kx").mkdir()
    for wrong, error in [("absent/add.kx", FileNotFoundError), ("folder.kx", IsADirectoryError)]:
        with pytest.raises(error) as caught:
            add.save(tmp_path / wrong)
        assert caught.value.filename == str(tmp_path / wrong)
    assert len(list(tmp_path.iterdir())) == 2


def test_bad_files_are_refused(add, tmp_path):
    (path := tmp_path / "cut.kx").write_bytes(add.to_bytes()[:-1])
    with pytest.raises(ValueError, match=r"cut\.kx: "):
        kcall.load(path)
    with pytest.raises(FileNotFoundError):
        kcall.load(tmp_path / "absent.kx")


def test_running_does_not_load_the_compiler_or_jax(add, tmp_path):
    add.save(tmp_path / "add.kx")
    script = """
import sys, kcall, numpy as np
assert kcall.load("add.kx")(np.ones(4, "f4"), np.ones(4, "f4")).numpy().tolist() == [2] * 4
libraries = open("/proc/self/maps").read()
assert "libkcall." in libraries and "libkcall_compiler" not in libraries and "libcuda" not in libraries
assert not {"jax", "torch"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def reverse_each(*arrays):
    return [x[::-1] for x in arrays]


def test_every_dtype(device):
    arrays = [np.arange(3).astype(dtype) for dtype in DTYPES]
    program = compiled(reverse_each, *[jax.ShapeDtypeStruct((3,), dtype) for dtype in DTYPES])
    for got, x in zip(program(*on(device, *arrays)), arrays, strict=True):
        assert (got.dtype, got.device, got.numpy().tobytes()) == (x.dtype, device, x[::-1].tobytes())


def test_numpy_scalars_bfloat16_and_empty_arrays_are_operands():
    assert compiled(axpy, "f32[]", "f32[]")(np.float32(2), np.array(1, np.float32)).numpy() == 5
    x = X.astype(jnp.bfloat16)
    assert_close(compiled(axpy, "bf16[4]", "bf16[4]")(x, x).numpy(), (3 * X).astype(jnp.bfloat16))
    assert compiled(axpy, "f32[0,3]", "f32[3]")(normal(0, 3), normal(3)).shape == (0, 3)


def iota():
    return jnp.arange(3)


def test_with_no_operands_the_device_is_an_option(device):
    program = compiled(iota)
    assert program().device == "cpu"
    result = program(device=device)
    assert (result.device, result.numpy().tolist()) == (device, [0, 1, 2])


def test_one_program_runs_at_every_batch_size(device):
    program, gamma = compiled(rmsnorm, "f32[b,24]", "f32[24]"), normal(24)
    for rows in (1, 7, 130):
        assert_close(program(*on(device, normal(rows, 24), gamma)).numpy(), rmsnorm(normal(rows, 24), gamma))


def test_strided_and_unaligned_operands_and_results():
    program = compiled(axpy, "f32[a,b]", "f32[a,b]")
    unaligned = np.zeros(49, np.uint8)[1:].view(np.float32).reshape(3, 4)
    unaligned[:] = normal(3, 4)
    for x in (normal(4, 3).T, normal(6, 8)[::-2, ::2], np.broadcast_to(normal(4), (3, 4)), unaligned):
        out = np.zeros((8, 3), np.float32)
        program(x, unaligned, out=out[::2].T)
        assert_close(out[::2].T, axpy(x, unaligned))
        assert not out[1::2].any()


def sum_and_product(x, y):
    return x + y, x * y


def test_out_takes_one_tensor_for_each_result(device):
    program = compiled(sum_and_product, "f32[4]", "f32[4]")
    out = tuple(on(device, np.zeros(4, np.float32), np.zeros(4, np.float32)))
    results = program(*on(device, X, X), out=out)
    assert [y.data_ptr for y in results] == [y.data_ptr for y in out]
    assert_close([y.numpy() for y in out], [2 * X, X * X])
    with pytest.raises(ValueError, match="2 results"):
        program(*on(device, X, X), out=out[0])


def test_out_may_be_an_operand_but_not_overlap_one(add):
    x = np.arange(5, dtype=np.float32)
    add(x[:4], X, out=x[:4])
    assert x.tolist() == [1, 3, 5, 7, 4]
    with pytest.raises(ValueError, match="overlap"):
        add(x[:4], X, out=x[1:])
    with pytest.raises(ValueError, match="overlap"):
        compiled(reverse_each, "f32[5]")(x, out=x)


def test_out_must_be_writable(add):
    frozen = np.zeros(4, np.float32)
    frozen.flags.writeable = False
    for out in (frozen, kcall.asarray(frozen), jnp.zeros(4)):
        with pytest.raises(ValueError, match="out 0 is read-only"):
            add(X, X, out=out)
        assert not np.asarray(out).any()
    with pytest.raises(ValueError, match=r"out 0: .* byte order"):
        add(X, X, out=np.zeros(4, ">f4"))


@pytest.mark.parametrize(
    ("operands", "options", "error", "message"),
    [
        ((X,), {}, ValueError, "2 operands"),
        ((X, X[:3]), {}, ValueError, r"operand 1.*f32\[3\]"),
        ((X, X.astype("f8")), {}, ValueError, r"operand 1.*f64\[4\]"),
        ((X, 1.0), {}, TypeError, "operand 1: expected an array with __dlpack__; got float"),
        ((X, None), {}, TypeError, "operand 1: .* NoneType"),
        ((X, X), {"device": "cuda"}, ValueError, "device is cuda:0, but the tensors are on cpu"),
        ((X, X), {"stream": "fast"}, TypeError, "stream must be"),
        ((X, X), {"stream": -1}, TypeError, "stream must be"),
        ((X, X), {"outs": X}, TypeError, "outs"),
    ],
)
def test_bad_calls(add, operands, options, error, message):
    with pytest.raises(error, match=message):
        add(*operands, **options)


def test_mixed_devices_and_missing_code_are_refused(add, cuda):
    with pytest.raises(ValueError, match=r"operand 1.*cuda:0"):
        add(X, *on(cuda, X))
    with pytest.raises(RuntimeError, match="cuda:0 cannot run"):
        kcall.compile(ADD, targets=["cpu"])(*on(cuda, X, X))


def test_threads_share_a_program(add, device):
    def run(n):
        return add(*on(device, n * X, X)).numpy()

    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(run, range(64))), [(n + 1) * X for n in range(64)])


def test_a_call_keeps_no_reference(add):
    x, out = normal(4), normal(4)
    before = sys.getrefcount(x), sys.getrefcount(out)
    add(x, x, out=out)
    with pytest.raises(ValueError, match="operands"):
        add(x, out=out)
    assert (sys.getrefcount(x), sys.getrefcount(out)) == before
