"""A dictionary whose changes can be taken back, for analyses that follow nested bodies."""

from __future__ import annotations

from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class ScopedDict(Generic[K, V]):
    def __init__(self) -> None:
        self._items: dict[K, V | None] = {}
        self._trail: list[tuple[K, V | None]] = []
        self.get = self._items.get

    def __setitem__(self, key: K, value: V | None) -> None:
        self._trail.append((key, self._items.get(key)))
        self._items[key] = value

    def mark(self) -> int:
        return len(self._trail)

    def changes(self, mark: int) -> dict[K, V | None]:
        return {key: self._items[key] for key, _ in self._trail[mark:]}

    def rewind(self, mark: int) -> None:
        while len(self._trail) > mark:
            key, value = self._trail.pop()
            self._items[key] = value
