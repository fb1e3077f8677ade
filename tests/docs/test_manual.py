"""Runs the manual's examples, which check their own results, and follows its links.

A page's blocks run in order, in a copy of docs/examples:

- `python` and `sh` blocks are run. `bash` marks commands that build, test or benchmark kcall itself, which are not.
- A block that starts with a file's name in a comment is written to that file.
- Any other block of C++ or MLIR is an excerpt of an example that the build compiles.
"""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kcall

ROOT = Path(__file__).parents[2]
BUILD = Path(kcall.__file__).parents[2]
EXAMPLES = ROOT / "docs/examples"
PAGES = sorted(str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
# The fixtures that a page's examples need.
NEEDS = {"docs/opencl.md": "opencl", "docs/pytorch.md": "torch"}


def blocks(page):
    return FENCED.findall((ROOT / page).read_text())


def code_lines(text):
    return [code for line in text.splitlines() if (code := line.split("//")[0].strip())]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True, capture_output=True)
    return prefix


@pytest.fixture
def folder(installed, tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    (tmp_path / "build").symlink_to(BUILD)
    np.save(tmp_path / "x.npy", np.ones((4, 768), np.float32))
    np.save(tmp_path / "gamma.npy", np.ones(768, np.float32))
    monkeypatch.setenv("PKG_CONFIG_PATH", str(next(installed.rglob("kcall.pc")).parent), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    return tmp_path


# tests/install runs that page's examples, which are whole projects.
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page) and page != "docs/install.md"])
def test_examples(page, folder, request):
    if page in NEEDS:
        request.getfixturevalue(NEEDS[page])
    compiled = {line for path in EXAMPLES.glob("*.*") for line in code_lines(path.read_text())}
    names = {}
    for number, (language, text) in enumerate(blocks(page)):
        if language == "python":
            (script := folder / f"block{number}.py").write_text(text)
            exec(compile(text, script, "exec"), names)
        elif language == "sh":
            subprocess.run(["bash", "-euo", "pipefail", "-c", text], check=True)
        elif name := re.match(r"// (\w+\.\w+)\n", text):
            (folder / name[1]).write_text(text)
        elif language in ("c", "cpp", "mlir"):
            assert [line for line in code_lines(text) if line not in compiled] == []
        else:
            assert language in ("", "bash", "json")


def anchors(path):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", path.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    path = ROOT / page
    prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", path.read_text()))
    for file, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", prose):
        target = path.parent / file if file else path
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in PAGES if page != "README.md" and f"]({page})" not in readme] == []


def test_the_demo(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["layernorm.py", str(tmp_path)])
    runpy.run_path(str(EXAMPLES / "layernorm.py"))
    assert capsys.readouterr().out.count("matches JAX") == 3
    assert (tmp_path / "layernorm.cubin").read_bytes().startswith(b"\x7fELF")
