import json
import os
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "docs/examples"
PROGRAMS = ROOT / "tests/runtime/programs.mlir"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KCALL_CACHE", "off")


def tool(*arguments, status=0, **environment):
    done = subprocess.run(arguments, capture_output=True, text=True, env=os.environ | environment, timeout=120)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def built(path):
    return Path(shutil.which("krun")).parents[1] / path


def square_add(*arguments, **options):
    return tool("krun", built("tests/runtime/square_add.kx"), *arguments, **options)


def identity(element, shape):
    tensor = f"tensor<{''.join(f'{n}x' for n in shape)}{element}>"
    Path("op.mlir").write_text(f"func.func @main(%x: {tensor}) -> {tensor} {{ return %x : {tensor} }}")
    return "op.mlir"


X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_reads_either_order_and_byte_order(device):
    np.save("x é.npy", np.asfortranarray(X))
    np.save("y.npy", X.astype(">f4"))
    square_add("x é.npy", "y.npy", "-o", "out.npz", "--device", device, LD_LIBRARY_PATH=str(built("sim")))
    assert list(np.load("out.npz")) == ["out0"]
    np.testing.assert_array_equal(np.load("out.npz")["out0"], X * X + X, strict=True)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_reads_several_operands_from_an_npz(save):
    x = np.random.default_rng(0).random((300, 300), np.float32)
    save("in.npz", x, x + 1)
    square_add("in.npz", "-o", "out.npy", "--device", "cpu")
    np.testing.assert_array_equal(np.load("out.npy"), x * x + (x + 1))


def test_orders_an_npz_by_the_operands_names():
    Path("op.mlir").write_text("""
        func.func @main(%a: tensor<f32> loc("left"), %b: tensor<f32> loc("right")) -> tensor<f32> {
          %0 = stablehlo.subtract %a, %b : tensor<f32>
          return %0 : tensor<f32>
        }""")
    np.savez("in.npz", right=np.float32(1), left=np.float32(5))
    tool("krun", "op.mlir", "in.npz", "-o", "out.npy")
    assert np.load("out.npy") == 4


@pytest.mark.parametrize(
    ("element", "dtype", "shape"),
    [
        ("i1", "?", (3,)),
        ("ui16", ">u2", (0, 2)),
        ("i64", "i8", ()),
        ("f16", "f2", (3,)),
        ("complex<f32>", ">c8", (3,)),
        ("bf16", ml_dtypes.bfloat16, (3,)),
        ("f8E4M3FN", ml_dtypes.float8_e4m3fn, (3,)),
        ("f8E5M2", ml_dtypes.float8_e5m2, (3,)),
    ],
)
def test_keeps_each_type(element, dtype, shape):
    x = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
    np.save("x.npy", x)
    tool("krun", identity(element, shape), "x.npy", "-o", "out.npy", "--device", "cpu")
    out = np.load("out.npy")
    expected = x.astype(x.dtype.newbyteorder("="))
    np.testing.assert_array_equal(out.view(dtype) if out.dtype.kind == "V" else out, expected, strict=True)


def test_runs_a_module_with_no_operands():
    tool("krun", PROGRAMS, "--entry", "primes", "-o", "out.npz")
    assert {name: a.tolist() for name, a in np.load("out.npz").items()} == {"out0": [2, 3, 5, 7], "out1": [2, 3, 5, 7]}
    assert "use a .npz" in tool("krun", PROGRAMS, "--entry", "primes", "-o", "out.npy", status=1)


def test_defaults_to_the_first_gpu_with_code_or_else_the_cpu():
    np.save("x.npy", X)
    for devices, launches in [("75", 0), ("75,90", 1)]:
        simulator = {"LD_LIBRARY_PATH": str(built("sim")), "KCALL_SIM_DEVICES": devices, "KCALL_SIM_STATS": "stats"}
        Path("stats").write_text("")
        square_add("x.npy", "x.npy", "-o", "out.npy", **simulator)
        assert len(Path("stats").read_text().splitlines()) == launches
        np.testing.assert_array_equal(np.load("out.npy"), X * X + X)


def test_loads_a_library_of_custom_calls():
    np.save("x.npy", np.float32([1, 2, 3, 4]))
    command = ["krun", EXAMPLES / "scale.mlir", "x.npy", "-o", "y.npy"]
    assert "unknown custom call @scale" in tool(*command, status=1)
    tool(*command, "--library", built("tests/examples/libscale_library.so"))
    assert np.load("y.npy").tolist() == [-2, -4, -6, -8]


def test_bad_input_is_explained_and_leaves_the_output_alone():
    np.save("x.npy", X)
    np.save("doubles.npy", X.astype(np.float64))
    np.save("raw.npy", X.astype(ml_dtypes.bfloat16))
    np.save("text.npy", np.array(["a"]))
    np.savez_compressed("x.npz", X)
    archive = Path("x.npz").read_bytes()
    Path("short.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    Path("short.npz").write_bytes(archive[:-1])
    Path("altered.npz").write_bytes(archive[:80] + bytes([archive[80] ^ 1]) + archive[81:])
    Path("out.npz").write_text("precious")
    for name, message in {
        "doubles.npy": "but got f64[2,3]",
        "raw.npy": "raw.npy: error: operand 1: expected f32, but got raw 2-byte elements",
        "text.npy": "text.npy: error: NumPy's type '<U1' is not supported",
        "short.npy": "23 bytes of data instead of 24",
        "short.npz": "short.npz: error: the .npz file is truncated or damaged",
        "altered.npz": "truncated or damaged",
        "out.npz": "not a .npy or .npz file",
        "missing.npy": "cannot read missing.npy",
    }.items():
        assert message in square_add("x.npy", name, "-o", "out.npz", status=1)
    assert "takes 2 operands" in square_add("x.npy", "-o", "out.npz", status=1)
    Path("op.mlir").write_text("func.func @main() {\n  nonsense\n}")
    assert tool("krun", "op.mlir", "-o", "out.npz", status=1).startswith("op.mlir:2:3: error:")
    assert Path("out.npz").read_text() == "precious"


@pytest.mark.parametrize(
    "command",
    [
        ["krun"],
        ["krun", "op.kx"],
        ["krun", "op.kx", "-o"],
        ["krun", "op.kx", "-o", "out.txt"],
        ["krun", "op.kx", "-o", "out.npz", "--device", "cuda:x"],
        ["kinspect"],
        ["kinspect", "op.kx", "--yaml"],
    ],
)
def test_bad_usage(command):
    assert f"usage: {command[0]}" in tool(*command, status=2)


@pytest.mark.parametrize("name", ["krun", "kinspect"])
def test_help(name):
    assert tool(name, "--help").startswith(f"usage: {name}")


def test_kinspect_shows_launches_and_their_resources():
    cubin = built("tests/examples/rmsnorm.cubin")
    description = json.loads(tool("kinspect", cubin, "--json"))
    assert [t["shape"] for t in description["signature"]["operands"]] == [["b", 768], [768]]
    (executable,) = description["executables"]
    assert executable["blobs"][0] == {"format": "cubin", "bytes": cubin.stat().st_size}
    (launch,) = executable["steps"]
    variant = launch["variants"][0]
    text = tool("kinspect", cubin)
    assert "in0: f32[b,768]" in text
    assert f"moves: {launch['bytes_moved']} bytes" in text
    assert f"{variant['registers']} registers" in text
    assert f"{variant['occupancy_percent']}% occupancy" in text


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("subtract_sums", "not fused: "),
        ("double_until", "stop unless"),
        ("choose", "case 2"),
        ("calls_unknown", "@nobody"),
    ],
)
def test_kinspect_shows_each_kind_of_step(program, expected):
    assert expected in tool("kinspect", built(f"tests/runtime/{program}.kx"))


@pytest.mark.parametrize("command", [["kinspect", "op.kx"], ["krun", "op.kx", "-o", "out.npz"]])
def test_a_damaged_file_is_refused(command):
    Path("op.kx").write_bytes(built("tests/runtime/negate.kx").read_bytes()[:-1])
    assert tool(*command, status=1).startswith("op.kx: error: the artifact is truncated")
