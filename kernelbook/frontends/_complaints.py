"""The one shape of a compile error, whatever the language."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence

from kernelbook._errors import CompileError
from kernelbook.ir._source import Span


def complaint(problem: str, span: Span | None, fix: str, callers: Sequence[Span] = ()) -> str:
    lines = [problem, *([span.excerpt()] if span else ())]
    lines += [f"  called from {caller}" for caller in callers[:3]]
    return "\n".join([*lines, fix] if fix else lines)


def compile_error(
    kernel: str, problem: str, span: Span | None, fix: str, callers: Sequence[Span] = ()
) -> CompileError:
    return CompileError(complaint(f"kernel `{kernel}`: {problem}", span, fix, callers))


def suggestion(name: str, known: Iterable[str], otherwise: str) -> str:
    close = difflib.get_close_matches(name, [n for n in known if isinstance(n, str)], n=1)
    return f"Did you mean `{close[0]}`?" if close else otherwise
