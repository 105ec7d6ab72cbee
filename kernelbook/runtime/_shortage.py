"""Says what holds a device's memory, when there is no more."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from kernelbook.runtime._pool import Lease, Pool

_MOST_LISTED = 5


def names_by_memory(variables: Mapping[str, Any]) -> dict[Lease, list[str]]:
    names = defaultdict(list)
    for name, value in list(variables.items()):
        if hasattr(type(value), "_regarded_as") and "_memory" in vars(value):
            names[value._memory].append(str(name))
    return names


def explain_shortage(pool: Pool, nbytes: int, what: object, figures: tuple[int, int] | None) -> str:
    arrays = pool.arrays()
    held = sum(memory.nbytes for memory, _ in arrays)
    lines = [
        f"{pool.device} has no room for the {nbytes:,} bytes of {what}; {len(arrays)} "
        f"arrays hold {held:,} bytes there. `free()` those that are not needed."
    ]
    names = names_by_memory(getattr(sys.modules.get("__main__"), "__dict__", {}))
    for memory, layout in arrays[:_MOST_LISTED]:
        known_as = "".join(f"`{name}`, " for name in names[memory])
        lines.append(f"  {memory.nbytes:,} bytes: {known_as}{layout}")
    if figures is not None:
        free, total = figures
        lines.append(
            f"Of its {total:,} bytes, {free:,} are free, and the driver, other libraries and "
            f"other processes hold {max(total - free - held, 0):,}."
        )
    return "\n".join(lines)
