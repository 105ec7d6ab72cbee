"""What a shader asks of a launch, and the forms in which a launch answers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from kernelbook.frontends.wgsl._types import Access, Space, Type
from kernelbook.ir._nodes import Number
from kernelbook.ir._source import Span
from kernelbook.ir._types import Scalar


@dataclass(frozen=True, eq=False)
class Resource:
    """A variable with a `@group` and a `@binding`."""

    name: str
    group: int
    binding: int
    space: Space
    access: Access
    type: Type
    span: Span


@dataclass(frozen=True, eq=False)
class Override:
    name: str
    id: int | None
    type: Scalar
    has_default: bool
    span: Span


@dataclass(frozen=True, eq=False)
class Entry:
    """A compute entry point, with what it uses itself or through the functions that it calls."""

    name: str
    span: Span
    last_line: int
    resources: tuple[Resource, ...]
    """By group, then by binding."""
    read: frozenset[Resource]
    """Those that it may read; likewise `written`. The syntax decides, so both may be too large."""
    written: frozenset[Resource]
    overrides: tuple[Override, ...]
    loops: tuple[Span, ...]
    returns: tuple[tuple[int, int], ...]
    """Where in the text each of its own `return;` starts and ends."""
    end: int
    """Where in the text its closing brace is."""


@dataclass(frozen=True)
class InBuffer:
    """A buffer in WGSL's layout. A type with an `open_end` adds that array's length to the
    launch's geometry."""

    wide: bool = False
    """It has 2**31 bytes or more."""


@dataclass(frozen=True)
class AsNumbers:
    """A small uniform, as scalars of the launch: its `leaves_of`, each as its `carrier`."""


@dataclass(frozen=True)
class Texels:
    """A buffer of rows of texels, each `channels` of the texture's 32-bit scalar. It adds the
    width, the height, and the depth or layers to the launch's geometry, with 1 for a missing axis.

    Missing channels read as 0, and a missing alpha as 1. There is one mip level.
    """

    channels: int


@dataclass(frozen=True)
class Sampling:
    filter: Literal["linear", "nearest"] = "linear"
    address: Literal["clamp-to-edge", "repeat", "mirror-repeat"] = "clamp-to-edge"


Passed = InBuffer | AsNumbers | Texels | Sampling


@dataclass(frozen=True)
class Setup:
    """All of a launch that its code may depend on.

    Its buffers, its geometry and its scalars each come in the order of the entry's resources. No
    two of the buffers overlap.
    """

    entry: Entry
    passed: tuple[Passed, ...]
    """For each of the entry's resources."""
    overrides: tuple[tuple[Override, Number], ...]
    """Those that were given a value."""
