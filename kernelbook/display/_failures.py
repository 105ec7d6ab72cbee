"""An error in a frame, as the few lines that a view shows."""

from __future__ import annotations

import traceback

from kernelbook._errors import CompileError, KernelError
from kernelbook.frontends._places import read_source
from kernelbook.ir._source import Span

_MOST_CHARACTERS = 4000


def explained(error: BaseException) -> str:
    """Text only, since the error itself would keep its frames' arrays."""
    if isinstance(error, KeyboardInterrupt):
        return "The frame was interrupted."
    kind = "IndexError" if isinstance(error, IndexError) else type(error).__name__
    try:
        text = f"{kind}: {error}"[:_MOST_CHARACTERS]
    except Exception:
        text = kind
    span = None if isinstance(error, CompileError | KernelError) else _users_line(error)
    return text if span is None else f"{text}\n{span.excerpt()}"


def _users_line(error: BaseException) -> Span | None:
    """The deepest line in the module of the view's function."""
    places = [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] != "kernelbook"
        and not frame.f_code.co_filename.startswith("<kernelbook")
    ]
    if not places:
        return None
    frame, line = [place for place in places if place[0].f_globals is places[0][0].f_globals][-1]
    source = read_source(frame.f_code.co_filename, frame.f_globals)
    text = source.lines[line - 1] if 0 < line <= len(source.lines) else ""
    return Span(source, line, len(text) - len(text.lstrip()))
