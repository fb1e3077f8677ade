"""Offers JAX the platform `kcall`. Nothing is loaded until `JAX_PLATFORMS` names it."""

import atexit
import contextlib
import importlib
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax._src import config, xla_bridge
from jax._src.interpreters import mlir
from jaxlib import xla_client

_PLATFORM = "kcall"


def initialize() -> None:
    """JAX calls this in every process, and then tries each backend unless it was told which to use."""
    xla_bridge.register_backend_factory(_PLATFORM, _make_client, priority=-1, fail_quietly=True)


def _make_client() -> Any:
    if _PLATFORM not in (config.jax_platforms.value or "").split(","):
        raise RuntimeError("choose it with JAX_PLATFORMS=kcall, or with JAX_PLATFORMS=cpu,kcall for a second backend")
    if not xla_client.pjrt_plugin_loaded(_PLATFORM):
        _load()
    return xla_bridge.make_pjrt_c_api_client(_PLATFORM, {"device": os.environ.get("KCALL_DEVICE", "")})


def _load() -> None:
    # The plugin must share the package's libraries, wherever they are, since custom calls are registered there.
    importlib.import_module("kcall._compiler")
    xla_client.load_pjrt_plugin_dynamically(_PLATFORM, str(Path(__file__).with_name("libkcall_pjrt.so")))
    # JAX marks arguments as donated only for the platforms in this list.
    mlir._platforms_with_donation.append(_PLATFORM)
    atexit.register(_finish_work)
    os.register_at_fork(after_in_child=lambda: atexit.unregister(_finish_work))  # A child has no worker threads.


def _finish_work() -> None:
    """Queued work may call Python, so it must end before Python does. A device works in order."""
    if xla_bridge.backends_are_initialized():
        with contextlib.suppress(RuntimeError):
            jax.block_until_ready([jax.device_put(np.uint8(0), device) for device in jax.devices(_PLATFORM)])
