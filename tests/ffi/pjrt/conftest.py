import json
import os
import subprocess
import sys

import jax
import pytest


@pytest.fixture(scope="session")
def clients(kcall_pjrt):
    """Gives the plugin's client for a kind of device. JAX itself takes one a process; the tests compare both to XLA."""
    made = {}

    def client(kind):
        if kind not in made:
            jax.devices()
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("KCALL_DEVICE", kind)
                jax.config.update("jax_platforms", "kcall")
                try:
                    made[kind] = kcall_pjrt._make_client()
                finally:
                    jax.config.update("jax_platforms", "cpu")
        return made[kind]

    return client


@pytest.fixture
def kind(kcall_pjrt, device):
    return device.partition(":")[0]


@pytest.fixture
def plugged(clients, kind):
    """A kcall device, which is JAX's default for the test."""
    device = clients(kind).devices()[0]
    with jax.default_device(device):
        yield device


@pytest.fixture(scope="session")
def python(kcall_pjrt):
    """Runs Python with changes to the environment, and gives the JSON that it prints last."""

    def run(*arguments, **variables):
        environment = {name: value for name, value in (os.environ | variables).items() if value is not None}
        done = subprocess.run(
            [sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True, timeout=600
        )
        assert done.returncode == 0, done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run
