"""What a driver that `has_pipelines` provides: draws by the device's own rasteriser."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from kernelbook.backends._contract import Memory, Run, Shape, Work
from kernelbook.ir._stages import StagePair


class Pipeline(NamedTuple):
    """All of a draw that is fixed when it is compiled, but for its stages."""

    depth: str | None
    depth_write: bool
    cull: str | None
    blend: str | None
    samples: int
    is_indexed: bool
    smooth_count: int
    flat_count: int


@dataclass(frozen=True)
class DrawRun:
    """A `Run`, and a quicker way to the same."""

    run: Run
    format: str
    """For `struct`: that of the ticket and the scalars, a letter for each."""
    bound: Callable[[Sequence[Any]], Callable[[bytes], None]]
    """Takes the handles. Its result takes the packed numbers, and keeps no memory alive."""

    def __call__(self, *values: Any) -> None:
        self.run(*values)


class Painter(ABC):
    """A target is two allocations, of colours and of depths. To all other work they are ordinary,
    and up to date, although a draw may really go to the device's own images."""

    flat_is_last = False
    """Flat values come from a triangle's last corner, not its first."""

    @abstractmethod
    def compile(
        self, stages: StagePair, pipeline: Pipeline, places: Sequence[int]
    ) -> Callable[[Work], DrawRun]:
        """`places`: which buffers are the colours, the depths and any indices.

        A grid is (instances, corners), and the geometry starts with the target's shape.
        """

    @abstractmethod
    def clear(
        self, color: Memory, depth: Memory, shape: Shape, samples: int, to: Sequence[float]
    ) -> None:
        """`to` is red, green, blue, alpha and depth."""

    @abstractmethod
    def keeper(self, color: Memory) -> Memory:
        """The end of this frees what the driver keeps for that target."""

    @abstractmethod
    def notes(self, memory: Memory) -> dict[object, int]:
        """For what is known of its contents. Any write to it empties this."""
