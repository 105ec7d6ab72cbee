"""Notes what a kernel read from the world outside it, so that a redefinition is noticed."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, Literal, NamedTuple

import numpy as np

MISSING: Any = object()


class Dependency(NamedTuple):
    kind: Literal["name", "attribute", "contents"]
    owner: Any
    name: str
    value: Any = None

    def read(self) -> Any:
        if self.kind == "name":
            return self.owner.get(self.name, MISSING)
        if self.kind == "attribute":
            return getattr(self.owner, self.name, MISSING)
        return self.owner.tobytes()


def _same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    return isinstance(a, int | float | bytes | np.generic) and repr(a) == repr(b)


class Dependencies:
    def __init__(self) -> None:
        self._found: dict[Hashable, Dependency] = {}
        self.edition = 0
        """Rises when a name is bound to another object of the same value."""
        self.changed = ""
        """The name of what `hold` found changed."""

    @property
    def all(self) -> list[Dependency]:
        return list(self._found.values())

    def hold(self) -> bool:
        for key, dependency in list(self._found.items()):
            now, value = dependency.read(), dependency.value
            if now is value:
                continue
            if not _same(now, value):
                self.changed = dependency.name or "an array"
                return False
            if not isinstance(now, bytes):
                self._found[key] = dependency._replace(value=now)
                self.edition += 1
        return True

    def _note(self, dependency: Dependency) -> Any:
        key = id(dependency.owner), dependency.name
        if key not in self._found:
            self._found[key] = dependency._replace(value=dependency.read())
        return self._found[key].value

    def add_present(self, others: Dependencies) -> None:
        """What those watch, with the values that it has now."""
        for dependency in others.all:
            self._note(dependency)

    def name(self, namespace: dict[str, Any], name: str) -> Any:
        return self._note(Dependency("name", namespace, name))

    def attribute(self, owner: Any, name: str) -> Any:
        return self._note(Dependency("attribute", owner, name))

    def contents(self, array: np.ndarray[Any, Any]) -> None:
        self._note(Dependency("contents", array, ""))
