"""What a rank does for a shared picture, and what it keeps between jobs."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelbook.cluster.comm._world import comm, stands_apart
from kernelbook.raytrace._accel import Instance
from kernelbook.render._film import SAMPLES_IN_F32, Block, LongExposure, Shot
from kernelbook.render._own_materials import nameless
from kernelbook.render._records import Kind
from kernelbook.render._scene import Scene
from kernelbook.render.ranks._fingerprint import Fingerprints
from kernelbook.render.ranks._update import Code, Update, unpacked

_kept: dict[str, Any] = {}
"""Copies of scenes, and exposures that are under way."""


class Picture(NamedTuple):
    name: str
    shot: Shot
    spp: int


class Round(NamedTuple):
    """One job of a picture. The last sums the ranks' samples."""

    scene: str
    update: Update | None
    picture: Picture
    shares: Sequence[Sequence[Block]]
    is_first: bool
    is_last: bool


class Report(NamedTuple):
    seconds: float
    """Of tracing alone."""
    sums: NDArray[Any] | None


class _Copy:
    def __init__(self) -> None:
        self.scene = Scene()
        self._parts: dict[int, Any] = {}
        self._kinds: tuple[Kind, ...] = ()
        self._fingerprint = ""
        self._fingerprints = Fingerprints()

    def apply(self, update: Update) -> None:
        scene, parts = self.scene, self._parts
        for key in update.dropped:
            del parts[key]
        parts |= update.parts
        if update.code is not None:
            self._take_code(update.code)
        for key, (vertices, bounds) in update.vertices.items():
            parts[key]._take(vertices, bounds)
        if update.vertices or update.placed or update.removed:
            instances = dict(scene.accel._instances)
            for shape in update.removed:
                del instances[shape]
                scene._appearances.pop(shape, None)
            for (shape, mesh), matrix in zip(update.placed.items(), update.transforms, strict=True):
                instances[shape] = Instance(parts[mesh], matrix)
            scene.accel._replace_instances(instances)
        looks, scene.lights, scene.environment = unpacked(update.looks, parts)
        scene._appearances |= looks
        scene._edition += 1

    def _take_code(self, code: Code) -> None:
        """This rank may have another function under the name of a material's."""
        makers, self._fingerprint = code
        self._kinds = tuple(
            kind if kind.widths is not None else kind._replace(make=nameless(kind.make))
            for kind in makers.values()
        )
        self._parts |= {key: kind.make for key, kind in zip(makers, self._kinds, strict=True)}

    def check_code(self) -> None:
        if self._fingerprints.of(self._kinds) != self._fingerprint:
            names = " or ".join(sorted({f"`{kind.make.__name__}`" for kind in self._kinds}))
            raise RuntimeError(
                f"the material {names} means something else here than where the scene was made\n"
                "If the ranks have assigned a name that it reads, assign that again in the "
                "notebook. If a module has changed since they imported it, start a new cluster."
            )


def forget(name: str) -> None:
    _kept.pop(name, None)


def take_round(given: Round) -> Report:
    scene, (name, shot, spp) = _up_to_date(given.scene, given.update), given.picture
    exposure = _prepared(scene, shot) if given.is_first else _kept.pop(name)
    began = time.perf_counter()
    for block in given.shares[comm.rank]:
        exposure.add(scene, shot, block)
    seconds = time.perf_counter() - began
    if not given.is_last:
        _kept[name] = exposure
        return Report(seconds, None)
    sums = exposure.sums().astype(np.float32 if spp <= SAMPLES_IN_F32 else np.float64, copy=False)
    return Report(seconds, sums if stands_apart() else comm.reduce(sums))


def _up_to_date(name: str, update: Update | None) -> Scene:
    if update and update.is_first:
        _kept[name] = _Copy()
    copy: _Copy = _kept[name]
    if update:
        copy.apply(update)
    copy.check_code()
    return copy.scene


def _prepared(scene: Scene, shot: Shot) -> LongExposure:
    """It builds and compiles, which say nothing of how fast this rank traces."""
    exposure = LongExposure(shot.size)
    exposure.film.expose(scene, shot, Block(range(1), range(0)))
    exposure.film.device.synchronize()
    return exposure
