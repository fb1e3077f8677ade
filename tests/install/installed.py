"""Acts as a user of an installed kcall, with nothing of the checkout in the environment."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
VERSION = re.search(r"project\(kcall VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
ODD = "an été folder"
SYSTEM_PATH = "/usr/bin:/bin"
# Versions of symbols that manylinux_2_34 does not allow.
TOO_NEW = re.compile(r"GLIBC_2\.(?:3[5-9]|[4-9]\d)|GLIBCXX_3\.4\.[3-9]\d|CXXABI_1\.3\.(?:1[4-9]|[2-9]\d)")
SYSTEM_LIBRARIES = re.compile(r"(lib(c|m|z|gcc_s|stdc\+\+)|ld-linux[-\w]*)\.so\.\d+")

# What the default preset builds with, so that ccache has the objects.
AS_THE_PRESET = {
    "CC": "clang-22",
    "CXX": "clang++-22",
    "LDFLAGS": "-fuse-ld=lld",
    "CMAKE_CXX_COMPILER_LAUNCHER": ROOT / "cmake/ccache",
    "CMAKE_GENERATOR": "Ninja",
}

_OURS = re.compile(r"CUDA_\w+|KCALL_\w+|LD_LIBRARY_PATH|PYTHONPATH|VIRTUAL_ENV|CONDA_PREFIX|OCL_ICD_VENDORS")


def run(*command, cwd=None, fails=False, **variables):
    """Returns what the command printed, which must succeed unless it `fails`."""
    env = {name: value for name, value in os.environ.items() if not _OURS.fullmatch(name)}
    env |= {"PATH": SYSTEM_PATH, "KCALL_CACHE": "off"} | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert (done.returncode != 0) == fails, done.stdout
    return done.stdout


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def unwrapped(message):
    """CMake breaks the lines of its messages."""
    return " ".join(message.split())


def manual_section(heading, folder):
    """Writes the files that a section of docs/install.md shows, and returns its commands."""
    text = (ROOT / "docs/install.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
    write(folder, {code.split()[1]: code for language, code in blocks if language in ("c", "cmake")})
    shutil.copy(ROOT / "docs/examples/rmsnorm.mlir", folder)
    return "".join(code for language, code in blocks if language == "sh")


def elf_files(folder):
    def is_elf(path):
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF"

    return [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink() and is_elf(path)]


def dynamic_entries(path, tag):
    return re.findall(rf"\({tag}\).*\[(.*)\]", run("readelf", "--dynamic", path))


def check_stands_alone(prefix, names):
    """The programs and libraries are `names`, and load nothing but each other and the system's libraries."""
    files = elf_files(prefix)
    assert {path.name.split(".")[0] for path in files} == set(names)
    for path in files:
        assert not TOO_NEW.findall(run("readelf", "--version-info", path)), path
        folders = [folder for entry in dynamic_entries(path, "R(?:UN)?PATH") for folder in entry.split(":")]
        assert all(folder.startswith("$ORIGIN") for folder in folders), (path, folders)
        folders = [Path(folder.replace("$ORIGIN", str(path.parent))) for folder in folders]
        for library in dynamic_entries(path, "NEEDED"):
            if not SYSTEM_LIBRARIES.fullmatch(library):
                assert library in ("libkcall.so.0", "libkcall_compiler.so.0"), (path, library)
                assert any((folder / library).exists() for folder in folders), (path, library)


def check_tools(tools, folder):
    """Compiles, inspects and runs a module with the programs in `tools`."""
    shutil.copy(ROOT / "docs/examples/rmsnorm.mlir", folder)
    np.save(folder / "x.npy", np.full((3, 768), -3, np.float32))
    np.save(folder / "gamma.npy", np.full(768, 2, np.float32))
    run(tools / "kcompile", "rmsnorm.mlir", "-o", "rmsnorm.kx", "--target", "cpu", cwd=folder)
    assert "f32[768]" in run(tools / "kinspect", "rmsnorm.kx", cwd=folder)
    for kind in ("kx", "mlir"):
        run(tools / "krun", f"rmsnorm.{kind}", "x.npy", "gamma.npy", "-o", f"{kind}.npz", cwd=folder)
        np.testing.assert_allclose(np.load(folder / f"{kind}.npz")["out0"], np.full((3, 768), -2), rtol=1e-6)


def check_cmake_example(prefix, folder, **variables):
    commands = manual_section("Using it from CMake", folder)
    assert run("bash", "-ec", commands, cwd=folder, PREFIX=prefix, **variables).endswith("\n-2.000\n")


def check_pkg_config_example(prefix, folder):
    commands = manual_section("Using it with pkg-config", folder)
    assert run("bash", "-ec", commands, cwd=folder, PREFIX=prefix) == f"{VERSION}\n"


def check_compiler_and_stock_kernels(prefix, folder):
    """A C++ project links kcall::compiler, and finds a stock kernel."""
    project = """
        cmake_minimum_required(VERSION 3.20)
        project(app LANGUAGES CXX)
        find_package(kcall REQUIRED COMPONENTS compiler)
        add_executable(app main.cc)
        target_compile_features(app PRIVATE cxx_std_17)
        target_compile_definitions(app PRIVATE KERNELS="${kcall_KERNELS_DIR}")
        target_link_libraries(app PRIVATE kcall::kcall kcall::compiler)
    """
    source = r"""
        #include <cstdio>
        #include <kcall/compiler.h>
        #include <kcall/custom_call.hpp>
        #include <kcall/kcall.hpp>

        void Print(const kcall::Program& op) {
          float x[] = {3, 3}, y[2];
          op.RunInto({kcall::View(x, {1, 2})}, {kcall::View(y, {1, 2})});
          std::printf("%g\n", y[0]);
        }

        int main() {
          const char text[] = R"(func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
            %y = stablehlo.negate %x : tensor<1x2xf32>
            return %y : tensor<1x2xf32> })";
          const kcall_output* file = kcall_compile(text, sizeof text - 1, nullptr);
          Print(kcall::Program::Load(file->data, file->size));
          Print(kcall::Program::Load(KERNELS "/softmax_f32.kx"));
        }
    """
    write(folder, {"CMakeLists.txt": project, "main.cc": source})
    run("cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=folder)
    run("cmake", "--build", "build", cwd=folder)
    assert run(folder / "build/app") == "-3\n0.5\n"
