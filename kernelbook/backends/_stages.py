"""Keeps each stage of compiling kernelbook's own kernels on disk, not only their machine code.

Translating the path tracer takes Python longer than rendering a first frame. Nothing but this
package's files decides what such a kernel becomes, so their sizes and dates are in every key.
"""

from __future__ import annotations

import os
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from kernelbook.backends import _cache
from kernelbook.ir._collector import collecting_rarely

T = TypeVar("T")
_IMPORTED = time.time()


@cache
def _edition() -> str | None:
    """None if a file has changed since the import, as the code in memory may be the old one."""
    files = [sys.version]
    for folder, inner, names in os.walk(Path(__file__).parents[1]):
        inner[:] = sorted(set(inner) - {"__pycache__", "static"})
        for name in sorted(names):
            try:
                status = os.stat(os.path.join(folder, name))
            except OSError:
                return None
            if status.st_mtime > _IMPORTED:
                return None
            files.append(f"{folder} {name} {status.st_size} {status.st_mtime_ns}")
    return "\n".join(files)


def staged(key: str, stage: object, make: Callable[[], T]) -> T:
    """What `make` gives. Without a `key` it is made each time."""
    if not key or (edition := _edition()) is None:
        return make()
    inputs = edition, key, repr(stage)
    if (kept := _cache.look_up(inputs)) is not None:
        with collecting_rarely():
            found: T = pickle.loads(kept)
        return found
    made = make()
    # A program with a check cannot be kept, as the check's message is a closure.
    with suppress(pickle.PicklingError, AttributeError, RecursionError):
        _cache.keep(inputs, pickle.dumps(made, pickle.HIGHEST_PROTOCOL))
    return made
