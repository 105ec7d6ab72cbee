"""Keeps kernelbook's own frames out of the tracebacks that IPython shows."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from types import FrameType, TracebackType
from typing import Any

from kernelbook._errors import ABOUT_THE_CALL
from kernelbook.runtime._session import place_of

_RUNNERS = ("kernelbook.notebook._body", "kernelbook.notebook._python_body")


def without_internals(show: Callable[..., None]) -> Callable[..., None]:
    """Wraps `showtraceback`. IPython's one hook for this, `set_custom_exc`, is the user's."""

    def show_trimmed(exc_tuple: Any = None, *args: Any, **options: Any) -> None:
        error = sys.exception() if exc_tuple is None else exc_tuple[1]
        if error is not None and error.__traceback__ is not None:
            entries = list(_entries(error.__traceback__))
            kept = _trimmed(entries, isinstance(error, ABOUT_THE_CALL))
            if len(kept) < len(entries) or not all(entry.tb_lineno for entry in kept):
                error.__traceback__ = _linked(kept)
                exc_tuple = exc_tuple and (type(error), error, error.__traceback__)
                if isinstance(error, KeyboardInterrupt):
                    error.__context__ = None  # Whatever a driver happened to be handling.
                if len(kept) == 1 and isinstance(error, SyntaxError):
                    options["running_compiled_code"] = False
        show(exc_tuple, *args, **options)

    return show_trimmed


def _entries(entry: TracebackType | None) -> Iterator[TracebackType]:
    while entry is not None:
        yield entry
        entry = entry.tb_next


def _module(entry: TracebackType) -> str:
    if entry.tb_frame.f_code.co_filename.startswith("<kernelbook"):
        return "kernelbook"
    return str(entry.tb_frame.f_globals.get("__name__"))


def _trimmed(entries: list[TracebackType], is_about_the_call: bool) -> list[TracebackType]:
    # The first entry is IPython's, which it leaves out itself.
    first, *rest = entries
    runners = [n for n, entry in enumerate(rest) if _module(entry) in _RUNNERS]
    if runners:
        rest = rest[runners[-1] + 1 :]
    if is_about_the_call:
        users = [n for n, entry in enumerate(rest) if _module(entry) == "__main__"]
        for n in range(users[-1] if users else 0, len(rest)):
            if _module(rest[n]).partition(".")[0] == "kernelbook":
                return [first, *rest[:n]]
    return [first, *rest]


def _linked(entries: list[TracebackType]) -> TracebackType | None:
    linked = None
    for entry in reversed(entries):
        if entry.tb_lineno:
            linked = TracebackType(linked, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
        else:
            frame = _with_a_line(entry.tb_frame, entry.tb_lasti)
            linked = TracebackType(linked, frame, frame.f_lasti, frame.f_lineno)
    return linked


def _with_a_line(frame: FrameType, instruction: int) -> FrameType:
    """A stand-in. An interrupt may fall on a loop's jump, whose lack of a line breaks IPython."""
    code = frame.f_code
    above = "\n" * (place_of(code, instruction).line - 1)
    stub = compile(f"{above}__import__('sys')._getframe()", code.co_filename, "eval")
    stand_in: FrameType = eval(stub.replace(co_name=code.co_name), frame.f_globals, frame.f_locals)
    return stand_in
