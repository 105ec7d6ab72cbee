"""Frames from a Python function."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from kernelbook.display._inputs import Inputs
from kernelbook.display._sources import CalledSource, Request
from kernelbook.ir._types import F32, I32
from kernelbook.runtime._scope import device as current_device

_ANNOTATIONS = {"float": F32, "f32": F32, "float32": F32, "int": I32, "i32": I32, "int32": I32}


class FunctionSource(CalledSource):
    watches_arrays = sets_constants = True

    def __init__(self, function: Callable[..., Any], request: Request) -> None:
        self.title = getattr(function, "__name__", type(function).__name__)
        self.size, self.device, self._function = request.size, current_device(), function
        self._globals: list[tuple[dict[str, Any], str, Any]] = []
        named = {
            name: parameter
            for name, parameter in inspect.signature(function).parameters.items()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }
        if takes_any(function):
            extra = inspect.Parameter("extra", inspect.Parameter.KEYWORD_ONLY)
            named |= {name: extra for name in request.arguments if name not in named}
        types = {
            name: _ANNOTATIONS.get(getattr(p.annotation, "__name__", str(p.annotation)))
            for name, p in named.items()
        }
        self._positional = [name for name, p in named.items() if p.kind is p.POSITIONAL_ONLY]
        self._fixed = self._sort(named, types, request)

    def render(self, inputs: Inputs, frame: int) -> Any:
        values = self._fixed | self._changing(inputs, frame)
        self._globals = []  # What it changes itself is no news.
        image = self._function(*[values.pop(name) for name in self._positional], **values)
        self._globals = list(_globals_used(self._function, set()))
        if image is None:
            raise TypeError(f"`{self.title}` returned nothing; return the picture, as an array")
        return image

    def has_changed(self) -> bool:
        return any(names.get(name) is not was for names, name, was in self._globals)


def _globals_used(function: Any, seen: set[Any]) -> Iterator[tuple[dict[str, Any], str, Any]]:
    """Also those of the functions in its module that it calls."""
    function = getattr(function, "__func__", function)
    if not isinstance(function, FunctionType) or function in seen:
        return
    seen.add(function)
    codes, names = [function.__code__], function.__globals__
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
        for name in _global_names(code):
            value = names.get(name)
            yield names, name, value
            if isinstance(value, FunctionType) and value.__globals__ is names:
                yield from _globals_used(value, seen)


@lru_cache(maxsize=256)
def _global_names(code: CodeType) -> set[str]:
    return {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}


def takes_any(source: Any) -> bool:
    parameters = inspect.signature(source).parameters.values()
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
