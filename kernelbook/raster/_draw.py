"""One draw, as the two ways of rasterising take it."""

from __future__ import annotations

from collections.abc import Container, Hashable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from kernelbook.arrays._array import Array
from kernelbook.frontends.python._dependencies import Dependencies
from kernelbook.raster._stages import Stages
from kernelbook.runtime._device import Device
from kernelbook.runtime._fast_path import FastPath
from kernelbook.runtime._specialisation import Plan

if TYPE_CHECKING:
    from kernelbook.raster._framebuffer import Framebuffer


class State(NamedTuple):
    depth: str | None
    depth_write: bool
    cull: str | None
    blend: str | None


class Draw(NamedTuple):
    stages: Stages
    inputs: tuple[Any, ...]
    """Of the vertex stage."""
    uniforms: tuple[Any, ...]
    """Of the fragment stage."""
    faces: Array | None
    """Without them, vertices go in threes; or in fours, as (0, 1, 2) and (2, 1, 3), for quads."""
    vertices: int
    """Of one instance, as `triangles` is."""
    triangles: int
    instances: int
    target: Framebuffer
    state: State


class Trust(NamedTuple):
    """Faces need no check for as long as the claim is among the notes."""

    notes: Container[Any]
    claim: Hashable


class Launched(NamedTuple):
    """A draw that was one launch."""

    path: FastPath
    dependencies: Dependencies
    plan: Plan
    handles: Sequence[Any]
    trust: Trust


def rasteriser_of(device: Device) -> Any:
    """The module with its `draw` and `clear`."""
    name = "_pipeline" if device._connection.driver.has_pipelines else "_tiled"
    return import_module(f"{__package__}.{name}")
