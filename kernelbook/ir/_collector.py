"""Keeps Python's cycle collector from searching a program again and again as it grows."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_RARELY = 4_000_037
"""New objects between collections: more than any stage makes, and no user's own choice."""


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """Only a call that found the user's threshold puts it back, so threads need no lock.

    Unlike `gc.disable`, a threshold shows whether somebody has set another meanwhile.
    """
    usual = gc.get_threshold()[0]
    raises_it = 0 < usual < _RARELY
    try:
        if raises_it:
            gc.set_threshold(_RARELY)
        yield
    finally:
        if raises_it and gc.get_threshold()[0] == _RARELY:
            gc.set_threshold(usual)
