"""Warnings that point at the user's code."""

from __future__ import annotations

import sys
import warnings
from types import FrameType

_OURS = ("kernelbook", "contextlib", "functools")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """It is shown again each time that line runs."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in _OURS:
        frame = frame.f_back
    # Without a registry: with one, Python would keep quiet when a file is loaded a second time.
    module = str(frame.f_globals.get("__name__"))
    warnings.warn_explicit(message, category, frame.f_code.co_filename, frame.f_lineno, module)
