"""Grids as WGSL and CUDA have them: (x, y, z), in whole groups."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from kernelbook.backends._contract import Shape
from kernelbook.runtime._launch import extents_of


class Groups(tuple[Shape]):
    """A grid that counts groups. They are wrapped, so that it equals no grid of threads."""


def grid_over(shape: Shape, group: Sequence[int]) -> Shape:
    """A thread for each element. Groups that are one row of threads number the elements in turn."""
    is_a_row = group[0] > 1 and math.prod(group[1:]) == 1
    return (math.prod(shape),) if is_a_row or not 1 <= len(shape) <= 3 else shape[::-1]


def whole_groups(grid: Any, group: Sequence[int], name: str) -> Shape:
    """The threads along each axis that `grid` or `group` extends along."""
    extents = grid[0] if isinstance(grid, Groups) else extents_of(grid, name)
    rank = max([len(extents), *(axis + 1 for axis, size in enumerate(group) if size > 1)])
    return tuple(
        extent * size if isinstance(grid, Groups) else extent + -extent % size
        for extent, size in zip_longest(extents, group[:rank], fillvalue=1)
    )
