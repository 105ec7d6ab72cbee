"""How GPUs cover a grid with groups."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from kernelbook.backends._contract import Shape
from kernelbook.codegen._printer import GROUP_THREADS
from kernelbook.ir._divergence import Divergence
from kernelbook.ir._nodes import Access, Loop, walk
from kernelbook.ir._program import Program

_ROW = 32
_PATCH_ROW = 8
_POINTS = 4
_SHORT_KERNEL = 200
_LONG_ROW = 1 << 16
"""A few rows of this length are each covered like a line, as a tile would overhang them."""
_LARGE_GRID = 1 << 22


def gpu_group(program: Program, grid: Shape) -> Shape:
    """The kernel's own group, or else a tile whose rows fill a memory transaction.

    Only a short axis changes the tile, so a kernel is compiled for few of them.
    """
    if program.group is not None:
        return program.group
    if len(grid) == 2 and grid[0] < _ROW and grid[1] >= _LONG_ROW:
        return 1, *_coarsened(program, (math.prod(grid),), (GROUP_THREADS,))
    row = _PATCH_ROW if len(grid) > 1 and _diverges_without_memory(program) else _ROW
    sizes, left = [], GROUP_THREADS
    for axis in reversed(range(1, len(grid))):
        most = min(left, row) if axis == len(grid) - 1 and max(grid[:axis]) > 4 else left
        size = most if grid[axis] > 4 else min(most, 4)
        sizes.append(size)
        left //= size
    return _coarsened(program, grid, (left, *reversed(sizes)))


def _diverges_without_memory(program: Program) -> bool:
    """As a fractal or a ray marcher does, whose neighbours in a patch leave its loops together."""
    loops = [statement for statement in program.statements if isinstance(statement, Loop)]
    inside = (statement for loop in loops for statement in walk(loop.body))
    if not loops or any(isinstance(s, Access) and s.at.buffer.space == "global" for s in inside):
        return False
    parted = Divergence(program.body, program.label, dict.fromkeys(program.inputs.thread)).parted
    return any(loop.label in parted for loop in loops)


def _coarsened(program: Program, grid: Shape, group: Shape) -> Shape:
    """A larger tile for a short kernel on a large grid, of which each thread takes several points.

    Starting a group costs more than such a kernel does, and loads for several points overlap.
    """
    statements = program.statements
    if (
        not program.has_subgroups
        and len(statements) <= _SHORT_KERNEL
        and not any(isinstance(statement, Loop) for statement in statements)
        and math.prod(grid) >= _LARGE_GRID
        and grid[0] >= _POINTS * group[0]
    ):
        return _POINTS * group[0], *group[1:]
    return group


def dispatches(grid: Shape, group: Shape, most: Sequence[int]) -> Iterator[tuple[Shape, Shape]]:
    """Parts of at most `most` groups along x, y and z: each one's first group, and its x, y, z."""
    counts = [-(-extent // size) for extent, size in zip(grid, group, strict=True)]
    limits = most[: len(grid)][::-1]
    starts = [range(0, count, limit) for count, limit in zip(counts, limits, strict=True)]
    for origin in itertools.product(*starts):
        sizes = [
            min(n - first, limit) for n, first, limit in zip(counts, origin, limits, strict=True)
        ]
        yield origin, (*reversed(sizes), 1, 1)[:3]
