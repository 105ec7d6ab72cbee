"""Follows a file's directives, with the state that they change, and gives its description."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kernelbook.raytrace._file_access import named_file
from kernelbook.raytrace._transforms import Matrix, checked_transform, rotate, scale, translate
from kernelbook.render.pbrt._description import Description, Instance, Light, Name, Shape
from kernelbook.render.pbrt._parameters import Parameter, Statement, read_parameters
from kernelbook.render.pbrt._places import Notes, Place, quoted
from kernelbook.render.pbrt._tokens import Numbers, Tokens, read_text

MOST_DEPTH = 64
MOST_REREADS = 1 << 16
MOST_TEXT = 1 << 31

_SETTINGS = ("Camera", "Film", "PixelFilter")
_TARGETS = ("shape", "light", "material", "medium", "texture")


def look_at(numbers: Numbers) -> Matrix:
    """Camera from world, for a camera that looks along +z with +x to its right."""
    eye, target, up = numbers.reshape(3, 3)
    forward = target - eye
    right = np.cross(up, forward)
    if not np.linalg.norm(right) > 1e-9 * np.linalg.norm(up) * np.linalg.norm(forward):
        raise ValueError("LookAt needs an eye apart from its target, and an up across that line")
    axes = np.array([right, np.cross(forward, right), forward])
    matrix = np.eye(4)
    matrix[:3, :3] = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    return matrix @ translate(-eye)


_TRANSFORMS: dict[str, tuple[int, Callable[[Numbers], Matrix]]] = {
    "Translate": (3, translate),
    "Scale": (3, scale),
    "Rotate": (4, lambda numbers: rotate(numbers[0], numbers[1:])),
    "LookAt": (9, look_at),
    "ConcatTransform": (16, lambda numbers: numbers.reshape(4, 4).T),
    "Transform": (16, lambda numbers: numbers.reshape(4, 4).T),
}


@dataclass
class _State:
    """Its values are replaced, never changed, so a shallow copy saves it."""

    transform: Matrix = field(default_factory=lambda: np.eye(4))
    is_end_time: bool = False
    is_reversed: bool = False
    material: Statement | Name | None = None
    light: Statement | None = None
    defaults: dict[str, dict[tuple[str, str], Parameter]] = field(default_factory=dict)
    object: list[Shape] | None = None


class _Block(NamedTuple):
    opener: str
    place: Place
    saved: _State


def describe(path: Path, notes: Notes, advance: Callable[[int], None]) -> Description:
    return _Reader(path, notes, advance).read()


class _Reader:
    def __init__(self, main: Path, notes: Notes, advance: Callable[[int], None]) -> None:
        self._main, self._notes, self._advance = main, notes, advance
        self._found = Description()
        self._state = _State()
        self._blocks: list[_Block] = []
        self._systems: dict[str, Matrix] = {}
        self._in_world = False
        self._open: dict[Path, str] = {}
        self._seen: set[Path] = set()
        self._rereads = self._text_read = 0
        self._tokens = Tokens("", "", advance)
        self._word, self._place = "", Place("", 0)
        self._before_world: dict[str, Callable[[], Any]] = {
            **dict.fromkeys(_SETTINGS, self._setting),
            **dict.fromkeys(("Sampler", "Integrator", "Accelerator"), self._statement),
            "TransformTimes": self._transform_times,
            "WorldBegin": self._world_begin,
        }
        self._within_world: dict[str, Callable[[], Any]] = {
            **dict.fromkeys(("AttributeBegin", "TransformBegin"), self._begin),
            **dict.fromkeys(("AttributeEnd", "TransformEnd", "ObjectEnd"), self._end),
            "AreaLightSource": self._area_light,
            "Import": self._import,
            "LightSource": self._light,
            "MakeNamedMaterial": self._make_named_material,
            "Material": self._material,
            "NamedMaterial": self._named_material,
            "ObjectBegin": self._object_begin,
            "ObjectInstance": self._object_instance,
            "ReverseOrientation": self._reverse,
            "Shape": self._shape,
            "Texture": self._texture,
        }
        self._handlers: dict[str, Callable[[], Any]] = {
            **self._before_world,
            **self._within_world,
            **dict.fromkeys(_TRANSFORMS, self._transform),
            "ActiveTransform": self._active_transform,
            "Attribute": self._attribute,
            "ColorSpace": self._color_space,
            "CoordinateSystem": self._save_system,
            "CoordSysTransform": self._restore_system,
            "Identity": lambda: self._move_to(np.eye(4)),
            "Include": self._include,
            "MakeNamedMedium": self._medium,
            "MediumInterface": self._medium_interface,
            "Option": self._option,
        }

    def read(self) -> Description:
        end = self._read(self._main)
        if not self._in_world:
            raise end.error("the file ends before WorldBegin; is it cut off?")
        self._require_closed()
        for directive, kind in zip(_SETTINGS, ("perspective", "rgb", "gaussian"), strict=True):
            default = Statement(directive, kind, [], end, self._main, self._notes)
            self._found.settings.setdefault(directive, default)
        return self._found

    def _read(self, path: Path) -> Place:
        text = read_text(path)
        identity = path.resolve()
        self._admit(path, identity, len(text))
        outer, self._tokens = self._tokens, Tokens(text, str(path), self._advance)
        self._open[identity] = path.name
        while self._tokens.next:
            self._place, self._word = self._tokens.place, self._tokens.next
            handler = self._handler()
            self._tokens.take()
            handler()
        del self._open[identity]
        end, self._tokens = self._tokens.place, outer
        return end

    def _admit(self, path: Path, identity: Path, length: int) -> None:
        self._text_read += length
        self._rereads += identity in self._seen
        self._seen.add(identity)
        if identity in self._open:
            chain = " → ".join([*self._open.values(), path.name])
            raise ValueError(f"these files include each other in a cycle: {chain}")
        if len(self._open) >= MOST_DEPTH:
            raise ValueError(f"files can include each other {MOST_DEPTH} deep, and no more")
        if self._rereads > MOST_REREADS:
            raise ValueError(
                f"files are included again more than {MOST_REREADS:,} times; use ObjectInstance"
            )
        if self._text_read > MOST_TEXT:
            raise ValueError(
                f"with {path}, the scene has more than {MOST_TEXT:,} characters; move its meshes "
                "to PLY files"
            )

    def _handler(self) -> Callable[[], Any]:
        word, error = self._word, self._place.error
        if word == "WorldEnd":
            raise error("WorldEnd is pbrt-v3's; convert the file with `pbrt --upgrade`")
        if word not in self._handlers:
            close = get_close_matches(word[:40], self._handlers, 1)
            raise self._tokens.expected("a directive" + "".join(f", such as {c}" for c in close))
        if self._in_world and word in self._before_world:
            raise error(f"{word} cannot come after WorldBegin")
        if not self._in_world and word in self._within_world:
            raise error(f"{word} must come after WorldBegin; is this file a part of another?")
        return self._handlers[word]

    def _include(self) -> None:
        with self._place.blamed():
            self._read(named_file(self._tokens.string("a file's name"), self._main))

    def _import(self) -> None:
        """The file keeps what it defines, but its changes of state end with it."""
        outer = self._state, self._blocks
        self._state, self._blocks = copy.copy(self._state), []
        self._include()
        self._require_closed()
        self._state, self._blocks = outer

    def _name(self) -> Name:
        return Name(self._tokens.string(f"a name for {self._word}"), self._place)

    def _statement(self, target: str = "") -> Statement:
        kind = self._tokens.string(f"the type of {self._word}")
        own = read_parameters(self._tokens)
        names = {each.name for each in own}
        defaults = self._state.defaults.get(target, {}).values()
        inherited = [each for each in defaults if each.name not in names]
        return Statement(self._word, kind, own, self._place, self._main, self._notes, inherited)

    def _define(self, table: dict[Any, Any], key: Any, name: str, value: Any) -> None:
        if key in table:
            raise self._place.error(f"{self._word} defines {quoted(name)} a second time")
        table[key] = value

    def _note(self, message: str) -> None:
        self._notes.add(self._place, message)

    def _move_to(self, matrix: Matrix) -> None:
        if not self._state.is_end_time:
            self._state.transform = matrix

    def _transform(self) -> None:
        count, make = _TRANSFORMS[self._word]
        numbers = self._tokens.numbers(count, self._word)
        with self._place.blamed():
            matrix = make(numbers)
        if self._word == "LookAt" and not self._in_world:
            self._found.up = numbers[6:]
        self._move_to(matrix if self._word == "Transform" else self._state.transform @ matrix)

    def _save_system(self) -> None:
        self._systems[self._name().text] = self._state.transform

    def _restore_system(self) -> None:
        if (name := self._name().text) in self._systems:
            self._state.transform = self._systems[name]
        else:
            self._note(f"there is no coordinate system {quoted(name)}; the transform stays")

    def _active_transform(self) -> None:
        if self._tokens.next not in ("All", "StartTime", "EndTime"):
            raise self._tokens.expected("All, StartTime or EndTime")
        time = self._tokens.take()
        self._state.is_end_time = time == "EndTime"
        if time != "All":
            self._note("ActiveTransform: motion is not supported; things stay where they start")

    def _transform_times(self) -> None:
        self._tokens.numbers(2, self._word)
        self._note("TransformTimes is not used, as motion is not supported")

    def _setting(self) -> None:
        statement = self._statement()
        if earlier := self._found.settings.get(self._word):
            earlier.note(f"a later {self._word} replaces it")
        self._found.settings[self._word] = statement
        if self._word == "Camera":
            with self._place.blamed():
                inverse = np.linalg.inv(checked_transform(self._state.transform))
            self._found.world_from_camera = self._systems["camera"] = inverse.astype(np.float64)

    def _world_begin(self) -> None:
        self._in_world, self._state.is_end_time = True, False
        self._state.transform = self._systems["world"] = np.eye(4)

    def _begin(self) -> None:
        self._blocks.append(_Block(self._word, self._place, copy.copy(self._state)))

    def _end(self) -> None:
        if not self._blocks:
            raise self._place.error(f"{self._word} has no {self._word[:-3]}Begin before it")
        block = self._blocks.pop()
        if (block.opener == "ObjectBegin") != (self._word == "ObjectEnd"):
            raise self._place.error(
                f"{self._word} cannot close the {block.opener} of {block.place}"
            )
        self._state = block.saved

    def _require_closed(self) -> None:
        if self._blocks:
            opener, place, _ = self._blocks[-1]
            raise place.error(f"this {opener} has no {opener[:-5]}End; is the file cut off?")

    def _attribute(self) -> None:
        statement = self._statement()
        if statement.kind not in _TARGETS:
            raise self._place.error(f"Attribute is for one of {_TARGETS}")
        self._found.attributes.append(statement)
        added = {(each.type, each.name): each for each in statement.parameters}
        merged = self._state.defaults.get(statement.kind, {}) | added
        self._state.defaults = self._state.defaults | {statement.kind: merged}

    def _reverse(self) -> None:
        self._state.is_reversed = not self._state.is_reversed

    def _texture(self) -> None:
        name, gives = self._name().text, self._tokens.string("float or spectrum")
        if gives not in ("float", "spectrum"):
            raise self._place.error(f'a texture is "float" or "spectrum", not {quoted(gives)}')
        self._define(self._found.textures, (gives, name), name, self._statement("texture"))

    def _material(self) -> None:
        self._state.material = statement = self._statement("material")
        self._found.materials.append(statement)

    def _make_named_material(self) -> None:
        statement = self._statement("material")
        self._define(self._found.named_materials, statement.kind, statement.kind, statement)
        statement.kind, statement.directive = statement.require("type", "string").text, "Material"

    def _named_material(self) -> None:
        self._state.material = self._name()

    def _light(self) -> None:
        self._found.lights.append(Light(self._statement("light"), self._state.transform))

    def _area_light(self) -> None:
        self._state.light = statement = self._statement("light")
        self._found.area_lights.append(statement)

    def _shape(self) -> None:
        state = self._state
        parts = state.transform, state.is_reversed, state.material, state.light
        shapes = self._found.shapes if state.object is None else state.object
        shapes.append(Shape(self._statement("shape"), *parts))

    def _object_begin(self) -> None:
        self._require_no_object()
        name = self._name().text
        self._begin()
        self._state.object = []
        self._define(self._found.objects, name, name, self._state.object)

    def _object_instance(self) -> None:
        self._require_no_object()
        self._found.instances.append(Instance(self._name(), self._state.transform))

    def _require_no_object(self) -> None:
        if self._state.object is not None:
            raise self._place.error(f"{self._word} cannot come inside an object's definition")

    def _color_space(self) -> None:
        if (name := self._name().text).lower() != "srgb":
            self._note(f"ColorSpace {quoted(name)} is not supported; colours are taken as sRGB")

    def _medium(self) -> None:
        self._statement()
        self._note("MakeNamedMedium is not supported; media are empty space")

    def _medium_interface(self) -> None:
        names = self._name().text
        if self._tokens.next.startswith('"'):
            names += self._name().text
        if names:
            self._note("MediumInterface is not supported; media are empty space")

    def _option(self) -> None:
        name = self._name().text
        self._tokens.values()
        self._note(f"Option {quoted(name)} is not used")
