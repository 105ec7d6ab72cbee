"""The calls and numbers of `nccl.h`, through ctypes."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from functools import cache
from typing import Any

from kernelbook._errors import Unsupported

SUCCESS, IN_PROGRESS = 0, 7
OPS = {"sum": 0, "prod": 1, "max": 2, "min": 3}
TYPES = {
    "int8": 0,
    "uint8": 1,
    "int32": 2,
    "uint32": 3,
    "int64": 4,
    "uint64": 5,
    "float16": 6,
    "float32": 7,
    "float64": 8,
}
BYTE = TYPES["uint8"]
_MAGIC, _UNDEFINED = 0xCAFEBEEF, -(2**31)
_CONFIG_VERSION = 21700


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_ubyte * 128),)


class Config(ctypes.Structure):
    """As NCCL 2.17 had it. A later one reads `size` bytes, and gives the rest their defaults."""

    _fields_ = (
        ("size", c_size_t),
        ("magic", c_uint),
        ("version", c_uint),
        ("blocking", c_int),
        ("cgaClusterSize", c_int),
        ("minCTAs", c_int),
        ("maxCTAs", c_int),
        ("netName", c_char_p),
    )


_ON_STREAM = c_void_p, c_void_p
"""The communicator, and the stream."""
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "ncclGetVersion": (POINTER(c_int),),
    "ncclGetUniqueId": (POINTER(UniqueId),),
    "ncclCommInitRankConfig": (POINTER(c_void_p), c_int, UniqueId, c_int, POINTER(Config)),
    "ncclCommAbort": (c_void_p,),
    "ncclCommGetAsyncError": (c_void_p, POINTER(c_int)),
    "ncclGetErrorString": (c_int,),
    "ncclGetLastError": (c_void_p,),
    "ncclGroupStart": (),
    "ncclGroupEnd": (),
    "ncclSend": (c_void_p, c_size_t, c_int, c_int, *_ON_STREAM),
    "ncclRecv": (c_void_p, c_size_t, c_int, c_int, *_ON_STREAM),
    "ncclBroadcast": (c_void_p, c_void_p, c_size_t, c_int, c_int, *_ON_STREAM),
    "ncclReduce": (c_void_p, c_void_p, c_size_t, c_int, c_int, c_int, *_ON_STREAM),
    "ncclAllReduce": (c_void_p, c_void_p, c_size_t, c_int, c_int, *_ON_STREAM),
    "ncclAllGather": (c_void_p, c_void_p, c_size_t, c_int, *_ON_STREAM),
}
_GIVE_TEXT = "ncclGetErrorString", "ncclGetLastError"
_INSTALL = 'On Linux, run `pip install ".[cuda,nccl]"` in kernelbook\'s folder.'


class Library:
    def __init__(self, path: str) -> None:
        self._calls = calls = ctypes.CDLL(path)
        calls.ncclGetVersion(byref(version := c_int()))
        self.version = version.value
        if self.version < _CONFIG_VERSION:
            raise Unsupported(f"the NCCL in {path} is older than 2.17\n{_INSTALL}")
        for name, parameters in SIGNATURES.items():
            function = getattr(calls, name)
            function.argtypes = parameters
            function.restype = c_char_p if name in _GIVE_TEXT else c_int

    def call(self, name: str, *arguments: Any) -> None:
        self._check(getattr(self._calls, name)(*arguments), name)

    def _check(self, status: int, what: str) -> None:
        if status not in (SUCCESS, IN_PROGRESS):
            texts = self._calls.ncclGetErrorString(status), self._calls.ncclGetLastError(None)
            reason = "; ".join(text.decode(errors="replace").strip() for text in texts if text)
            raise RuntimeError(f"{what} failed: {reason}")

    def unique_id(self) -> bytes:
        self.call("ncclGetUniqueId", byref(identifier := UniqueId()))
        return bytes(identifier)

    def start_joining(self, comm: c_void_p, size: int, identifier: bytes, rank: int) -> None:
        """No call on this communicator blocks; `is_ready` tells when the latest has been queued."""
        config = Config(ctypes.sizeof(Config), _MAGIC, _CONFIG_VERSION, 0, *[_UNDEFINED] * 3, None)
        unique = UniqueId.from_buffer_copy(identifier)
        self.call("ncclCommInitRankConfig", byref(comm), size, unique, rank, byref(config))

    def is_ready(self, comm: c_void_p) -> bool:
        """Raises what has gone wrong since, such as the loss of a rank."""
        self.call("ncclCommGetAsyncError", comm, byref(status := c_int()))
        self._check(status.value, "NCCL")
        return status.value == SUCCESS


@cache
def load() -> Library:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        path = load_nvidia_dynamic_lib("nccl").abs_path
    except (ImportError, RuntimeError, ValueError):
        raise Unsupported(f"NCCL was not found\n{_INSTALL}") from None
    return Library(path or "libnccl.so.2")
