"""Keeps the kernels of users' edited functions from piling up.

Nothing tells that a function will not be passed again, so the caches of prepared work keep it.
That costs little, but for its machine code and pipelines.
"""

from __future__ import annotations

import weakref
from collections import deque

from kernelbook.runtime._kernel import Kernel

_MOST_NEW = 16
_newest: deque[weakref.ref[Kernel]] = deque()


def unloaded_later(kernel: Kernel) -> Kernel:
    """That happens once, so one that is still in use is compiled again, and then stays."""
    _newest.append(weakref.ref(kernel))
    if len(_newest) > _MOST_NEW and (oldest := _newest.popleft()()) is not None:
        oldest._unload()
    return kernel
