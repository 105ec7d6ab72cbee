"""Where an expression is being evaluated, and how to complain of it."""

from __future__ import annotations

from typing import NoReturn

from kernelbook._errors import CompileError, Unsupported
from kernelbook.frontends._complaints import complaint
from kernelbook.ir._builder import Builder
from kernelbook.ir._source import Span


class Context:
    """A const-expression adds nothing to `build`, so one needs no kernel."""

    def __init__(self, checked: bool = True) -> None:
        self.build = Builder()
        self.checked = checked

    @property
    def span(self) -> Span | None:
        return self.build.span

    @span.setter
    def span(self, span: Span | None) -> None:
        self.build.span = span

    def worded(self, problem: str, fix: str) -> str:
        return complaint(problem, self.span, fix)

    def fail(self, problem: str, fix: str = "") -> NoReturn:
        raise CompileError(self.worded(problem, fix))

    def unsupported(self, what: str, fix: str = "") -> NoReturn:
        raise Unsupported(self.worded(f"{what} is not supported on this backend", fix))
