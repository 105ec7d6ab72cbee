"""What a file in `workloads/` declares, and what a contender has to provide."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Argument: TypeAlias = int | float | NDArray[Any]


@dataclass(frozen=True)
class Problem:
    """One launch's inputs. Contenders work on copies."""

    grid: tuple[int, ...]
    arguments: Sequence[Argument]
    """In the kernel's order. Numbers are passed as 32-bit ones; the last array is the output."""
    check: Callable[[NDArray[Any]], None]
    """Raises unless it is given the output as one launch should leave it."""

    def converted(self, upload: Callable[[NDArray[Any]], Any]) -> tuple[list[Any], Any]:
        """The arguments with each array replaced by `upload(array)`, and the output among them."""
        arguments = list(self.arguments)
        output = None
        for position, argument in enumerate(arguments):
            if isinstance(argument, np.ndarray):
                arguments[position] = output = upload(argument)
        return arguments, output


def narrowed(argument: Any) -> Any:
    """A Python number as a 32-bit NumPy one, for tools that would take it as 64 bits wide."""
    if isinstance(argument, int):
        return np.int32(argument)
    return np.float32(argument) if isinstance(argument, float) else argument


class Prepared(NamedTuple):
    """A kernel with its arguments in place on its device."""

    run: Callable[[int], None]
    """Launches that many times, then waits."""
    output: Callable[[], NDArray[Any]]


class AbsentError(Exception):
    """Raised by `prepare` when this machine lacks a contender, which is a note, not a failure."""


class Contender(Protocol):
    """One tool's version of a workload. It imports that tool only in `prepare`."""

    @property
    def name(self) -> str: ...

    @property
    def module(self) -> str:
        """What has to be installed."""

    def prepare(self, problem: Problem, fast_math: bool) -> Prepared: ...


@dataclass(frozen=True)
class Comparison:
    """One row: our kernel on `backend` against the fastest of `peers`."""

    backend: str
    peers: Sequence[Contender]
    target: float
    """The most that our time may be, as a multiple of that peer's."""
    fast_math: bool = False


class Sizes(NamedTuple):
    small: int
    """For `--quick` and for emulated GPUs."""
    cpu: int
    gpu: int
    """Enough to fill an H100, and to overflow its 50 MB cache where memory is the limit."""


@dataclass(frozen=True)
class Workload:
    kernel: Callable[..., None]
    """Undecorated, because it is compiled once for each floating-point setting."""
    problem: Callable[[int, np.random.Generator], Problem]
    sizes: Sizes
    comparisons: Sequence[Comparison]
    options: Mapping[str, Any] = field(default_factory=dict)
    """For `kb.kernel`, such as `group`."""
