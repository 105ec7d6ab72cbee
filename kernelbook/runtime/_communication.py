"""Marks a call that exchanges data with other ranks, in any profile that is recording."""

from __future__ import annotations

from time import perf_counter

from kernelbook.runtime._recording import note, taps

COMMUNICATION = "communication"
"""The detail that tells such a `host` event from a span."""


class communication:
    """A `with` block. Set `nbytes` inside it if the size is known only then."""

    __slots__ = ("_began", "_name", "nbytes")

    def __init__(self, name: str, nbytes: int) -> None:
        self._name, self.nbytes = name, nbytes

    def __enter__(self) -> communication:
        self._began = perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        if taps:
            nbytes = int(self.nbytes)
            note("host", self._name, None, self._began, nbytes=nbytes, detail=COMMUNICATION)
