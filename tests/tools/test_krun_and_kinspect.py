import io
import json
import os
import shutil
import struct
import subprocess
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "docs/examples"
PROGRAMS = ROOT / "tests/runtime/programs.mlir"
SANITIZED = "ASAN_OPTIONS" in os.environ  # ASan's shadow memory fits under no limit.


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KCALL_CACHE", "off")


def tool(*arguments, status=0, stdin=b"", **environment):
    done = subprocess.run(arguments, input=stdin, capture_output=True, env=os.environ | environment, timeout=120)
    assert done.returncode == status, done.stderr
    return (done.stderr if status else done.stdout).decode()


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


def test_opencl_is_chosen_if_no_cuda_device_can_run_the_program(opencl):
    np.save("x.npy", X)
    tool("kcompile", identity("f32", X.shape), "-o", "op.kx", "--target", "sm_120", "--target", "spirv")
    tool("krun", "op.kx", "x.npy", "-o", "out.npy", LD_LIBRARY_PATH="", CUDA_VISIBLE_DEVICES="")
    np.testing.assert_array_equal(np.load("out.npy"), X, strict=True)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_reads_several_operands_from_an_npz(save):
    x = np.random.default_rng(0).random((300, 300), np.float32)
    save("in.npz", x, x + 1)
    square_add("in.npz", "-o", "out.npy", "--device", "cpu")
    np.testing.assert_array_equal(np.load("out.npy"), x * x + (x + 1))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("byte_order", "<>")
def test_reads_every_layout_from_an_npz(save, order, byte_order):
    x = np.arange(60 * 90, dtype=np.float32).reshape(60, 90) % 1000
    save("in.npz", x.astype(f"{byte_order}f4", order=order), x + 1)
    square_add("in.npz", "-o", "out.npy", "--device", "cpu")
    np.testing.assert_array_equal(np.load("out.npy"), x * x + (x + 1), strict=True)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_reads_each_version_of_npy(version):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, X, version=(version, 0))
    square_add("x.npy", "x.npy", "-o", "out.npy", "--device", "cpu")
    np.testing.assert_array_equal(np.load("out.npy"), X * X + X, strict=True)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_computes_with_bf16_as_ml_dtypes_saves_it(save):
    Path("op.mlir").write_text("""
        func.func @main(%x: tensor<2x3xbf16>) -> tensor<2x3xf32> {
          %0 = stablehlo.convert %x : (tensor<2x3xbf16>) -> tensor<2x3xf32>
          return %0 : tensor<2x3xf32>
        }""")
    save("x.npz", np.asfortranarray(X.astype(ml_dtypes.bfloat16)))
    tool("krun", "op.mlir", "x.npz", "-o", "out.npy", "--device", "cpu")
    np.testing.assert_array_equal(np.load("out.npy"), X, strict=True)


def test_takes_paths_with_spaces_and_accents():
    folder = Path("mes données")
    folder.mkdir()
    shutil.copy(identity("f32", X.shape), folder / "même op.mlir")
    np.savez(folder / "entrée 1.npz", é=X)
    tool("krun", folder / "même op.mlir", folder / "entrée 1.npz", "-o", folder / "résultat 1.npy", "--device", "cpu")
    np.testing.assert_array_equal(np.load(folder / "résultat 1.npy"), X)


def test_reads_a_module_or_an_artifact_from_standard_input():
    np.save("x.npy", X)
    command = ["krun", "-", "x.npy", "x.npy", "-o", "out.npy", "--device", "cpu"]
    artifact = built("tests/runtime/square_add.kx").read_bytes()
    for program, options in (PROGRAMS.read_bytes(), ["--entry", "square_add"]), (artifact, []):
        tool(*command, *options, stdin=program)
        np.testing.assert_array_equal(np.load("out.npy"), X * X + X)
        os.remove("out.npy")
    assert tool(*command, stdin=b"\n  nonsense", status=1).startswith("<stdin>:2:3: error:")
    assert tool(*command, stdin=artifact[:-1], status=1).startswith("<stdin>: error: the artifact is truncated")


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
        ("f8E8M0FNU", ml_dtypes.float8_e8m0fnu, (3,)),
        ("i4", ml_dtypes.int4, (3, 5)),
        ("ui4", ml_dtypes.uint4, ()),
        ("f4E2M1FN", ml_dtypes.float4_e2m1fn, (0, 2)),
    ],
)
def test_keeps_each_type(element, dtype, shape):
    x = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
    np.save("x.npy", x)
    tool("krun", identity(element, shape), "x.npy", "-o", "out.npy", "--device", "cpu")
    out = np.load("out.npy")
    expected = x.astype(x.dtype.newbyteorder("="))
    np.testing.assert_array_equal(out.view(dtype) if out.dtype.kind == "V" else out, expected, strict=True)


def test_packs_4_bit_elements_from_fortrans_order():
    x = np.arange(45).reshape(3, 5, 3).astype(ml_dtypes.int4)
    np.save("x.npy", np.asfortranarray(x))
    tool("krun", identity("i4", x.shape), "x.npy", "-o", "out.npy", "--device", "cpu")
    assert np.load("out.npy").tobytes() == x.tobytes()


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


def npy_header(descr="<f4", shape="(2, 3)"):
    text = f"{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}}}\n".encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text


def zipped(start, zeros_mb=0, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method, compresslevel=1) as archive, archive.open("x.npy", "w") as member:
        member.write(start)
        for _ in range(zeros_mb):
            member.write(bytes(1 << 20))
    return file.getvalue()


def listed_many_times(archive):
    entry = archive[archive.rindex(b"PK\1\2") : -22]
    counts = struct.pack("<HHI", 1000, 1000, 1000 * len(entry))
    return archive[:-22] + entry * 999 + archive[-22:-14] + counts + archive[-6:]


def claiming_gigabytes(archive):
    size = archive.rindex(b"PK\1\2") + 24
    return archive[:size] + struct.pack("<I", 4_000_000_000) + archive[size + 4 :]


BROKEN_ARRAYS = {
    "it is empty": lambda: b"",
    "0 bytes of data instead of 4000000000000": lambda: npy_header(shape="(1000000, 1000000)"),
    "its shape is too large": lambda: npy_header(shape=f"({1 << 62}, 4)"),
    "its shape is malformed": lambda: npy_header(shape="(-1,)"),
    "too many dimensions": lambda: npy_header(shape=(1,) * 65) + bytes(4),
    "its header is too long": lambda: b"\x93NUMPY\2\0\xff\xff\xff\xff{}",
    "NumPy's type '|O' is not": lambda: npy_header("|O"),
    r"NumPy's type '\x1b[2J' is not": lambda: npy_header("\x1b[2J"),
    "instead of 24 (in its member 'x.npy')": lambda: zipped(npy_header(), zeros_mb=128),
    "not a .npy or .npz file (in its member": lambda: zipped(b"text", zeros_mb=128),
    "a method that NumPy does not use": lambda: zipped(npy_header() + bytes(24), method=zipfile.ZIP_BZIP2),
    "damaged (in its member": lambda: claiming_gigabytes(zipped(npy_header() + bytes(24))),
    "the .npz file is truncated": lambda: listed_many_times(zipped(npy_header(shape=(1 << 18,)), zeros_mb=1)),
}


@pytest.mark.parametrize("message", BROKEN_ARRAYS)
def test_a_broken_array_is_explained_in_little_memory(message):
    Path("broken").write_bytes(BROKEN_ARRAYS[message]())
    limited = ["sh", "-c", f'ulimit -d {"unlimited" if SANITIZED else 64 << 10} && exec "$@"', "sh"]
    error = tool(*limited, "krun", built("tests/runtime/negate.kx"), "broken", "-o", "out.npz", status=1)
    assert error.startswith("broken: error: ")
    assert message in error
    assert os.listdir() == ["broken"]


@pytest.mark.parametrize("output", ["out.npy", "out.npz"])
def test_a_write_that_fails_half_way_leaves_the_old_output(output):
    np.save("x.npy", np.zeros((100, 100), np.float32))
    Path(output).write_text("precious")
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 8 && exec "$@"', "sh"]
    command = ["krun", built("tests/runtime/square_add.kx"), "x.npy", "x.npy", "-o", output, "--device", "cpu"]
    assert f"cannot write {output}: File too large" in tool(*limited, *command, status=1)
    assert Path(output).read_text() == "precious"
    assert sorted(os.listdir()) == [output, "x.npy"]


def test_an_output_is_made_where_its_links_lead():
    np.save("x.npy", X)
    Path("runs").mkdir()
    Path("out.npy").symlink_to(Path("runs/latest.npy").absolute())
    Path("runs/latest.npy").symlink_to("new.npy")
    square_add("x.npy", "x.npy", "-o", "out.npy", "--device", "cpu")
    np.testing.assert_array_equal(np.load("runs/new.npy"), X * X + X)
    assert Path("out.npy").is_symlink() and Path("runs/latest.npy").is_symlink()


def test_replacing_an_output_keeps_its_link_and_its_permissions():
    np.save("x.npy", X)
    Path("shared.npy").touch()
    Path("shared.npy").chmod(0o666)
    Path("out.npy").symlink_to("shared.npy")
    square_add("x.npy", "x.npy", "-o", "out.npy", "--device", "cpu")
    np.testing.assert_array_equal(np.load("shared.npy"), X * X + X)
    assert Path("shared.npy").stat().st_mode & 0o777 == 0o666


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
        ["kinspect", "op.kx", "--size", "b"],
        ["kinspect", "op.kx", "--size", "b=-1"],
        ["kinspect", "op.kx", "--size", "b=1,b=2"],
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


def assert_compiled_by(path, version):
    assert json.loads(tool("kinspect", path, "--json"))["compiler_version"] == version
    assert f"  compiled by kcall {version}\n" in tool("kinspect", path)


@pytest.mark.parametrize("extension", ["kx", "cubin", "ptx", "spv"])
def test_a_file_records_the_release_that_compiled_it(extension):
    version = tool("kcompile", "--version").split()[1]
    assert version != "0.1.0"
    tool("kcompile", EXAMPLES / "rmsnorm.mlir", "-o", f"op.{extension}")
    assert_compiled_by(f"op.{extension}", version)


@pytest.mark.parametrize("name", ["sine.kx", "sm_90.cubin", "sm_80.ptx", "spirv.spv"])
def test_kinspect_shows_that_a_file_is_from_the_first_release(name):
    assert_compiled_by(ROOT / "tests/promises/format_1" / name, "0.1.0")


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("subtract_sums", "is not fused with"),
        ("double_until", "stop unless"),
        ("reverse_often", "repeat 21 times"),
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


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
@pytest.mark.parametrize("length", ["4000000", "?"])
def test_kinspect_warns_of_a_serial_launch(target, length):
    def warnings(op, length):
        line = f"tensor<{length}xf32>"
        Path("op.mlir").write_text(f"""func.func @main(%x: {line}, %init: tensor<f32>) -> tensor<f32> {{
          %y = stablehlo.reduce(%x init: %init) applies stablehlo.{op} across dimensions = [0]
            : ({line}, tensor<f32>) -> tensor<f32>
          return %y : tensor<f32>
        }}""")
        tool("kcompile", "op.mlir", "-o", "op.kx", "--target", target)
        return tool("kinspect", "op.kx").count("warning: serial: about ")

    assert warnings("subtract", length) == 1
    assert warnings("add", length) == warnings("subtract", 100) == 0
