"""Identifiers for generated code."""

from __future__ import annotations

import re
from typing import Any

_FOREIGN = re.compile("[^A-Za-z0-9]+")


def plain(hint: str, otherwise: str = "v") -> str:
    """The ASCII letters and digits of a user's name, safe in any target."""
    text = _FOREIGN.sub("_", hint).strip("_")[:32].rstrip("_")
    return text if text[:1].isalpha() else otherwise


class Names:
    """Each name ends in its own number, so it can be no keyword and clash with no other."""

    def __init__(self) -> None:
        self._names: dict[Any, str] = {}

    def __call__(self, item: Any) -> str:
        name = self._names.get(item)
        if name is None:
            name = self._names[item] = f"{plain(item.name)}_{len(self._names)}"
        return name
