"""Runs the manual's Python examples, which assert their own results."""

import re
import runpy
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[3] / "docs"


@pytest.mark.parametrize("page", ["../README.md", "python.md", "kernels.md", "jax.md", "pytorch.md"])
def test_page(page, tmp_path, monkeypatch, request):
    if page == "pytorch.md":
        request.getfixturevalue("torch")
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert examples
    (script := tmp_path / "examples.py").write_text("\n".join(examples))
    runpy.run_path(str(script))


def test_the_demo(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["layernorm.py", str(tmp_path)])
    runpy.run_path(str(DOCS / "examples/layernorm.py"))
    assert capsys.readouterr().out.count("matches JAX") == 3
    assert (tmp_path / "layernorm.cubin").read_bytes().startswith(b"\x7fELF")
