"""Reads a C++ compiler's log, and words it as kernelbook's own errors are."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath

from kernelbook._errors import CompileError
from kernelbook.frontends._complaints import complaint
from kernelbook.frontends.cuda._rewriting import FILE, as_written
from kernelbook.ir._source import Span

_MOST_SHOWN = 3
_HEAD = re.compile(
    r"(?P<file>\S.*?)(?:\((?P<line>\d+)\)|:(?P<row>\d+)(?::(?P<column>\d+))?)? ?: "
    r"(?:catastrophic |fatal |Command-line )?(?P<level>error|warning)"
    r"(?: #?\w+(?:-D)?)?: (?P<text>.*)"
    r"|(?:ptxas|nvcc|nvlink)\b.*?(?P<severity>error|fatal|warning|info) *: (?P<words>.*)"
)
_IN_THE_TEXT = re.compile(rf"at line (\d+) of \S*{FILE}|{FILE}:(\d+)")
_OPENED = re.compile(rf"{FILE}[(:](\d+)(?:\)|:\d+): note.*to match this")
_INSTANCE = re.compile(r"\[with (.*?)\]\"")

Locate = Callable[[int, int | None], Span]
"""From a line of what was compiled, and a column in bytes if one is known."""


@dataclass
class Diagnostic:
    level: str
    message: str
    file: str = ""
    file_line: int = 0
    line: int | None = None
    """In the text, even if the complaint is about a header that it uses."""
    column: int | None = None
    fix: str = ""
    span: Span | None = None

    @property
    def is_error(self) -> bool:
        return self.level in ("error", "fatal")

    def located(self, locate: Locate) -> Diagnostic:
        return self if self.line is None else replace(self, span=locate(self.line, self.column))

    def __str__(self) -> str:
        problem = "warning: " * (self.level == "warning") + self.message
        return complaint(problem, self.span, self.fix)


def diagnostics_in(log: str) -> list[Diagnostic]:
    found: list[Diagnostic] = []
    for line in log.splitlines():
        if head := _HEAD.fullmatch(line):
            found.append(_started(head))
        elif found:
            _continue(found[-1], line)
    return found


def _started(head: re.Match[str]) -> Diagnostic:
    if head["severity"]:
        return Diagnostic(head["severity"], _plain(head["words"]))
    number = head["line"] or head["row"]
    found = Diagnostic(head["level"], _plain(head["text"]), head["file"], int(number or 0))
    if number and found.file.endswith(FILE):
        found.line, found.column = int(number), int(head["column"]) - 1 if head["column"] else None
    elif number and not found.file.startswith("__"):
        found.message += f" (in {PureWindowsPath(found.file).name}, line {number})"
    elif found.file == "At end of source":
        found.message += " before the end of the text"
    return found


def _continue(latest: Diagnostic, line: str) -> None:
    if line.strip() == "^":
        if latest.file.endswith(FILE) and latest.column is None:
            latest.column = max(line.index("^") - 2, 0)
    elif line.lstrip().startswith("argument types are:"):
        latest.message += f"; the {_plain(line.strip())}"
    elif latest.line is None and (opened := _OPENED.search(line)):
        latest.line = int(opened[1])
        latest.message += ", to close what this line opens"
    elif "instantiation of" in line or "required from" in line:
        if latest.line is None and (place := _IN_THE_TEXT.search(line)):
            latest.line = int(place[1] or place[2])
        if "__kb" not in line and not latest.fix and (instance := _INSTANCE.search(line)):
            latest.fix = f"This is with {as_written(instance[1])}."


def _plain(message: str) -> str:
    message = re.sub(rf"\S*{FILE}", "this text", as_written(message))
    return re.sub(r'"([^"]*)"', r"`\1`", message)


def refusal(errors: Sequence[Diagnostic]) -> CompileError:
    """The first few errors, and only one of each line, as the rest tend to follow from it."""
    by_line = {each.line or each.message: each for each in reversed(errors)}
    firsts = [each for each in errors if by_line[each.line or each.message] is each]
    parts = [str(each) for each in firsts[:_MOST_SHOWN]]
    if more := len(firsts[_MOST_SHOWN:]):
        parts.append(f"There are errors on {more} more line{'s' * (more > 1)}.")
    return CompileError("\n\n".join(parts))
