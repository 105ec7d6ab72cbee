"""A screen that costs nothing, so that what is measured is the view."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

import kernelbook as kb
from kernelbook.display._screen import Picture, Status

BACKENDS = ("cuda", "vulkan", "cpu")
_PATIENCE = 60


class EagerScreen:
    """Counts JPEGs, and acknowledges each at once."""

    def __init__(self, view: kb.View) -> None:
        self.count, self.shown_at = 0, 0.0
        self.latest: tuple[Picture, Status] | None = None
        self._player, self._error = view._player, None
        self._arrived = threading.Condition()
        self._wanted = 0
        self._player.attach(self)

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._player.watch(True)
        try:
            yield
        finally:
            self._player.watch(False)

    def wait(self, more: int) -> tuple[int, float]:
        """Waits for that many more pictures. Gives the count, and when the last one came."""
        with self._arrived:
            self._wanted = self.count + more
            while self.count < self._wanted:
                if self._error:
                    raise RuntimeError(self._error)
                before = self.count
                if not self._arrived.wait(_PATIENCE) and self.count == before:
                    raise TimeoutError(f"the view sent no picture for {_PATIENCE} seconds")
            return self.count, self.shown_at

    def show(self, picture: Picture, status: Status) -> None:
        self._player.painted(picture.number)
        if picture.mime == "image/jpeg":
            with self._arrived:
                self.count, self.shown_at = self.count + 1, perf_counter()
                self.latest = picture, status
                if self.count == self._wanted:
                    self._arrived.notify()

    def update(self, status: Status) -> None:
        if status.error:
            with self._arrived:
                self._error = status.error
                self._arrived.notify()

    def describe(self, description: object, values: object) -> None:
        """It has no controls to make."""

    def close(self) -> None:
        """It keeps no still."""
