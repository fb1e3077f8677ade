import os
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from kcompile_command import kcompile

import kcall

MODULE = """
func.func @main(%x: tensor<300xf32>) -> tensor<300xf32> {
  %0 = stablehlo.multiply %x, %x : tensor<300xf32>
  %1 = stablehlo.add %0, %x : tensor<300xf32>
  return %1 : tensor<300xf32>
}
func.func @arc(%x: tensor<300xf64>) -> tensor<300xf64> {
  %0 = stablehlo.atan2 %x, %x : tensor<300xf64>
  return %0 : tensor<300xf64>
}
func.func @nothing() { return }
"""
X = np.arange(300, dtype=np.float32)


@pytest.fixture(autouse=True)
def beside_a_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("op.mlir").write_text(MODULE)


def assert_computes(path, device):
    np.testing.assert_array_equal(kcall.load(path)(kcall.asarray(X, device=device)).numpy(), X * X + X)


@pytest.mark.parametrize(
    ("name", "start", "device"),
    [
        ("op.kx", b"\x89KCALL", "cpu"),
        ("op.kx", b"\x89KCALL", "cuda"),
        ("op.cubin", b"\x7fELF", "cuda"),
        ("op.ptx", b"//", "cuda"),
        ("op.spv", b"\x03\x02\x23\x07", "opencl"),
    ],
    indirect=["device"],
)
def test_the_extension_picks_the_file_and_its_targets(name, start, device):
    kcompile(f"op.mlir -o {name}")
    kcompile(f"- -o again.{name}", input=MODULE)
    assert Path(name).read_bytes().startswith(start)
    assert Path(name).read_bytes() == Path(f"again.{name}").read_bytes()
    assert_computes(name, device)


@pytest.mark.parametrize("name", ["op.kx", "op.cubin", "op.ptx", "op.spv"])
def test_a_program_with_no_kernel_has_a_file_too(name):
    kcompile(f"op.mlir --entry nothing -o {name}")
    assert kcall.load(name).describe()["signature"]["name"] == "nothing"


def test_files_convert_to_one_another(cuda):
    kcompile("op.mlir -o 0.ptx")
    names = ["0.ptx", "1.ptx", "2.cubin", "3.kx", "4.ptx"]
    for old, new in pairwise(names):
        kcall.load(old).save(new)
        assert_computes(new, cuda)


def test_llvm_ir_and_dumps():
    kcompile("op.mlir -o op.ll --target aarch64 --dump stages/all")
    assert 'target triple = "aarch64' in Path("op.ll").read_text()
    assert Path("stages/all/aarch64.ll").read_text() == Path("op.ll").read_text()
    assert " = mul %" in Path("stages/all/aarch64.kernels.txt").read_text()


def test_only_fast_math_contracts():
    kcompile("op.mlir -o exact.ptx")
    kcompile("op.mlir -o fast.ptx --fast-math")
    assert "fma" not in Path("exact.ptx").read_text()
    assert "fma.rn.f32" in Path("fast.ptx").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "expected one input"),
        ("op.mlir", "-o OUTPUT is missing"),
        ("op.mlir -o", "needs a value"),
        ("op.mlir -o op.kx --quick", "unknown option --quick"),
        ("op.mlir -o op.kx -target sm_90", "unknown option -target"),
        ("op.mlir -o op.exe", "must end in .kx"),
        ("op.mlir -o op.kx --target sm_9", "unknown target 'sm_9'"),
        ("op.mlir -o op.cubin --target cpu", "cannot hold code for"),
        ("op.mlir -o op.spv --target sm_90", "cannot hold code for sm_90"),
        ("op.mlir -o op.ptx --target sm_80 --target sm_90", "can hold one target"),
    ],
)
def test_bad_usage(arguments, message):
    assert message in kcompile(arguments, status=2)
    assert os.listdir() == ["op.mlir"]


def test_help():
    assert "--target NAME" in kcompile("--help")


def test_an_error_leaves_the_output_untouched():
    Path("bad.mlir").write_text(MODULE.replace("stablehlo.add", "stablehlo.ad"))
    Path("op.kx").write_text("old")
    assert kcompile("bad.mlir -o op.kx", status=1).startswith("bad.mlir:4:8: error: ")
    assert "cannot read no.mlir: No such file" in kcompile("no.mlir -o op.kx", status=1)
    assert "cannot write op.mlir/" in kcompile("op.mlir -o op.kx --dump op.mlir", status=1)
    assert "cannot write no/op.kx" in kcompile("op.mlir -o no/op.kx", status=1)
    assert Path("op.kx").read_text() == "old"
    assert sorted(os.listdir()) == ["bad.mlir", "op.kx", "op.mlir"]


def test_works_in_4_gb_of_address_space():
    targets = "--target cpu --target sm_80 --target sm_120 --target spirv --target aarch64"
    kcompile(f"op.mlir -o op.kx {targets}", under=["prlimit", f"--as={4 << 30}"])
    assert_computes("op.kx", "cpu")


@pytest.mark.parametrize(
    ("variable", "value", "root"),
    [
        ("CUDA_HOME", "my cuda", "my cuda"),
        ("PATH", "cuda/bin", "cuda"),
        ("CONDA_PREFIX", "conda", "conda"),
        ("VIRTUAL_ENV", "venv", "venv/lib/python3.12/site-packages/nvidia/cu13"),
    ],
)
def test_finds_the_toolkit_and_reports_its_failure(tmp_path, variable, value, root):
    for name in ["bin/ptxas", "nvvm/libdevice/libdevice.10.bc"]:
        Path(root, name).parent.mkdir(parents=True)
        Path(root, name).write_text("#!/bin/sh\necho out of order >&2\nexit 1\n")
        Path(root, name).chmod(0o755)
    env = dict.fromkeys(["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "PATH"], "") | {variable: str(tmp_path / value)}
    error = kcompile("op.mlir -o op.cubin --target sm_90", status=1, env=env)
    assert f"{root}/bin/ptxas failed for sm_90:\nout of order" in error
    assert f"{root}/nvvm/libdevice" in kcompile("op.mlir --entry arc -o op.ptx", status=1, env=env)
    assert not list(Path().glob("op.[cp]*"))


def cached(arguments):
    kcompile(f"{arguments} --target cpu", env={"KCALL_CACHE": "cache"})
    return list(Path("cache").glob("*/*"))


def test_the_cache_is_keyed_by_all_that_matters():
    (entry,) = cached("op.mlir -o op.kx")
    inode = entry.stat().st_ino
    assert cached("op.mlir -o same.kx") == [entry]
    assert entry.stat().st_ino == inode
    assert_computes("same.kx", "cpu")
    assert len(cached("op.mlir -o op.kx --fast-math")) == 2
    assert len(cached("op.mlir -o op.kx --entry arc")) == 3
    assert len(cached("op.mlir -o op.kx --target spirv")) == 4
    Path("op.mlir").write_text(MODULE.replace("add", "subtract"))
    assert len(cached("op.mlir -o op.kx")) == 5


def test_processes_share_the_cache():
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(cached, [f"op.mlir -o {i}.kx" for i in range(6)]))
    assert len(cached("op.mlir -o op.kx")) == 1
    assert len({path.read_bytes() for path in Path().glob("*.kx")}) == 1


def test_where_the_cache_is(tmp_path):
    home = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": ""}
    kcompile("op.mlir -o op.kx --target cpu", env=home | {"KCALL_CACHE": "off"})
    kcompile("op.mlir -o op.kx --target cpu", env=home | {"KCALL_CACHE": "op.mlir/not/a/folder"})
    assert sorted(os.listdir()) == ["op.kx", "op.mlir"]
    kcompile("op.mlir -o op.kx --target cpu", env=home | {"KCALL_CACHE": ""})
    assert len(list(Path("home/.cache/kcall").glob("*/*"))) == 1
