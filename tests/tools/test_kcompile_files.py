"""The files that people give to the compiler, on purpose or not, and what is left when writing fails."""

import gzip
import io
import json
import re
import shutil
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest
from kcompile_command import kcompile

import kcall

FUNCTION = """func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %0 = stablehlo.multiply %x, %x : tensor<3xf32>
  return %0 : tensor<3xf32>
}
"""
X = np.array([1, -2, 3], np.float32)


@pytest.fixture(autouse=True)
def beside_a_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("op.mlir").write_text(FUNCTION)
    np.save("x.npy", X)


def assert_squares(program):
    np.testing.assert_array_equal(program(X).numpy(), X * X)


def krun(path, *options):
    command = ["krun", "-o", "y.npy", "--device", "cpu", *options, "--", path, "x.npy"]
    return subprocess.run(command, capture_output=True, errors="surrogateescape")


def assert_every_way_in_works(path, entry=None):
    options = ["--entry", entry] if entry else []
    kcompile([*options, "--target", "cpu", "-o", f"{path}.kx", "--", path])
    assert_squares(kcall.load(f"{path}.kx"))
    with open(path, "rb") as file:
        kcompile([*options, "--target", "cpu", "-o", "piped.kx", "-"], stdin=file)
    assert Path("piped.kx").read_bytes() == Path(f"{path}.kx").read_bytes()
    assert_squares(kcall.compile(Path(path), targets=["cpu"], entry=entry))
    assert krun(path, *options).stderr == ""
    np.testing.assert_array_equal(np.load("y.npy"), X * X)


ORDINARY = {
    "no_module": FUNCTION,
    "module": f"module @m {{\n{FUNCTION}}}",
    "byte_order_mark": "\ufeff" + FUNCTION,
    "crlf": FUNCTION.replace("\n", "\r\n"),
    "notepad": "\ufeff// Carré\r\n" + FUNCTION.replace("\n", "\r\n"),
    "cr": "// Squares.\r" + FUNCTION.replace("\n", "\r"),
    "comments": '// import "x ((\n' + FUNCTION.replace("\n", ' // 1) }> "\n') + "// No line end.",
    "comment_in_an_attribute": FUNCTION.replace("%x :", "%x {a = #stablehlo.dot< // 1) of 2\n b = [0]>} :"),
    "tabs": FUNCTION.replace(" ", "\t"),
    "one_line": FUNCTION.replace("\n", " "),
    "not_main": FUNCTION.replace("@main", "@square"),
    "private": FUNCTION.replace("@main", "private @square"),
    "accented_function": FUNCTION.replace("@main", '@"carr\\C3\\A9"'),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_text(name):
    Path("op.mlir").write_bytes(ORDINARY[name].encode())
    assert_every_way_in_works("op.mlir")
    assert_squares(kcall.compile(ORDINARY[name], targets=["cpu"]))


def test_bytecode():
    Path("op.mlirbc").write_bytes(jax.export.export(jax.jit(lambda x: x * x))(X).mlir_module_serialized)
    assert_every_way_in_works("op.mlirbc")


@pytest.mark.parametrize("entry", ["square", "@square"])
def test_several_functions(entry):
    Path("op.mlir").write_text(FUNCTION.replace("main", "twice").replace("multiply", "add") + ORDINARY["not_main"])
    assert_every_way_in_works("op.mlir", entry)
    assert "name one of these as the entry: square, twice" in kcompile("op.mlir -o op.kx", status=1)


@pytest.mark.parametrize("path", ["mes données/carré 2.mlir", "-o.mlir", "$(touch x)\n'\".mlir", "caf\udce9.mlir"])
def test_any_path(path):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(FUNCTION)
    assert_every_way_in_works(path)
    Path(path).write_text(FUNCTION.replace("multiply", "multiplie"))
    assert f"{path}:2:8: error: unsupported op" in kcompile(["-o", "op.kx", "--", path], status=1)
    with pytest.raises(NotImplementedError, match=":2:8: error: unsupported op"):
        kcall.compile(Path(path))


def lowered():
    return jax.jit(lambda x: x * x).lower(X)


def compiled(extension):
    kcompile(f"op.mlir -o op.{extension}")
    return Path(f"op.{extension}").read_bytes()


def saved(save):
    save(file := io.BytesIO(), X)
    return file.getvalue()


# What to give, what it is, and what to do.
MISTAKES = {
    "hlo_proto": (lambda: lowered().compiler_ir("hlo").as_serialized_hlo_module_proto(), "neither", "as_text()"),
    "jaxpr": (lambda: str(jax.make_jaxpr(lambda x: x * x)(X)).encode(), "a jaxpr", "as_text()"),
    "export": (lambda: b"\x20\0\0\0" + b"ML\xefR", "inside another format", "mlir_module_serialized"),
    "llvm_ir": (lambda: compiled("ll"), "LLVM IR", "as_text()"),
    "llvm_function": (lambda: b"define void @f() {\n  ret void\n}\n", "LLVM IR", "as_text()"),
    "llvm_bitcode": (lambda: b"BC\xc0\xde\x35\x14\0\0", "LLVM IR, as bitcode", "as_text()"),
    "kx": (lambda: compiled("kx"), "a compiled kcall program", "krun"),
    "ptx": (lambda: compiled("ptx"), "PTX", "krun"),
    "cubin": (lambda: compiled("cubin"), "a cubin", "krun"),
    "spv": (lambda: compiled("spv"), "SPIR-V", "krun"),
    "empty": (lambda: b"", "empty", "as_text()"),
    "only_comments": (lambda: b"\xef\xbb\xbf// To do.\r\n", "empty", "as_text()"),
    "utf_16": (lambda: FUNCTION.encode("utf-16"), "UTF-16", "save it as UTF-8"),
    "utf_16_unmarked": (lambda: FUNCTION.encode("utf-16-be"), "neither UTF-8", "as_text()"),
    "python": (lambda: b"import jax\n", "Python", "run it"),
    "python_with_a_docstring": (lambda: Path(__file__).read_bytes(), "Python", "run it"),
    "npy": (lambda: saved(np.save), "a NumPy array", "as_text()"),
    "npz": (lambda: saved(np.savez), "a zip archive", "as_text()"),
    "gzip": (lambda: gzip.compress(FUNCTION.encode()), "gzip", "unpack it"),
    "file_name": (lambda: b"models/op.mlir", "a file's name", "pathlib.Path"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_another_kind_of_file_is_told_what_it_is(name):
    make, what, advice = MISTAKES[name]
    Path("mistake").write_bytes(make())
    message = kcompile("mistake -o new.kx", status=1)
    assert message.startswith("mistake:1:1: error: this is ")
    assert what in message
    assert advice in message
    assert not Path("new.kx").exists()
    with pytest.raises(ValueError, match="this is") as raised:
        kcall.compile(Path("mistake"))
    assert f"{raised.value}\n" == message
    if advice != "krun":
        assert krun("mistake").stderr == message


def test_another_dialect_is_named():
    Path("op.mlir").write_text(FUNCTION.replace("stablehlo", "tosa"))
    assert kcompile("op.mlir -o op.kx", status=1) == "op.mlir:2:8: error: unsupported op: tosa.multiply\n"


def test_a_folder_is_no_input():
    assert "cannot read .: Is a directory" in kcompile(". -o op.kx", status=1)


def contents(folder="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.mark.parametrize(
    ("output", "under", "cause"),
    [
        ("old.kx", ["prlimit", "--fsize=100"], "File too large"),
        ("new.kx", ["prlimit", "--fsize=100"], "File too large"),
        ("full.kx", [], "No space left on device"),
        ("folder.kx", [], "Is a directory"),
        ("loop.kx", [], "Too many levels of symbolic links"),
    ],
)
def test_a_failed_write_changes_nothing(output, under, cause):
    Path("old.kx").write_text("old")
    Path("full.kx").symlink_to("/dev/full")
    Path("loop.kx").symlink_to("loop.kx")
    Path("folder.kx").mkdir()
    before = contents()
    assert f"cannot write {output}: {cause}" in kcompile(f"op.mlir -o {output} --target cpu", status=1, under=under)
    assert contents() == before


def with_ptxas(script):
    """An environment in which ptxas is `script`, which may call the real one as $PTXAS."""
    Path("cuda/bin").mkdir(parents=True)
    Path("cuda/bin/ptxas").write_text(f"#!/bin/sh\nfor output; do :; done\n{script}\n")
    Path("cuda/bin/ptxas").chmod(0o755)
    Path("tmp").mkdir()
    return {"CUDA_HOME": "cuda", "PTXAS": shutil.which("ptxas"), "TMPDIR": "tmp", "KCALL_CACHE": "cache"}


@pytest.mark.parametrize("output", ["op.kx", "op.cubin"])
@pytest.mark.parametrize(
    "script",
    [
        'echo part > "$output"; exit 1',
        'echo part > "$output"; kill -KILL $$',
        "exit 0",
        '"$PTXAS" "$@"; truncate -s 500 "$output"',
    ],
    ids=["fails", "is_killed", "writes_nothing", "writes_a_part"],
)
def test_a_broken_ptxas_changes_nothing(output, script):
    env = with_ptxas(script)
    Path(output).write_text("old")
    before = contents()
    assert "ptxas" in kcompile(f"op.mlir -o {output} --target sm_90", status=1, env=env)
    assert contents() == before


# Each name, and how a signature spells it if that is different.
NAMES = {
    b"\"'\\ */ {0} %s": None,
    b"$(touch x); `touch x`": None,
    b"../../x": None,
    b"--output-file=x": None,
    "café".encode(): None,
    b"a\n}\n.entry x() {\r\x1b[2J": "a\\0A}\\0A.entry x() {\\0D\\1B[2J",
    b"a\0b": "a\\00b",
    b"\xff\xc3(": "\\FF\\C3(",
    b"a" * 600: "a" * 512 + "...",
}


def quoted(name):
    return '"' + "".join(f"\\{byte:02X}" for byte in name) + '"'


def named(name, target):
    """A module that has `name` wherever a name can go, but for its custom call's `target` and attribute."""
    name, target = quoted(name), quoted(target)
    return f"""!T = tensor<?xf32>
    func.func @{name}(%x: !T loc({name})) -> (!T {{jax.result_info = {name}}}) {{
      %n = stablehlo.get_dimension_size %x, dim = 0 : (!T) -> tensor<i32>
      %y = call @sized(%n, %x) : (tensor<i32>, !T) -> !T loc({name}:1:2)
      stablehlo.custom_call @{target}(%y) {{has_side_effect = true, backend_config = {{{target} = {name}}}}}
          : (!T) -> ()
      return %y : !T
    }}
    func.func private @sized(%n: tensor<i32> {{jax.global_constant = {name}}}, %x: !T) -> !T {{
      %y = stablehlo.multiply %x, %x : !T loc({name}({name}:3:4))
      return %y : !T
    }}"""


@pytest.mark.parametrize("name", NAMES, ids=range(len(NAMES)))
def test_names_stay_data(name):
    env = with_ptxas('echo "$@" >> commands; exec "$PTXAS" "$@"')
    spelt = NAMES[name] or name.decode()
    target = "f" if NAMES[name] else name.decode()
    Path("op.mlir").write_text(named(name, target.encode()))
    outputs = ["op.cubin", "op.ptx", "op.spv"]
    for output in outputs:
        kcompile(f"op.mlir -o {output}", env=env)
        description = json.loads(subprocess.check_output(["kinspect", "--json", output]).decode())
        signature = description["signature"]
        assert [part["name"] for part in [signature, *signature["operands"], *signature["results"]]] == [spelt] * 3
        assert signature["operands"][0]["type"] == "f32[arg0_dim0]"
        assert description["executables"][0]["steps"][-1]["target"] == target
    kcompile("op.mlir -o op.kx --target cpu --target spirv --dump stages", env=env)
    assert spelt in repr(kcall.compile(Path("op.mlir"), targets=["cpu"]))

    assert re.fullmatch(r"[- \w]+ /proc/self/fd/\d+ -o /proc/self/fd/\d+\n", Path("commands").read_text())
    assert all(
        re.fullmatch(r"[A-Za-z]\w*", entry) for entry in re.findall(r"\.entry (.*)\(", Path("op.ptx").read_text())
    )
    assert spelt not in Path("op.ptx").read_text()
    assert name not in Path("op.spv").read_bytes()
    ours = r"cache(/\w(/\w+\.kcall)?)?|stages(/(pass_\d\d_\w+|x86-64-v\d|aarch64|spirv)[.a-z]+)?|op\.\w+"
    others = {str(path) for path in contents() if not re.fullmatch(ours, str(path))}
    assert others == {"commands", "cuda", "cuda/bin", "cuda/bin/ptxas", "tmp", "x.npy"}


@pytest.mark.parametrize("name", [name for name in NAMES if NAMES[name]], ids=lambda name: NAMES[name][:8])
def test_errors_spell_names_on_one_line(name):
    Path("op.mlir").write_text(named(b"f", name))
    assert kcompile("op.mlir -o op.kx", status=1).endswith(f"bytes of printable UTF-8, not {NAMES[name]}\n")
    Path("op.mlir").write_text(named(name, b"f").replace("multiply", "multiplie"))
    assert kcompile("op.mlir -o op.kx", status=1).splitlines()[1:] == [f"{NAMES[name]}:3:4: note: from here"]
