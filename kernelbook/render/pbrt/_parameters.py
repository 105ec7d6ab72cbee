"""A directive with a type and parameters, which remembers those that were asked for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kernelbook.raytrace._file_access import named_file
from kernelbook.render.pbrt._places import Notes, Place, quoted
from kernelbook.render.pbrt._tokens import Numbers, Tokens, Values

_WIDTHS = {
    **dict.fromkeys(("integer", "float", "blackbody"), 1),
    **dict.fromkeys(("point2", "vector2", "spectrum"), 2),
    **dict.fromkeys(("point3", "vector3", "normal", "rgb"), 3),
}
_TEXTS = ("string", "texture", "bool", "spectrum")
_ALIASES = {"point": "point3", "vector": "vector3", "normal3": "normal", "color": "rgb"}


@dataclass(eq=False, slots=True)
class Parameter:
    type: str
    name: str
    values: Values
    place: Place
    used: bool = False

    def __str__(self) -> str:
        return quoted(f"{self.type} {self.name}")

    def error(self, complaint: str) -> ValueError:
        return self.place.error(f"{self} {complaint}")

    @property
    def rows(self) -> Numbers:
        return np.reshape(self.values, (-1, _WIDTHS[self.type]))

    @property
    def row(self) -> Numbers:
        if len(self.values) != _WIDTHS[self.type]:
            raise self.error(f"has {len(self.values):,} numbers; it takes {_WIDTHS[self.type]}")
        return np.asarray(self.values)

    @property
    def text(self) -> str:
        if len(self.values) != 1:
            raise self.error(f"has {len(self.values):,} values; it takes 1")
        return str(self.values[0])


def read_parameters(tokens: Tokens) -> list[Parameter]:
    parameters = []
    while tokens.next.startswith('"'):
        place, declared = tokens.place, tokens.string("a parameter")
        words = declared.split()
        kind = _ALIASES.get(words[0], words[0]) if len(words) == 2 else ""
        if kind not in _WIDTHS and kind not in _TEXTS:
            raise place.error(
                f'expected a type and a name, such as "float radius", not {quoted(declared)}'
            )
        parameters.append(_checked(Parameter(kind, words[1], tokens.values(), place)))
    return parameters


def _checked(parameter: Parameter) -> Parameter:
    kind, values = parameter.type, parameter.values
    if kind == "bool" and not (len(values) and set(values) <= {"true", "false"}):
        raise parameter.error("takes true or false")
    if isinstance(values, list):
        if kind not in _TEXTS:
            raise parameter.error(f"takes numbers, not {quoted(values[0])}")
    elif kind not in _WIDTHS:
        raise parameter.error("takes text in quotes")
    elif len(values) % _WIDTHS[kind]:
        raise parameter.error(f"has {len(values):,} numbers, not a multiple of {_WIDTHS[kind]}")
    elif kind == "integer" and (bad := (values != values.round()) | (abs(values) >= 2**31)).any():
        raise parameter.error(f"takes whole numbers of 32 bits, not {values[bad][0]:g}")
    return parameter


@dataclass(eq=False, slots=True)
class Statement:
    """Such as `Shape "sphere" "float radius" 2`. Of two parameters alike, the later counts."""

    directive: str
    kind: str
    parameters: list[Parameter]
    place: Place
    main: Path
    """The file that was loaded, which may have included this one."""
    notes: Notes
    inherited: Sequence[Parameter] = ()
    """From `Attribute`."""

    def __str__(self) -> str:
        return f"{self.directive} {quoted(self.kind)}"

    def find(self, name: str, *types: str) -> Parameter | None:
        for parameter in reversed((*self.inherited, *self.parameters)):
            if parameter.name == name and parameter.type in types:
                parameter.used = True
                return parameter
        return None

    def require(self, name: str, kind: str) -> Parameter:
        if not (found := self.find(name, kind)):
            raise self.place.error(f'{self} needs the parameter "{kind} {name}"')
        return found

    def number(self, name: str, default: float, kind: str = "float") -> float:
        return float(found.row[0]) if (found := self.find(name, kind)) else default

    def integer(self, name: str, default: int) -> int:
        return int(self.number(name, default, "integer"))

    def point(self, name: str, default: tuple[float, float, float]) -> Numbers:
        return found.row if (found := self.find(name, "point3")) else np.array(default, float)

    def text(self, name: str, default: str) -> str:
        return found.text if (found := self.find(name, "string")) else default

    def flag(self, name: str, default: bool) -> bool:
        return found.text == "true" if (found := self.find(name, "bool")) else default

    def path(self, parameter: Parameter) -> Path:
        """From the main file's folder, also in an included file."""
        return named_file(parameter.text, self.main)

    def pass_over(self, *names: str) -> None:
        """For settings of pbrt's own workings, which do not change the converged picture."""
        for parameter in self.parameters:
            parameter.used |= parameter.name in names

    def note(self, message: str) -> None:
        self.notes.add(self.place, f"{self}: {message}")

    def unsupported(self, instead: str) -> None:
        """This warning stands for its parameters too."""
        self.notes.add(self.place, f"{self} is not supported; {instead}")
        self.parameters = []

    def note_unused(self) -> None:
        for parameter in self.parameters:
            if not parameter.used:
                self.notes.add(parameter.place, f"{self}: {parameter} is not used")
