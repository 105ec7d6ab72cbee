"""Remembers what the ranks of one cluster have of a scene, and works out what they lack."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from kernelbook.raytrace._accel import Instance
from kernelbook.raytrace._mesh import Mesh
from kernelbook.render._appearance import Appearance
from kernelbook.render._own_materials import is_own, maker_of
from kernelbook.render._records import Kind
from kernelbook.render._scene import checked_lights
from kernelbook.render._tables import kind_of, newest_kind
from kernelbook.render._texture import Texture
from kernelbook.render.ranks._fingerprint import Fingerprints
from kernelbook.render.ranks._update import Code, Update, packed

if TYPE_CHECKING:
    from kernelbook.render._scene import Scene


@dataclass
class _Contents:
    stamp: Any = None
    instances: dict[int, Instance] = field(default_factory=dict)
    appearances: dict[int, Appearance] = field(default_factory=dict)
    editions: dict[Mesh, int] = field(default_factory=dict)
    parts: dict[int, Any] = field(default_factory=dict)
    """All but code."""
    own_kinds: dict[Any, Kind] = field(default_factory=dict)
    """By the function or class that the appearances name."""


class Mirror:
    def __init__(self) -> None:
        self.name = uuid.uuid4().hex
        """Under which the ranks keep their copy."""
        self.is_in_doubt = True
        """Its owner clears this once the ranks have applied an update. Otherwise they may have
        half of one, and get everything again."""
        self._sent = _Contents()
        self._code: Code = {}, ""
        self._fingerprints = Fingerprints()

    def catch_up(self, scene: Scene) -> Update | None:
        checked_lights(scene.lights)
        stamp = scene.accel, scene._contents()  # First, as another thread may change the scene.
        old = _Contents() if self.is_in_doubt else self._sent
        new = old if stamp == old.stamp else _contents_of(scene, stamp)
        code = self._code_for(new)
        has_new_code = code != self._code or self.is_in_doubt
        if new is old and not has_new_code:
            return None
        update = _difference(old, new, code if has_new_code else None)
        self.is_in_doubt = True
        self._sent, self._code = new, code
        return update

    def has_stale_code(self) -> bool:
        return self._code != self._code_for(self._sent)

    def forget_code(self) -> None:
        """It is sent again, with the variables that it reads."""
        self._code = {}, ""

    def _code_for(self, contents: _Contents) -> Code:
        kinds = {id(make): newest_kind(kind) for make, kind in contents.own_kinds.items()}
        return kinds, self._fingerprints.of(tuple(kinds.values()))


def _contents_of(scene: Scene, stamp: Any) -> _Contents:
    _, (_, _, environment, *_) = stamp
    with scene.accel._lock:
        instances = dict(scene.accel._instances)
    looks = {shape: each for shape, each in dict(scene._appearances).items() if shape in instances}
    editions = {each.mesh: each.mesh._edition for each in instances.values()}
    pictures = (texture._pixels for each in looks.values() for texture in _textures_of(each))
    parts = {id(part): part for part in (*editions, *pictures, environment) if part is not None}
    materials = {maker_of(each.material): each.material for each in looks.values()}
    own_kinds = {make: kind_of(each) for make, each in materials.items() if is_own(make)}
    return _Contents(stamp, instances, looks, editions, parts, own_kinds)


def _textures_of(looks: Appearance) -> Iterator[Texture]:
    fields = () if isinstance(looks.material, FunctionType) else vars(looks.material).values()
    for each in (looks.emission, looks.alpha, looks.normal_map, *fields):
        if isinstance(each, Texture):
            yield each


def _changed(old: Mapping[int, Any], new: Mapping[int, Any]) -> dict[int, Any]:
    return {key: value for key, value in new.items() if old.get(key) is not value}


def _difference(old: _Contents, new: _Contents, code: Code | None) -> Update:
    parts, looks = _changed(old.parts, new.parts), _changed(old.appearances, new.appearances)
    makers = {id(make): make for make in new.own_kinds}
    if code is not None:  # All of it is sent anew, as its pieces may call each other.
        looks |= {n: each for n, each in new.appearances.items() if is_own(maker_of(each.material))}
    vertices = {
        id(mesh): (mesh.vertices, mesh.bounds)
        for mesh, edition in new.editions.items()
        if old.editions.get(mesh, edition) != edition
    }
    placed, named = _changed(old.instances, new.instances), new.parts | makers
    _, (_, _, environment, *lights) = new.stamp
    return Update(
        old.stamp is None,
        parts,
        [key for key in (*old.parts, *map(id, old.own_kinds)) if key not in named],
        vertices,
        {shape: id(each.mesh) for shape, each in placed.items()},
        np.array([each.world_from_object for each in placed.values()]),
        [shape for shape in old.instances if shape not in new.instances],
        packed((looks, lights, environment), named),
        code,
    )
