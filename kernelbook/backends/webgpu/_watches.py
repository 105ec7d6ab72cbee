"""Tells the few buffers that have to know when other work is about to use them.

Bind groups with such a buffer are kept out of the quick caches, so no other launch pays for this.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

Uses = Sequence[tuple[int, bool]]
"""Handles, and whether each may be written."""
Watcher = Callable[[bool], None]


class Watches:
    def __init__(self, uncache: Callable[[set[int] | None], None]) -> None:
        """`uncache` drops the bind groups with any of some handles, or with None all."""
        self._uncache = uncache
        self._watchers: dict[int, dict[str, Watcher]] = {}
        self._recorded: dict[int, bool] | None = None

    def add(self, handle: int, role: str, watcher: Watcher) -> None:
        self._uncache({handle})
        self._watchers.setdefault(handle, {})[role] = watcher

    def remove(self, handle: int, role: str) -> None:
        self._watchers.get(handle, {}).pop(role, None)

    def forget(self, handles: Iterable[int]) -> None:
        for handle in handles:
            self._watchers.pop(handle, None)

    def touch(self, uses: Uses) -> bool:
        """Comes before that work. Unless it returns True, the same uses need not call it again."""
        if self._recorded is not None:
            for handle, writes in uses:
                self._recorded[handle] = writes or self._recorded.get(handle, False)
            return True
        is_watched = False
        for handle, writes in uses:
            if watchers := self._watchers.get(handle):
                is_watched = True
                for watcher in watchers.values():
                    watcher(writes)
        return is_watched

    @contextmanager
    def recording(self) -> Iterator[dict[int, bool]]:
        """Gives the uses of work that will only run later."""
        self._uncache(None)
        try:
            self._recorded = {}
            yield self._recorded
        finally:
            self._recorded = None
