"""Checks what a page sends. `extension/src/viewer/protocol.ts` has the same list."""

from __future__ import annotations

import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

_LARGEST = 1e6
_MOST_EVENTS = 1000


class MalformedError(ValueError):
    pass


@dataclass(frozen=True)
class Event:
    kind: str
    arguments: tuple[Any, ...]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= _LARGEST  # NaN fails too.


_Field = tuple[str, Callable[[Any], bool]]
_FLAG: _Field = "true or false", lambda value: isinstance(value, bool)
_NUMBER: _Field = f"a number within ±{_LARGEST:,.0f}", _is_number
_FACTOR: _Field = "a positive number", lambda value: _is_number(value) and value >= 1 / _LARGEST
_COUNT: _Field = "a whole number from 0", lambda value: type(value) is int and 0 <= value < 2**53
_PIXEL: _Field = "a whole number from 0", lambda value: _COUNT[1](value) and _is_number(value)
_TEXT: _Field = "text", lambda value: isinstance(value, str)
_VALUE: _Field = "a number, a flag or a colour", lambda value: isinstance(value, int | float | str)

_EVENTS: dict[str, dict[str, _Field]] = {
    "hello": {"keepsStill": _FLAG},
    "present": {"keepsStill": _FLAG, "visible": _FLAG},
    "goodbye": {},
    "ping": {},
    "painted": {"number": _COUNT},
    "control": {"name": _TEXT, "value": _VALUE},
    "mouse": {"x": _NUMBER, "y": _NUMBER, "down": _FLAG},
    "hover": {"x": _PIXEL, "y": _PIXEL},
    "leave": {},
    "orbit": {"dx": _NUMBER, "dy": _NUMBER},
    "pan": {"dx": _NUMBER, "dy": _NUMBER},
    "zoom": {"factor": _FACTOR},
    "play": {},
    "pause": {},
    "step": {},
    "restart": {},
    "resetCamera": {},
    "save": {},
}


def parse(message: Any) -> tuple[str, list[Event]]:
    """The page that sent it, and its events."""
    if not isinstance(message, dict):
        raise MalformedError(f"expected an object, not {reprlib.repr(message)}")
    page, events = message.get("page"), message.get("events")
    if not isinstance(page, str) or len(page) > 64:
        raise MalformedError(f"`page` must be a short text, not {reprlib.repr(page)}")
    if not isinstance(events, list) or len(events) > _MOST_EVENTS:
        raise MalformedError(
            f"`events` must be a list of at most {_MOST_EVENTS}, not {reprlib.repr(events)}"
        )
    return page, [_event(each) for each in events]


def _event(event: Any) -> Event:
    kind = event.get("type") if isinstance(event, dict) else None
    if not isinstance(kind, str) or kind not in _EVENTS:
        raise MalformedError(f"{reprlib.repr(event)} is no known event")
    for name, (wanted, is_valid) in _EVENTS[kind].items():
        if not is_valid(value := event.get(name)):
            raise MalformedError(f"`{name}` of {kind} must be {wanted}, not {reprlib.repr(value)}")
    return Event(kind, tuple(event[name] for name in _EVENTS[kind]))
