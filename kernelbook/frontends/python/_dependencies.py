"""Notes what a kernel read from the world outside it, so that a redefinition is noticed."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

MISSING: Any = object()


class Dependency(NamedTuple):
    read: Callable[[], Any]
    value: Any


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

    @property
    def all(self) -> list[Dependency]:
        return list(self._found.values())

    def hold(self) -> bool:
        for key, (read, value) in list(self._found.items()):
            now = read()
            if now is value:
                continue
            if not _same(now, value):
                return False
            if not isinstance(now, bytes):
                self._found[key] = Dependency(read, now)
                self.edition += 1
        return True

    def _note(self, owner: Any, name: str, read: Callable[[], Any]) -> Any:
        key = id(owner), name
        if key not in self._found:
            self._found[key] = Dependency(read, read())
        return self._found[key].value

    def name(self, namespace: dict[str, Any], name: str) -> Any:
        return self._note(namespace, name, partial(namespace.get, name, MISSING))

    def attribute(self, owner: Any, name: str) -> Any:
        return self._note(owner, name, partial(getattr, owner, name, MISSING))

    def contents(self, array: np.ndarray[Any, Any]) -> None:
        self._note(array, "", array.tobytes)
