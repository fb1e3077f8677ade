"""Timing on a GPU, with the driver's events on each contender's own stream."""

import ctypes
import importlib.util
import math
from collections.abc import Callable, Sequence
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

import jax
import numpy as np

import kcall
from kbench import contenders
from kbench.case import Buffers, Case
from kbench.contenders import Contender, Peer
from kbench.xla_stream import find_xla_stream

_NOT_READY = 600
_L2_BYTES, _MULTIPROCESSORS, _MAJOR, _MINOR = 38, 16, 75, 76  # CUdevice_attribute

_CALLS_PER_TURN = 6  # With the one before them, fewer than JAX lets the host run ahead.
_HOLD_MICROSECONDS = (2_000, 8_000, 32_000, 128_000, 512_000)
_MOST_BUFFER_SETS = 1024
_MOST_DECODE_ROWS = 32


class Cuda:
    limit_description = "a device-to-device copy that moves as many bytes"
    limit_searches = 1

    def __init__(self, name: str, *, rehearse: bool) -> None:
        # kcall says best what is wrong with a device or a driver.
        self.name = kcall.asarray(np.zeros(1), device=name).device
        self._rehearse = rehearse
        self._driver = ctypes.CDLL("libcuda.so.1")
        newer = "cuEventElapsedTime_v2"  # Since CUDA 12.8.
        self._elapsed_time = newer if hasattr(self._driver, newer) else "cuEventElapsedTime"
        self._device = self._get(c_int, "cuDeviceGet", int(self.name.removeprefix("cuda:")))
        self._call("cuCtxSetCurrent", self._get(c_void_p, "cuDevicePrimaryCtxRetain", self._device))
        self._start, self._end = (self._get(c_void_p, "cuEventCreate", 0) for _ in range(2))
        self._l2_bytes = self._attribute(_L2_BYTES)
        self.target = f"sm_{self._attribute(_MAJOR)}{self._attribute(_MINOR)}"
        model = ctypes.create_string_buffer(256)
        self._call("cuDeviceGetName", model, len(model), self._device)
        self.hardware = (
            f"{model.value.decode()}, {self.target}, {self._attribute(_MULTIPROCESSORS)} SMs, "
            f"{self._l2_bytes >> 20} MiB of L2, driver API {self._get(c_int, 'cuDriverGetVersion').value}"
        )

    def buffer_sets(self, case: Case) -> int:
        if self._rehearse:
            return 2
        if case.size.rows <= _MOST_DECODE_ROWS:
            return 1  # In a model, so few rows are still in L2 from the kernel that wrote them.
        sets = max(2, math.ceil(4 * self._l2_bytes / case.operand_bytes))
        if sets > _MOST_BUFFER_SETS:
            raise ValueError(f"{case.size} is too small to time: {_MOST_BUFFER_SETS} copies would not flush L2")
        return sets

    def limits(self, case: Case, sets: Sequence[Buffers]) -> list[Contender]:
        # Half of the bytes are read, and half written.
        data = np.resize(case.operands[0].reshape(-1).view(np.uint8), case.bytes // 2)
        copies = 1 if len(sets) == 1 else 2 * len(sets)  # Its data stays in L2 only if the contenders' does.
        pairs = [[kcall.asarray(data, device=self.name) for _ in range(2)] for _ in range(copies)]

        def copy(to: kcall.Tensor, source: kcall.Tensor) -> None:
            addresses = c_uint64(to.data_ptr), c_uint64(source.data_ptr)
            self._call("cuMemcpyDtoDAsync_v2", *addresses, c_size_t(data.size), None)

        return [Contender(copy, pairs)]

    def jitted(self, function: Callable[..., Any], case: Case, sets: Sequence[Buffers]) -> Contender:
        stream = find_xla_stream(jax.devices("cuda")[self._device.value], "cuda")
        if not stream.queues_at_once:
            raise RuntimeError("this JAX queues its work late, or on several streams, so events would not enclose it")
        return contenders.with_jax(function, case, sets).on(stream.handle)

    def peers(self) -> dict[str, Peer]:
        peers: dict[str, Peer] = {contenders.JAX: lambda case, sets: self.jitted(case.workload.function, case, sets)}
        if importlib.util.find_spec("torch"):
            peers[contenders.TORCH_COMPILE] = self._torch
        return peers

    def seconds(self, contender: Contender, round: int = 0) -> float:
        """Holds the stream while the host queues the calls, so that the time is the device's alone."""
        stream = c_void_p(contender.stream)
        for hold in _HOLD_MICROSECONDS:
            self._call("cuCtxSynchronize")
            self._call("cuLaunchHostFunc", stream, ctypes.CDLL(None).usleep, c_void_p(hold))
            contender.run()
            self._call("cuEventRecord", self._start, stream)
            for _ in range(_CALLS_PER_TURN):
                contender.run()
            self._call("cuEventRecord", self._end, stream)
            was_ahead = self._driver.cuEventQuery(self._start) == _NOT_READY
            self._call("cuEventSynchronize", self._end)
            if was_ahead:
                milliseconds: float = self._get(ctypes.c_float, self._elapsed_time, self._start, self._end).value
                return milliseconds / 1000 / _CALLS_PER_TURN
        raise RuntimeError("its calls wait for the device, so events would time the host too")

    def _torch(self, case: Case, sets: Sequence[Buffers]) -> Contender:
        import torch

        if not torch.cuda.is_available():
            raise RuntimeError("this PyTorch cannot use the GPU")
        torch.cuda.set_device(self.name)
        stream = torch.cuda.current_stream().cuda_stream
        return contenders.with_torch(case, sets, compiled=True).on(stream)

    def _call(self, function: str, *arguments: object) -> None:
        if code := getattr(self._driver, function)(*arguments):
            name = ctypes.c_char_p()
            self._driver.cuGetErrorName(code, byref(name))
            raise RuntimeError(f"{function}: {name.value.decode() if name.value else code}")

    def _get(self, kind: Any, function: str, *arguments: object) -> Any:
        """For a function that returns a value through its first argument."""
        value = kind()
        self._call(function, byref(value), *arguments)
        return value

    def _attribute(self, attribute: int) -> int:
        return int(self._get(c_int, "cuDeviceGetAttribute", attribute, self._device).value)
