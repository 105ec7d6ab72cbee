"""The registry of Python objects whose calls the compiler handles itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from kernelbook.frontends.python._terms import Term

Handler = Callable[..., Term]
"""Takes the context and then the call's arguments, which are checked against its signature."""
H = TypeVar("H", bound=Handler)

_HANDLERS: dict[int, Handler] = {}


def intrinsic(*callables: Any) -> Callable[[H], H]:
    def register(handler: H) -> H:
        _HANDLERS.update({id(each): handler for each in callables})
        return handler

    return register


def handler_of(callee: Any) -> Handler | None:
    return _HANDLERS.get(id(callee))
