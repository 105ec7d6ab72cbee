"""Puts an exception on a rank into words, with the places as the notebook names them."""

from __future__ import annotations

import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from kernelbook._errors import ABOUT_THE_CALL
from kernelbook.cluster._messages import Failure
from kernelbook.cluster._pickling import Packer
from kernelbook.frontends._places import read_source

_RUNNERS = ("kernelbook.cluster._rank", "kernelbook.notebook.")
_MOST_FRAMES = 12


def failure_of(
    error: BaseException, refusals: Mapping[str, str], outdated: Iterable[str]
) -> Failure:
    summary = _summary(error)
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    if cause is not None and not isinstance(error, KeyboardInterrupt):
        summary += f"\n(after {_summary(cause)})"
    for name, reason in refusals.items():
        if _misses(summary, name):
            summary += (
                f"\nThe notebook's `{name}` cannot be sent to the ranks ({reason}). "
                "Create it on them."
            )
    for name in outdated:
        if _misses(summary, name):
            summary += (
                f"\nThe notebook has bound `{name}` anew, and this job reads it without naming it. "
                f"Add a line with `{name}` alone, so that it is sent."
            )
    parcel = None
    with suppress(Exception):
        parcel = Packer().pack(error)
    frames = tuple(dict.fromkeys(_frames(error)))[-_MOST_FRAMES:]
    return Failure(summary, frames, parcel, isinstance(error, KeyboardInterrupt))


def _misses(summary: str, name: str) -> bool:
    return f"'{name}' is not defined" in summary or f"`{name}` is not defined" in summary


def _summary(error: BaseException) -> str:
    text = "".join(traceback.format_exception_only(error)).strip()
    return text.removeprefix(f"{type(error).__module__}.")


def _frames(error: BaseException) -> Iterator[tuple[str, str]]:
    """Those inside kernelbook matter only to the report of a bug."""
    hidden = ("kernelbook.",) if isinstance(error, ABOUT_THE_CALL) else _RUNNERS
    for frame, line in traceback.walk_tb(error.__traceback__):
        code = frame.f_code
        if f"{frame.f_globals.get('__name__')}.".startswith(hidden):
            continue
        if code.co_filename.startswith("<kernelbook"):
            continue
        source = read_source(code.co_filename)
        place = f"{source.label}, line {(line or 0) + source.line_offset}"
        text = source.lines[line - 1].strip() if 0 < (line or 0) <= len(source.lines) else ""
        yield place + f", in {code.co_name}" * (code.co_name != "<module>"), text
