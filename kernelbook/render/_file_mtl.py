"""An OBJ file's materials: MTL's Phong and PBR statements, as the nearest of ours."""

# A struct's constructor is made at run time.
# mypy: disable-error-code="call-arg"
from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kernelbook.raytrace._file_access import BadFile, contents, named_file
from kernelbook.raytrace._file_text import decoded, plain_text
from kernelbook.render._file_textures import HIGHEST_IOR, Looks, Picture, named_picture
from kernelbook.render._texture import Texture
from kernelbook.render.materials._coated import Coated
from kernelbook.render.materials._conductor import Conductor
from kernelbook.render.materials._dielectric import Dielectric
from kernelbook.render.materials._diffuse import Diffuse
from kernelbook.render.materials._principled import Principled
from kernelbook.runtime._warnings import warn

_NUMBERS = {"kd", "ks", "ke", "tf", "ns", "ni", "d", "tr", "illum", "pr", "pm"}
_MAPS = {"map_kd", "map_ks", "map_ke", "map_d", "map_pr", "map_pm", "norm", "bump"}
_SPELLINGS = {"map_bump": "bump", "map_kn": "norm", "kt": "tf"}
_TRACED_ANYWAY = {"ka", "map_ka", "sharpness", "pcr", "anisor"}
"""Stand-ins for indirect light, and details of what is reported by itself."""
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_OPTION = re.compile(
    rf"-(?:(s|o|t|mm|bm|boost|texres)((?: +{_NUMBER}){{1,3}})"
    r"|(blendu|blendv|cc|clamp|imfchan|type|colorspace) +(\S+)) +"
)
_BLACK = 0.02


class _Statement(NamedTuple):
    where: str
    keyword: str
    rest: str


@dataclass
class _Definition:
    file: Path
    statements: dict[str, _Statement] = field(default_factory=dict)


class Materials:
    """Only those that are asked for are checked, and have their textures read."""

    def __init__(self, libraries: list[str], obj: Path) -> None:
        self._obj = obj
        self._definitions: dict[str, _Definition] = {}
        self._pictures: dict[tuple[str, Path], Picture | None] = {}
        self._reported: set[str] = set()
        for names in dict.fromkeys(libraries):
            for file in self._files(names):
                self._read(file)

    def __contains__(self, name: str) -> bool:
        return name in self._definitions

    def looks(self, name: str) -> Looks:
        definition = self._definitions[name]
        for keyword, statement in definition.statements.items():
            is_known = keyword in _NUMBERS | _MAPS | _TRACED_ANYWAY
            if not is_known and statement.rest.strip("0. "):
                self.report(statement, statement.keyword)
        return _Material(definition, self).looks()

    def report(self, statement: _Statement, what: str) -> None:
        if what not in self._reported:
            self._reported.add(what)
            warn(f"{statement.where}: {what} is not supported, and is left out")

    def picture(self, name: str, file: Path, where: str) -> Picture | None:
        if (name, file) not in self._pictures:
            self._pictures[name, file] = named_picture(name, file, where)
        return self._pictures[name, file]

    def _files(self, names: str) -> list[Path]:
        """Spaces part names, unless they are part of one."""
        try:
            return [named_file(names.strip('"'), self._obj)]
        except FileNotFoundError as error:
            several = re.split(r'(?<=\.mtl)"? +', names, flags=re.IGNORECASE)
            if len(several) > 1:
                return [file for name in several for file in self._files(name)]
            warn(f"{self._obj}: its materials are left out, as {error}")
            return []

    def _read(self, file: Path) -> None:
        definition = None
        for number, line in enumerate(plain_text(contents(file), file, "MTL").split(b"\n"), 1):
            keyword, _, rest = decoded(line).strip().partition(" ")
            if keyword.lower() == "newmtl":
                definition = self._definitions[rest.strip()] = _Definition(file)
            elif keyword and not keyword.startswith("#"):
                if definition is None:
                    raise BadFile(file, f"expected 'newmtl', not {keyword[:60]!r}", number)
                statement = _Statement(f"{file}, line {number}", keyword, rest.strip())
                definition.statements[_SPELLINGS.get(keyword.lower(), keyword.lower())] = statement


class _Material:
    def __init__(self, definition: _Definition, materials: Materials) -> None:
        self._file, self._statements = definition.file, definition.statements
        self._materials = materials

    def looks(self) -> Looks:
        # MeshLab means opaque by `Tr 1`, and nobody means invisible.
        opacity = min(self._number("d", 1 - min(self._number("tr", 0), 1) or 1), 1)
        model, ior = self._number("illum", 2), min(self._number("ni", 1), HIGHEST_IOR)
        # Maya gives everything model 4, and Blender gives cut-outs model 9.
        is_clear = model in (4, 9) and opacity < 1 and "map_d" not in self._statements
        looks = {"emission": self._colour("ke", 0, most=1e30), "normal_map": self._normal_map()}
        if ior > 1 and (model in (6, 7) or is_clear):
            roughness = self._amount("pr", self._phong_roughness(absent=0))
            glass = Dielectric(self._colour("tf", 1), roughness, ior)
            return looks | {"material": glass}
        return looks | {"material": self._opaque(model, ior), "alpha": self._amount("d", opacity)}

    def _opaque(self, model: float, ior: float) -> Any:
        colour = self._colour("kd", 0.8)
        if self._statements.keys() & {"pr", "pm", "map_pr", "map_pm"}:
            roughness = self._amount("pr", self._phong_roughness(absent=0.5))
            return Principled(colour, self._amount("pm", 0), roughness)
        shine = self._numbers("ks", 0).max()
        if model < 2 or not (shine or "map_ks" in self._statements):
            return Diffuse(colour)
        is_mirror = model in (3, 5)
        if not isinstance(colour, Texture) and max(colour) < (shine if is_mirror else _BLACK):
            return Conductor(self._colour("ks", 1), self._phong_roughness(0 if is_mirror else 0.5))
        if "map_ks" in self._statements:
            self._materials.report(self._statements["map_ks"], "map_Ks over a diffuse colour")
        return Coated(colour, self._phong_roughness(absent=0.5), ior if ior > 1 else 1.5)

    def _phong_roughness(self, absent: float) -> float:
        """The lobe of the same width has alpha**2 = 2 / (Ns + 2). Ns ends at 1000, a mirror."""
        if "ns" not in self._statements:
            return absent
        exponent = self._number("ns", 0)
        return 0.0 if exponent >= 1000 else math.pow(2 / (exponent + 2), 0.25)

    def _numbers(self, keyword: str, absent: float) -> Any:
        """Three, none below zero."""
        statement = self._statements.get(keyword)
        if statement is None:
            return np.full(3, float(absent))
        words = statement.rest.partition("#")[0].split()
        if words[:1] in (["spectral"], ["xyz"], ["-halo"]):
            self._materials.report(statement, f"{statement.keyword} {words[0]}")
            return np.full(3, float(absent))
        if len(words) not in (1, 3, 4) or not all(re.fullmatch(_NUMBER, word) for word in words):
            problem = f"{statement.keyword} needs one number or three, not {statement.rest!r}"
            raise BadFile(statement.where, problem)
        return np.broadcast_to([float(word) for word in words[:3]], 3).clip(0, 1e30)

    def _number(self, keyword: str, absent: float) -> float:
        return float(self._numbers(keyword, absent)[0])

    def _colour(self, keyword: str, absent: float, most: float = 1) -> Any:
        colour = np.minimum(self._numbers(keyword, absent), most)
        picture, options = self._map(f"map_{keyword}")
        if picture is None:
            return tuple(colour.tolist())
        # Beside a map, many exporters leave the colour black.
        scale = colour if keyword in self._statements and colour.any() else 1
        return picture.texture(is_colour=True, scale=scale, **_placement(options))

    def _amount(self, keyword: str, absent: float) -> Any:
        amount = min(self._number(keyword, absent), 1)
        picture, options = self._map(f"map_{keyword}")
        if picture is None:
            return amount
        usual = "a" if keyword == "d" and picture.has_alpha else "r"
        channel = {"r": "r", "g": "g", "b": "b", "m": "a"}.get(options.get("imfchan", ""), usual)
        scale = amount if keyword in self._statements and amount else 1
        return picture.texture(channel=channel, scale=scale, **_placement(options))

    def _normal_map(self) -> Texture | None:
        keyword = "norm" if "norm" in self._statements else "bump"
        picture, options = self._map(keyword)
        if picture is None:
            return None
        # Blender writes normal maps as bump maps. They are blue, where heights are grey.
        red, green, blue = picture.levels(slice(3), step=8).mean(axis=(0, 1))
        if keyword == "bump" and blue < max(red, green) + 0.1:
            self._materials.report(self._statements[keyword], "a bump map of heights")
            return None
        return picture.normal_map(_floats(options, "bm", 1)[0], **_placement(options))

    def _map(self, keyword: str) -> tuple[Picture | None, dict[str, str]]:
        statement = self._statements.get(keyword)
        if statement is None or not statement.rest:
            return None, {}
        options, at = {}, 0
        while option := _OPTION.match(statement.rest, at):
            options[option[1] or option[3]], at = option[2] or option[4], option.end()
        for name, neutral in (("mm", [0, 1]), ("t", [0, 0])):
            if _floats(options, name, *neutral) != neutral:
                self._materials.report(statement, f"a texture's -{name}")
        name = statement.rest[at:].strip('"')
        return self._materials.picture(name, self._file, statement.where), options


def _floats(options: dict[str, str], name: str, *absent: float) -> list[float]:
    given = [min(max(float(word), -1e15), 1e15) for word in options.get(name, "").split()]
    return [*given, *absent[len(given) :]][: len(absent)]


def _placement(options: dict[str, str]) -> dict[str, Any]:
    (across, up), (right, above) = _floats(options, "s", 1, 1), _floats(options, "o", 0, 0)
    return {
        "wrap": "clamp" if options.get("clamp") == "on" else "repeat",
        "uv_transform": [[across, 0, right], [0, up, 1 - up - above]],  # The file's v runs up.
    }
