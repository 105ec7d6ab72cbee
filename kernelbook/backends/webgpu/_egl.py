"""Gets wgpu an OpenGL context with compute shaders from NVIDIA's Linux driver.

wgpu asks EGL for version 3.3. Mesa answers with its newest, but NVIDIA with just that, and wgpu has
no option for it. So while it makes an instance, its own import of `dlsym` is replaced by one that
gives it our `eglCreateContext`. Nothing else in the process is affected.
"""

from __future__ import annotations

import ctypes
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

_MAJOR, _MINOR, _END = 0x3098, 0x30FB, 0x3038
_ASKED, _WITH_COMPUTE = (3, 3), ((4, 6), (4, 5), (4, 4), (4, 3))
_CreateContext = CFUNCTYPE(c_void_p, c_void_p, c_void_p, c_void_p, POINTER(c_int))
_Dlsym = CFUNCTYPE(c_void_p, c_void_p, c_char_p)


def _address(function: Any) -> int:
    return ctypes.cast(function, c_void_p).value or 0


@cache
def _context_maker(address: int) -> Any:
    create = _CreateContext(address)

    def create_newer(display: int, config: int, shared: int | None, given: Any) -> Any:
        asked: dict[int, int] = {}
        while given and (key := given[2 * len(asked)]) != _END and key not in asked:
            asked[key] = given[2 * len(asked) + 1]
        if (asked.get(_MAJOR), asked.get(_MINOR)) != _ASKED:
            return create(display, config, shared, given)
        for major, minor in _WITH_COMPUTE:
            pairs = (asked | {_MAJOR: major, _MINOR: minor}).items()
            words = [word for pair in pairs for word in pair]
            if context := create(display, config, shared, (c_int * 64)(*words, _END)):
                return context
        return None  # wgpu goes on to OpenGL ES.

    return _CreateContext(create_newer)


def _imports_of(library: Path, function: int) -> Iterator[tuple[int, bool]]:
    """The words of a library's data that hold an address, and whether each can be written."""
    for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines():
        extent, access, *_, path = line.split(maxsplit=5)
        if path == str(library) and access in ("r--p", "rw-p"):
            start, end = (int(each, 16) for each in extent.split("-"))
            words = np.frombuffer(ctypes.string_at(start, end - start), np.uintp)
            for number in np.flatnonzero(words == function).tolist():
                yield start + number * words.itemsize, access == "rw-p"


def _write(place: int, is_writable: bool, address: int) -> None:
    libc, page = ctypes.CDLL(None, use_errno=True), c_void_p(place - place % mmap.PAGESIZE)
    if libc.mprotect(page, c_size_t(mmap.PAGESIZE), mmap.PROT_READ | mmap.PROT_WRITE):
        raise OSError(ctypes.get_errno(), "wgpu's imports cannot be changed")
    c_void_p.from_address(place).value = address
    if not is_writable:
        libc.mprotect(page, c_size_t(mmap.PAGESIZE), mmap.PROT_READ)


@cache
def _finder(dlsym: int) -> Any:
    def find(library: int | None, name: bytes) -> int | None:
        found: int | None = _Dlsym(dlsym)(library, name)
        return _address(_context_maker(found)) if found and name == b"eglCreateContext" else found

    return _Dlsym(find)


@contextmanager
def asking_for_compute(wgpu_library: str) -> Iterator[None]:
    dlsym = _address(ctypes.CDLL(None).dlsym)
    imports = list(_imports_of(Path(wgpu_library).resolve(), dlsym))
    try:
        for each in imports:
            _write(*each, _address(_finder(dlsym)))
        yield
    finally:
        for each in imports:
            _write(*each, dlsym)
