"""Runs kcompile for the tests."""

import os
import shutil
import subprocess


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
