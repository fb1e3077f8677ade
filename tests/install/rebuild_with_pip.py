"""Installs the last commit with pip. tools/dev/test_install runs this."""

import os
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import installed
import pytest
from installed import AS_THE_PRESET, ODD, ROOT, SYSTEM_PATH, VERSION, run

BUILDING = AS_THE_PRESET | {
    "SKBUILD_BUILD_DIR": "build-wheel",
    "CMAKE_ARGS": "-DKCALL_TEST_STOCK_TARGETS=x86-64-v2|aarch64|sm_80",
}


class Environment:
    """A new virtual environment."""

    def __init__(self, folder):
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        self.bin = folder / "bin"
        self.path = f"{self.bin}:{SYSTEM_PATH}"
        (self.packages,) = folder.glob("lib/python*/site-packages")

    def install(self, *arguments, **variables):
        run(sys.executable, "-m", "pip", "--python", self.bin / "python", "install", *arguments, **variables)

    def run(self, *command, **options):
        return run(*command, **{"cwd": self.bin, "PATH": self.path} | options)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    yield (folder := tmp_path_factory.mktemp("pip"))
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def from_git(scratch):
    """pip makes a clone of its own, with no .deps."""
    commit = run("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    environment = Environment(scratch / "git")
    url = ROOT.as_uri().replace("file://", "git+file://localhost")
    environment.install("--no-compile", f"--cache-dir={scratch}/cache", f"kcall[jax] @ {url}@{commit}", **BUILDING)
    return environment


@pytest.fixture(scope="module")
def wheel(scratch, from_git):
    """The one that pip built on the way."""
    (path,) = (scratch / "cache").rglob("kcall-*.whl")
    return path


@pytest.fixture(scope="module")
def from_wheel(scratch, wheel):
    environment = Environment(scratch / ODD)
    environment.install("--no-compile", f"{wheel}[cuda]")
    return environment


@pytest.fixture(scope="module")
def prefix(from_wheel):
    commands = installed.manual_section("With pip", from_wheel.bin)
    return Path(from_wheel.run("bash", "-ec", commands + 'printf %s "$PREFIX"'))


def test_jax(from_git):
    script = """if True:
        import jax, jax.numpy as jnp, kcall.jax
        square = kcall.jax.op(lambda x: (x * x).sum())
        print(jax.jit(jax.grad(square))(jnp.arange(3.0)))
    """
    assert from_git.run("python", "-c", script) == "[0. 2. 4.]\n"


def test_the_package_without_jax(from_wheel):
    script = """if True:
        import importlib.metadata, importlib.util, kcall, numpy as np
        print(importlib.util.find_spec("jax"), importlib.metadata.version("kcall"), kcall.__version__)
        print(kcall.load_kernel("softmax", "f32")(np.ones((1, 2), np.float32)).numpy())
    """
    assert from_wheel.run("python", "-c", script) == f"None {VERSION} {VERSION}\n[[0.5 0.5]]\n"


def test_the_type_stubs(from_wheel, project):
    script = "import kcall\nreveal_type(kcall.load('op.kx').to_bytes())\nreveal_type(kcall.asarray(1).data_ptr)"
    python = from_wheel.bin / "python"
    said = run(sys.executable, "-m", "mypy", "--python-executable", python, "-c", script, cwd=project)
    assert [line.split('"')[1].split(".")[-1] for line in said.splitlines()[:2]] == ["bytes", "int"]


def test_the_wheel_stands_alone(wheel, prefix):
    names = ["_compiler", "_native", "kcompile", "kinspect", "krun", "libkcall", "libkcall_compiler"]
    installed.check_stands_alone(prefix, names)
    for path in installed.elf_files(prefix):
        assert ".symtab" not in run("readelf", "--sections", path)
    files = zipfile.ZipFile(wheel).infolist()
    large = [Path(file.filename) for file in files if file.file_size > 5e6]
    assert [path.name for path in large if path.suffix != ".kx"] == ["libkcall_compiler.so.0"]
    licences = {Path(file.filename).stem for file in files if "/licenses/" in file.filename and file.file_size > 500}
    assert licences == {"LICENSE", "abseil", "dlpack", "llvm", "nanobind", "robin_map", "zstd"}


def test_torch_compile_can_find_the_back_end(from_wheel):
    script = "import importlib.metadata as m; print(m.entry_points(group='torch_dynamo_backends')['kcall'].value)"
    assert run(from_wheel.bin / "python", "-c", script).strip() == "kcall.torch._backend:backend"


def test_the_tools(from_wheel, project):
    installed.check_tools(from_wheel.bin, project)
    assert "missing.mlir" in from_wheel.run("kcompile", "missing.mlir", "-o", "op.kx", fails=True)


def test_the_stock_kernels_have_gpu_code(from_wheel, prefix):
    assert "sm_80" in from_wheel.run("kinspect", prefix / "share/kcall/kernels/gelu_bf16.kx")


@pytest.mark.parametrize("part", ["bin/ptxas", "nvvm/libdevice/libdevice.10.bc"])
def test_the_cuda_extra(from_wheel, project, part):
    """The machine may have a toolkit too, so the extra's part is damaged to show that it is the one used."""
    module = """func.func @main(%x: tensor<8xf64>) -> tensor<8xf64> {
      %y = stablehlo.tan %x : tensor<8xf64>
      return %y : tensor<8xf64> }"""
    installed.write(project, {"op.mlir": module})
    script = "import kcall, pathlib; kcall.compile(pathlib.Path('op.mlir'), targets=['sm_90'])"
    commands = [(from_wheel.bin / "kcompile", "op.mlir", "-o", "op.cubin"), (from_wheel.bin / "python", "-c", script)]
    for command in commands:
        run(*command, cwd=project)

    path = from_wheel.packages / "nvidia/cu13" / part
    kept = path.rename(path.with_name("kept"))
    try:
        path.write_text("damaged")
        path.chmod(0o755)
        for command in commands:
            assert f"site-packages/nvidia/cu13/{part}" in run(*command, cwd=project, fails=True)
    finally:
        kept.rename(path)


def test_the_manuals_cmake_project(prefix, project):
    installed.check_cmake_example(prefix, project)


def test_the_manuals_pkg_config_project(prefix, project):
    installed.check_pkg_config_example(prefix, project)


def test_the_compiler_and_the_stock_kernels(prefix, project):
    installed.check_compiler_and_stock_kernels(prefix, project)


def test_the_pjrt_plugin(from_git, clone):
    # With the build's own cuda.h, ccache has the runtime.
    header = f"-DKCALL_CUDA_INCLUDE_DIR={os.environ['CUDA_HOME']}/include"
    building = BUILDING | {"SKBUILD_BUILD_DIR": clone / "build-pjrt", "CMAKE_ARGS": header}
    from_git.install(clone / "ffi/pjrt", **building)
    installed.check_stands_alone(from_git.packages / "kcall_pjrt", ["libkcall_pjrt"])
    script = "import jax.numpy as jnp; y = jnp.arange(3.0) * 2; print(y, y.device.platform)"
    assert from_git.run("python", "-c", script, JAX_PLATFORMS="kcall") == "[0. 2. 4.] kcall\n"


def test_the_sdist_is_a_clone(clone, project):
    """So it builds as `from_git` does."""
    script = f"import scikit_build_core.build as backend; backend.build_sdist({str(project)!r})"
    run(sys.executable, "-c", script, cwd=clone)
    with tarfile.open(project / f"kcall-{VERSION}.tar.gz") as sdist:
        modes = {file.name.partition("/")[2]: file.mode for file in sdist}
    assert set(modes) == {"PKG-INFO", *run("git", "ls-files", cwd=clone).splitlines()}
    assert modes["third_party/fetch"] & 0o100
