"""The choices in force on a thread: its device, and what a cell's flags ask for."""

from __future__ import annotations

import dis
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from types import FrameType
from typing import Any

from kernelbook._errors import BackendUnavailable
from kernelbook.runtime._device import Device
from kernelbook.runtime._discovery import find_device
from kernelbook.runtime._pins import Pins


@dataclass(frozen=True, eq=False)
class Scope:
    """Equal scopes are one object, as each launch looks one up by identity."""

    device: Device | None = None
    cell_device: Device | None = None
    """The device that the running cell named, which kernels defined in it remember."""
    fast_math: bool = False
    unchecked: bool = False
    threads: int | None = None
    observer: Callable[[Any], None] | None = None
    """Sees each `Launch` before it runs."""
    default: Device | None = None
    """Stands in for the process's default, which a live view must not follow."""
    pins: Pins | None = None


_WITH = ("BEFORE_WITH", "LOAD_SPECIAL")
_interned = lru_cache(maxsize=256)(Scope)
OUTERMOST = Scope()


class _State(threading.local):
    scope = OUTERMOST


state = _State()


_defaults: deque[use] = deque(maxlen=64)
"""The latest is in force. One that turns out to open a `with` block withdraws itself."""


def changed(**changes: Any) -> Scope:
    scope = replace(state.scope, **changes)
    return scope if scope.observer else _interned(**vars(scope))


def own_scope(device: Device) -> Scope:
    """For kernelbook's own launches, which `--compare` and `--timeit` should not repeat."""
    return _own(device, state.scope.threads)


@lru_cache(maxsize=64)
def _own(device: Device, threads: int | None) -> Scope:
    return Scope(device, threads=threads)


def scoped(**changes: Any) -> AbstractContextManager[None]:
    return entered(changed(**changes))


@contextmanager
def entered(scope: Scope) -> Iterator[None]:
    outer, state.scope = state.scope, scope
    try:
        yield
    except GeneratorExit:
        # An interrupt stranded it. By now the blocks around it may have ended.
        outer = outer if state.scope is scope else state.scope
        raise
    finally:
        state.scope = outer


def default_device() -> Device:
    if state.scope.default is not None:
        return state.scope.default
    if latest := latest_use():
        return latest._device
    chosen = os.environ.get("KERNELBOOK_BACKEND")
    try:
        return find_device(chosen or "auto")
    except BackendUnavailable as error:
        raise BackendUnavailable(f"KERNELBOOK_BACKEND is {chosen!r}, but {error}") from None


def latest_use() -> use | None:
    return _defaults[-1] if _defaults else None


def device(backend: str | Device | None = None, which: int | str | None = None) -> Device:
    """A backend's device: its first, or the one with this number or this in its name.

    Without a backend it is the one that new arrays go to. `"metal,cpu"` takes the first
    that exists.
    """
    if isinstance(backend, Device):
        return backend if which is None else find_device(backend.backend, which)
    if backend is None:
        return device(state.scope.device or default_device(), which)
    return find_device(backend, which)


class use:
    """Makes a device the default; or, as a `with` block, the choice of that block and thread."""

    def __init__(self, backend: str | Device, which: int | str | None = None) -> None:
        self._device = device(backend, which)
        self._outer: list[Scope] = []
        if not _opens_a_block(sys._getframe(1)):
            _defaults.append(self)

    def __enter__(self) -> Device:
        if self in _defaults:
            _defaults.remove(self)
        self._outer.append(state.scope)
        state.scope = changed(device=self._device)
        return self._device

    def __exit__(self, *_: object) -> None:
        state.scope = self._outer.pop()

    def __repr__(self) -> str:
        return f"Using {self._device}"


def _opens_a_block(caller: FrameType) -> bool:
    """Whether `with` takes this call's result, so that other threads need never see the choice."""
    following = (dis.opname[op] for op in caller.f_code.co_code[caller.f_lasti + 2 :: 2])
    return next((name for name in following if name not in ("CACHE", "COPY")), "") in _WITH
