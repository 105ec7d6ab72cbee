"""The backends by name. Each is imported only when it is first asked for."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from kernelbook.backends._contract import Adapter, Generator

_PACKAGES = {
    "cuda": "cuda", "hip": "hip",
    "metal": "webgpu", "vulkan": "webgpu", "dx12": "webgpu", "gl": "webgpu",
    "cpu": "cpu", "debug": "debug",
}  # fmt: skip
NAMES = tuple(_PACKAGES)
"""In the order in which `auto` prefers them."""
ALIASES = {"dx": "dx12", "ispc": "cpu"}


def _backend(name: str) -> Any:
    return import_module(f"kernelbook.backends.{_PACKAGES[name]}._backend")


def adapters(name: str) -> list[Adapter]:
    """At least one, or raises Absent."""
    found: list[Adapter] = _backend(name).adapters(name)
    return found


def generator(name: str) -> Generator:
    found: Generator = _backend(name).generator(name)
    return found
