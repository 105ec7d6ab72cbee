"""Holds kernels to what they were compiled from, while a running cell redefines it bit by bit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")
_MOST_PINS = 256


@dataclass(frozen=True)
class _Pin:
    compiled: Any
    named: Callable[[], Any]
    """What the kernel's name stands for now."""
    was_named: Any

    def is_current(self) -> bool:
        return self.named() is self.was_named and self.compiled.is_current()


class Pins:
    def __init__(self) -> None:
        self._pins: dict[Any, _Pin] = {}
        self.hold = False
        """Otherwise they only note what each kernel was last compiled from."""

    def kept(self, kernel: Any, latest: Callable[[], T]) -> T:
        if (pin := self._pins.get(kernel)) is None or not (self.hold or pin.is_current()):
            if len(self._pins) >= _MOST_PINS:
                self.clear()  # Kernels are being made afresh for each frame.

            def named() -> Any:
                return kernel._namespace.get(kernel.__name__)

            pin = self._pins[kernel] = _Pin(latest(), named, named())
        compiled: T = pin.compiled
        return compiled

    def compiled(self) -> list[Any]:
        return [pin.compiled for pin in list(self._pins.values())]

    def are_current(self) -> bool:
        return all(pin.is_current() for pin in list(self._pins.values()))

    def release_stale(self) -> bool:
        """Lets kernels take up what has been redefined, and says whether anything has."""
        stale = [kernel for kernel, pin in list(self._pins.items()) if not pin.is_current()]
        for kernel in stale:
            self._pins.pop(kernel, None)
        return bool(stale)

    def clear(self) -> None:
        self._pins.clear()
