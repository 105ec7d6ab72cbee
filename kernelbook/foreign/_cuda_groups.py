"""The blocks of a CUDA C++ launch: their shape, and their dynamic shared memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from kernelbook._errors import Unsupported
from kernelbook.backends._contract import Shape
from kernelbook.foreign._cuda_specialisation import Loaded
from kernelbook.foreign._grids import Groups, whole_groups
from kernelbook.frontends._complaints import complaint
from kernelbook.runtime._binding import ArrayArgument
from kernelbook.runtime._launch import extents_of
from kernelbook.runtime._session import shown

_USUAL_GROUPS = ((256,), (16, 16), (8, 8, 4))


def grid_and_group(
    grid: Any, group: Shape | None, loaded: Loaded, arrays: Sequence[ArrayArgument]
) -> tuple[Shape, Shape]:
    name, axes = loaded.written.name, loaded.entry.axes
    for array in arrays:
        if array.given is grid:
            grid = (math.prod(array.shape),) if axes == 1 else array.shape[:axes][::-1]
    if group is None:
        extents = grid[0] if isinstance(grid, Groups) else extents_of(grid, name)
        last = max((axis for axis, extent in enumerate(extents) if extent != 1), default=0)
        group = _within(_USUAL_GROUPS[last], loaded.function.most_threads)
    return whole_groups(grid, group, name), group


def _within(group: Shape, most: int) -> Shape:
    if len(group) == 1:
        return (min(group[0], most),)
    sizes = list(group)
    while math.prod(sizes) > most:
        sizes[max(range(len(sizes)), key=lambda axis: (sizes[axis], axis))] //= 2
    return tuple(sizes)


def check_launch(loaded: Loaded, group: Shape, shared_bytes: int) -> None:
    name, function = loaded.written.name, loaded.function
    if math.prod(group) > function.most_threads:
        most = loaded.device.limits["group_threads"]
        why = ", given its registers or `__launch_bounds__`" * (function.most_threads < most)
        raise Unsupported(
            f"kernel `{name}` has group={shown(group)}, but on {loaded.device} it can have at most "
            f"{function.most_threads} threads in a group{why}"
        )
    if shared_bytes > function.most_shared_bytes:
        raise Unsupported(
            f"kernel `{name}` has shared_bytes={shared_bytes:,}, but on {loaded.device} it can "
            f"have at most {function.most_shared_bytes:,}"
        )
    if loaded.entry.has_dynamic_shared and not shared_bytes:
        problem = f"kernel `{name}` uses `extern __shared__` memory, but was given none"
        fix = f"Launch `{name}.configure(shared_bytes=…)`, or give its cell `--shared BYTES`."
        raise ValueError(complaint(problem, loaded.written.span, fix))
