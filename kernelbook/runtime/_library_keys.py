"""Names a specialisation across processes, if it is made of kernelbook's own code alone."""

from __future__ import annotations

from dataclasses import fields, is_dataclass
from types import FunctionType
from typing import Any

from kernelbook.ir._types import Scalar


class _Foreign(Exception):
    pass


def library_key(function: FunctionType, *particulars: Any) -> str:
    """Empty if the kernel is not trusted, or takes a function or a struct of the user's."""
    try:
        return _spelled((function, *particulars)) if "__trusted__" in function.__globals__ else ""
    except _Foreign:
        return ""


def _spelled(value: Any) -> str:
    if isinstance(value, type | FunctionType):
        if str(value.__module__).partition(".")[0] != "kernelbook" or "<" in value.__qualname__:
            raise _Foreign
        return f"{value.__module__}.{value.__qualname__}"
    if isinstance(value, tuple):
        return f"{type(value).__name__}({', '.join(map(_spelled, value))})"
    if is_dataclass(value):
        return type(value).__name__ + _spelled(tuple(getattr(value, f.name) for f in fields(value)))
    if isinstance(value, bool | int | float | str | Scalar | None):
        return repr(value)
    raise _Foreign
