"""Lines of a file, and the errors and warnings that point at them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from kernelbook.raytrace._file_access import BadFile

_LONGEST_QUOTE = 80


class BadScene(BadFile):
    """It names a line of the scene, where a plain `BadFile` may name only a mesh or a picture."""


class MissingPart(BadScene):
    """The scene names a file that is not there."""


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"

    def error(self, message: str) -> BadScene:
        return BadScene(self.file, message, self.line)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Adds this place to what meshes, materials, lights and other files find wrong."""
        try:
            yield
        except BadScene:
            raise
        except FileNotFoundError as error:
            raise MissingPart(self.file, str(error), self.line) from None
        except (ValueError, OSError) as error:
            raise self.error(str(error)) from None


class Notes:
    """Warnings, each kept once, with the first place that gave it."""

    def __init__(self) -> None:
        self._places: dict[str, dict[Place, None]] = {}

    def add(self, place: Place, message: str) -> None:
        self._places.setdefault(message, {})[place] = None

    def __iter__(self) -> Iterator[str]:
        for message, places in self._places.items():
            more = f" (and {len(places) - 1:,} more)" if len(places) > 1 else ""
            yield f"{next(iter(places))}{more}: {message}"


def quoted(text: str) -> str:
    """Short and printable, whatever the file holds."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:_LONGEST_QUOTE])
    return f'"{shown}{"…" * (len(text) > _LONGEST_QUOTE)}"'
