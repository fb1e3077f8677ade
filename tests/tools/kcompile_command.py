"""Runs kcompile for the tests."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest


def kcompile(arguments, status=0, env=None, under=(), **options):
    """`arguments` is a list, or a string of words. Gives stderr if `status` is a failure, and otherwise stdout."""
    words = arguments.split() if isinstance(arguments, str) else arguments
    done = subprocess.run(
        [*under, shutil.which("kcompile"), *words],
        capture_output=True,
        errors="surrogateescape",
        env=os.environ | (env or {}),
        timeout=600,
        **options,
    )
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def fault_injector(source="fault_injector", **variables):
    """Words to put before a command, so that it meets the faults that the C or C++ file `source` describes."""
    if "ASAN_OPTIONS" in os.environ:
        pytest.skip("ASan replaces the same functions")
    library = Path(shutil.which("kcompile")).parents[1] / f"test_bin/lib{source}.so"
    assert library.exists()
    return ["env", f"LD_PRELOAD={library}", *(f"{name}={value}" for name, value in variables.items())]
