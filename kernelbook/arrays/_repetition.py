"""Repeats a whole sort, scan or reduction, for `--compare`, `--timeit` and `--emit`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from time import perf_counter
from types import FrameType
from typing import Any, ParamSpec, TypeVar

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.runtime._device import Device
from kernelbook.runtime._host_data import Host
from kernelbook.runtime._launch import Launch
from kernelbook.runtime._rehearsal import Compound, repeating
from kernelbook.runtime._scope import device as current_device
from kernelbook.runtime._scope import scoped, state

_P = ParamSpec("_P")
_R = TypeVar("_R")


def repeatable(name: str) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """For a function that changes none of its arguments. `name` is formatted with them."""

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        @wraps(function)
        def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            if (observer := state.scope.observer) is None:
                return function(*args, **kwargs)
            with scoped(observer=None):
                result = function(*args, **kwargs)
                if caller := _users_frame():
                    made = _Call(name.format(*args), function, args, kwargs, caller)
                    if not made.device._connection.is_capturing:
                        observer(made)
            return result

        return call

    return decorate


def _users_frame() -> FrameType | None:
    """None if another part of kernelbook is calling, as `kb.show` does."""
    frame, between = sys._getframe(), ("kernelbook.arrays.", "numpy.")
    while (module := str(frame.f_globals.get("__name__"))).startswith(between) and frame.f_back:
        frame = frame.f_back
    return None if module.startswith("kernelbook.") else frame


class _Call(Compound):
    def __init__(
        self, name: str, function: Callable[..., Any], args: Any, kwargs: Any, caller: FrameType
    ) -> None:
        given = [*args, *kwargs.values()]
        given = [each for value in given for each in (value if type(value) is tuple else [value])]
        devices = (each.device for each in given if isinstance(each, Array))
        self.name, self.caller = name, (caller.f_code, caller.f_lasti)
        self.grid = next((tuple(each.shape) for each in given if hasattr(each, "__array__")), ())
        self.device = next(devices, None) or current_device()
        self.identity = name, self.grid, self.device, self.caller
        self._function, self._args, self._kwargs = function, args, kwargs

    def _run(self, device: Device, observer: Any = None) -> tuple[Any, float]:
        with repeating(device) as connection:
            args = _moved(self._args, device)
            kwargs = {name: _moved(each, device) for name, each in self._kwargs.items()}
            connection.session.collect()
            began = perf_counter()
            with scoped(observer=observer):
                result = self._function(*args, **kwargs)
            connection.session.collect()
            seconds = perf_counter() - began
            connection.session.raise_fault()
        return result, seconds

    def seconds(self) -> float:
        return self._run(self.device)[1]

    def rehearse(self, device: Device) -> tuple[dict[str, Host], float]:
        self._run(device)  # It compiles.
        result, seconds = self._run(device)
        values = result._read() if isinstance(result, Array) else result
        return {"result": np.atleast_1d(values)}, seconds

    def launches(self) -> list[Launch]:
        seen: list[Launch | Compound] = []
        self._run(self.device, seen.append)
        return [each for each in seen if isinstance(each, Launch)]


def _moved(value: Any, device: Device) -> Any:
    if type(value) is tuple:
        return tuple(_moved(each, device) for each in value)
    return value.to(device) if isinstance(value, Array) else value
