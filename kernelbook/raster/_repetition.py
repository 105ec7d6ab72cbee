"""Repeats a whole draw on a copy of its framebuffer, for `--compare`, `--timeit` and `--emit`."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from time import perf_counter
from types import FrameType
from typing import Any

from kernelbook.arrays._array import Array
from kernelbook.lang._annotations import definition_of
from kernelbook.raster._draw import Draw
from kernelbook.raster._framebuffer import Framebuffer
from kernelbook.runtime._device import Device
from kernelbook.runtime._host_data import Host
from kernelbook.runtime._launch import Launch
from kernelbook.runtime._rehearsal import Compound, repeating
from kernelbook.runtime._scope import scoped


class RepeatableDraw(Compound):
    def __init__(
        self, draw: Draw, repeat: Callable[..., None], arguments: Any, caller: FrameType
    ) -> None:
        self.name, self.grid = f"draw({draw.stages.name})", (draw.triangles * draw.instances,)
        self.device, self.caller = draw.target.device, (caller.f_code, caller.f_lasti)
        self.identity = draw.stages, draw.state, self.grid, self.device, self.caller
        self._target, self._repeat, self._arguments = draw.target, repeat, arguments

    def _run(self, device: Device, observer: Any = None) -> tuple[Framebuffer, float]:
        with repeating(device) as connection:
            target, arguments = self._target._copied_to(device), _moved(self._arguments, device)
            connection.session.collect()
            began = perf_counter()
            with scoped(observer=observer):
                self._repeat(target, *arguments)
            connection.session.collect()
            seconds = perf_counter() - began
            connection.session.raise_fault()
        return target, seconds

    def seconds(self) -> float:
        return self._run(self.device)[1]

    def rehearse(self, device: Device) -> tuple[dict[str, Host], float]:
        self._run(device)  # It compiles.
        target, seconds = self._run(device)
        return {"color": target.color._read(), "depth": target.depth._read()}, seconds

    def launches(self) -> list[Launch]:
        seen: list[Launch] = []
        self._run(self.device, seen.append)
        return seen


def _moved(value: Any, device: Device) -> Any:
    if type(value) is dict:
        return {name: _moved(each, device) for name, each in value.items()}
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(_moved(each, device) for each in value)
    if definition_of(type(value)):
        value = copy(value)
        vars(value).update(_moved(vars(value), device))
    value = value.color if isinstance(value, Framebuffer) else value
    return value.to(device) if isinstance(value, Array) else value
