"""Lays a scene out for the path tracer on one device, and uploads only what has changed."""

from __future__ import annotations

from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from kernelbook.arrays._array import Array
from kernelbook.arrays._creation import array
from kernelbook.lang._annotations import struct_type
from kernelbook.lang._types import ivec4, u32
from kernelbook.raytrace._mesh import Mesh
from kernelbook.raytrace._replica import Replica, instance_row
from kernelbook.raytrace._shapes import smooth_normals
from kernelbook.render import _records as at
from kernelbook.render._appearance import Appearance, appearance
from kernelbook.render._light_table import Areas, Emitter, add_lights
from kernelbook.render._own_materials import is_own, maker_of, newest
from kernelbook.render._rows import Pool, Rows
from kernelbook.render._texture import Texture
from kernelbook.runtime._device import Device

if TYPE_CHECKING:
    from kernelbook.render._scene import Scene


class Tables:
    """The device's lock is held while it changes, and while a launch takes it."""

    def __init__(self, device: Device) -> None:
        self.connection = device._connection
        self.accel: Any = None
        self.records: Any = None
        self._made_from: Any = None
        self._features: at.Features | None = None
        self._pools: dict[str, tuple[Pool, Array]] = {}
        self._areas = Areas()

    @property
    def features(self) -> at.Features:
        assert self._features is not None
        return self._features._replace(kinds=tuple(map(newest_kind, self._features.kinds)))

    def follow(self, scene: Scene) -> None:
        contents, accel, device = scene._contents(), scene.accel, self.connection.device
        self.accel = accel._kernel_argument(device)
        replica = accel._replicas[device]
        if self._made_from != (made_from := (contents, replica, replica.edition)):
            self._made_from = None  # An interrupt may leave the records and features at odds.
            self._lay_out(scene, replica)
            self._made_from = made_from

    def _lay_out(self, scene: Scene, replica: Replica) -> None:
        plain = appearance()
        looks = [scene._appearances.get(number, plain) for number in replica.instances]
        rows, attributes = Rows(at.FIRST_SHAPE + len(looks) * at.SHAPE_ROWS), Pool()
        materials, emitters = _Materials(rows, looks), []
        for slot, (instance, each) in enumerate(
            zip(replica.instances.values(), looks, strict=True)
        ):
            shape, place = at.FIRST_SHAPE + slot * at.SHAPE_ROWS, replica.places[instance.mesh]
            first, flags = _attributes_of(instance.mesh, each, attributes)
            flags |= at.IS_TWO_SIDED * each.two_sided
            facts = *materials.places[id(each.material)], first - 2 * place.first_vertex, flags
            _write_shape(rows, shape, facts, each)
            if each.emission is not None:
                emitters.append(
                    Emitter(instance, each, shape, instance_row(slot), place.first_face)
                )
        others = list(scene.lights), scene.environment
        table, lights = add_lights(rows, emitters, self._areas, *others)
        self._areas.forget_unused()
        self.records = at.Records(  # type: ignore[call-arg]
            array(table, ivec4, self.connection.device),
            self._uploaded("attributes", attributes, np.zeros((1, 4), np.int32), ivec4),
            self._uploaded("texels", rows.texels, np.zeros(1, np.uint32), u32),
        )
        self._features = at.Features(
            tuple(materials.kinds),
            tuple(materials.textured),
            lights,
            attributes=attributes.length > 0,
            emission_maps=any(isinstance(each.emission, Texture) for each in looks),
            normal_maps=any(each.normal_map is not None for each in looks),
            alpha=any(each.alpha != 1 for each in looks),
            own_materials=any(is_own(kind.make) for kind in materials.kinds),
        )

    def _uploaded(self, name: str, pool: Pool, nothing: NDArray[Any], element: Any) -> Array:
        if name not in self._pools or self._pools[name][0].starts != pool.starts:
            host = np.concatenate([make() for make in pool.makers] or [nothing])
            self._pools[name] = pool, array(host, element, self.connection.device)
        return self._pools[name][1]


def kind_of(material: Any) -> at.Kind:
    if isinstance(material, FunctionType):
        return at.Kind(material, None)
    fields: Any = struct_type(type(material)).fields
    return at.Kind(type(material), tuple(len(type_.leaves) for _, type_ in fields))


def newest_kind(kind: at.Kind) -> at.Kind:
    return kind if kind.widths is not None else kind._replace(make=newest(kind.make))


class _Materials:
    def __init__(self, rows: Rows, looks: list[Appearance]) -> None:
        distinct = list({id(each.material): each.material for each in looks}.values())
        makers = [maker_of(each) for each in distinct]
        examples = dict(zip(makers, distinct, strict=True))
        # In one order, so that scenes with the same kinds share their code.
        self.kinds = sorted(map(kind_of, examples.values()), key=lambda kind: kind.make.__name__)
        self.textured = [False] * max((len(kind.widths or ()) for kind in self.kinds), default=0)
        known = {kind.make: (number, _fields_of(kind)) for number, kind in enumerate(self.kinds)}
        words = np.zeros((len(distinct) * len(self.textured), 4), np.int32)
        first, floats = rows.add(words), words.view(np.float32)[:, :3]
        self.places: dict[int, tuple[int, int]] = {}
        """By a material's id, the number of its kind, and its row."""
        for place, (material, maker) in enumerate(zip(distinct, makers, strict=True)):
            (number, fields), row = known[maker], place * len(self.textured)
            self.places[id(material)] = number, first + row
            for field, (name, use) in enumerate(fields):
                if isinstance(value := getattr(material, name), Texture):
                    words[row + field, 3], self.textured[field] = rows.texture(value, use), True
                else:
                    floats[row + field] = value


def _fields_of(kind: at.Kind) -> list[tuple[str, str]]:
    """The name of each, and the use of a texture there."""
    if not kind.widths:
        return []
    named = zip(struct_type(kind.make).fields, kind.widths, strict=True)
    return [(name, "number" if width == 1 else "colour") for (name, _), width in named]


def _write_shape(rows: Rows, shape: int, facts: tuple[int, ...], looks: Appearance) -> None:
    rows.head[shape + at.SHAPE_FACTS] = facts
    if isinstance(looks.emission, tuple):
        rows.head_floats[shape + at.SHAPE_EMISSION, :3] = looks.emission
    rows.head[shape + at.SHAPE_TEXTURES, :3] = (
        rows.texture(looks.emission, "colour"),
        rows.texture(looks.normal_map, "vector"),
        rows.texture(looks.alpha, "number"),
    )
    if not isinstance(looks.alpha, Texture):
        rows.head_floats[shape + at.SHAPE_TEXTURES, 3] = looks.alpha


def _attributes_of(mesh: Mesh, looks: Appearance, pool: Pool) -> tuple[int, int]:
    """The first row of a mesh's attributes, and the flags of those that this shape uses."""
    is_smooth = mesh._normals is not None if looks.smooth is None else bool(looks.smooth)
    has_uvs = mesh.uvs is not None and looks.uses_uvs
    if not (is_smooth or has_uvs or mesh.colors is not None):
        return 0, 0
    key = mesh, mesh._edition if is_smooth else None
    first = pool.start_of(key, 2 * len(mesh._vertices), partial(_attribute_rows, mesh, is_smooth))
    return first, at.HAS_ATTRIBUTES | at.IS_SMOOTH * is_smooth | at.HAS_UVS * has_uvs


def _attribute_rows(mesh: Mesh, is_smooth: bool) -> NDArray[np.int32]:
    rows = np.ones((len(mesh._vertices), 2, 4), np.float32)
    if is_smooth:
        normals = mesh.normals
        rows[:, 0, :3] = smooth_normals(mesh.vertices, mesh.faces) if normals is None else normals
    if mesh.colors is not None:
        rows[:, 1, :3] = mesh.colors
    if mesh.uvs is not None:
        rows[:, :, 3] = mesh.uvs
    return rows.reshape(-1, 4).view(np.int32)
