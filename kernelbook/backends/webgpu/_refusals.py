"""Rewords what wgpu has against a user's shader as an error that points into their text."""

from __future__ import annotations

import logging
import re
import threading
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager

from kernelbook._errors import CompileError, Unsupported
from kernelbook.backends._alternatives import alternative_to
from kernelbook.frontends._complaints import complaint
from kernelbook.frontends.wgsl._interface import Entry
from kernelbook.frontends.wgsl._shader import Shader
from kernelbook.frontends.wgsl._tokens import Tokens
from kernelbook.ir._source import Span

_LACKING = re.compile(
    r"Capabilities(?:::|\()([A-Z0-9_ |]+)|`(\w+)` [\w -]*extension is not (?:yet )?supported"
)
# A word in naga's name for a feature, our key and our words for it, and the tokens that need it.
_FEATURES = (
    ("FLOAT16|f16", "f16", "f16", r"f16|(vec\d|mat\dx\d)h|\w*2x16float|quantizeToF16"),
    ("FLOAT64", "f64", "f64", r"f64|[\d.].*lf"),
    ("INT64_ATOMIC", "atomics64", "64-bit atomics", r"atomic"),
    ("INT64", "i64", "64-bit integers", r"[iu]64|\d.*l[iu]"),
    ("FLOAT32_ATOMIC", "float_atomics", "atomics of f32", r"atomic"),
    ("SUBGROUP", "subgroups", "subgroup operations", r"(subgroup|quad)[A-Z_]\w*|num_subgroups"),
    ("16BIT_NORM", "norm16", "16-bit normalised textures", r"\w+16[us]norm"),
)
_WIDE_CAST = re.compile(r"\b([fiu])64\s*[(>]")
"""Where a missing type is only converted to, naga does not name the feature."""
_GAPS = re.compile(
    r"is a pointer of space (?:Storage|Uniform|WorkGroup)"
    r"|[Nn]ot implemented as constant expression"
    r"|Abstract types may only appear in constant expressions"
    r"|Subexpression.s. are not constant"
    r"|unknown language extension"
    r"|identifier: `subgroupElect`"
    r"|[Ss]ubgroup operation is invalid: Operand .*has invalid type"
)
_HEADLINE = re.compile(r"Shader (?:'' parsing|validation) error: (.*)")
_QUOTED = re.compile(r" *(\d+) │ (.*)")
_MARKS = re.compile(r" +│ (.*?)(\^+)(?: ([^^]*))?")
_HANDLE = re.compile(r" (?:Some\()?\[\d+\]\)?| ''")
_MOST_NOTES = 3
_TAB = 4


class Gap(Unsupported):
    """The text may be valid WGSL that naga cannot take, so its translation is to run instead."""


@contextmanager
def without_logging() -> Iterator[None]:
    """naga logs some of what it then reports. Other threads are still heard."""
    logger, thread = logging.getLogger("wgpu"), threading.get_ident()

    def is_of_another_thread(_: logging.LogRecord) -> bool:
        return threading.get_ident() != thread

    logger.addFilter(is_of_another_thread)
    try:
        yield
    finally:
        logger.removeFilter(is_of_another_thread)


def unsupported(entry: Entry, problem: str, span: Span, fix: str) -> Unsupported:
    return Unsupported(complaint(f"kernel `{entry.name}`: {problem}", span, fix))


def reason(error: Exception) -> str:
    """wgpu's chain of causes in one line, without the calls and the numbers of its objects."""
    lines = [line.strip() for line in str(error).splitlines()]
    noise = ("Validation Error", "Caused by:", "In wgpu")
    causes = [line for line in lines if line and not line.startswith(noise)]
    return _HANDLE.sub("", ": ".join(causes[:_MOST_NOTES]))


def refusal(shader: Shader, text: str, error: Exception) -> CompileError | Unsupported:
    """`text` is what naga got, whose tokens are where the shader's are."""
    lines, tokens = str(error).splitlines(), shader.module.tokens
    headline = next((m[1] for line in lines if (m := _HEADLINE.match(line))), None)
    causes = [line.strip()[2:] for line in lines if line.lstrip().startswith("= ")]
    notes = [cause.removeprefix("note: ") for cause in causes if cause.startswith("note: ")]
    span, label = _marked(text, lines, tokens)
    if lacking := _LACKING.search("\n".join([headline or "", *causes])):
        return _lacks(lacking[1] or lacking[2], span, tokens)
    if "Unable to cast" in str(error) and (wide := _WIDE_CAST.findall(str(error))):
        return _lacks("FLOAT64" if wide[-1] == "f" else "INT64", span, tokens)
    if headline is None:
        problem = reason(error)
    elif len(notes) < len(causes):
        problem = ": ".join(causes)
    else:
        adds = label and label not in headline and label != "see msg"
        problem = f"{headline} ({label})" if adds else headline
    problem = _HANDLE.sub("", problem)
    if _GAPS.search("\n".join([problem, *notes])):
        return Gap(problem)
    advice = [note for note in notes if "github.com" not in note]
    fix = " ".join(map(_sentence, advice)) if len(advice) <= _MOST_NOTES else ""
    return CompileError(complaint(problem[0].lower() + problem[1:], span, fix))


def _sentence(note: str) -> str:
    return f"{note[:1].upper()}{note[1:].rstrip('.')}."


def _lacks(feature: str, span: Span | None, tokens: Tokens) -> Unsupported:
    for theirs, key, ours, needing in _FEATURES:
        if re.search(theirs, feature):
            users = (n for n, token in enumerate(tokens.texts) if re.fullmatch(needing, token))
            if span is None and (first := next(users, None)) is not None:
                span = tokens.span(first, first)
            return Unsupported(complaint(f"this device has no {ours}", span, alternative_to(key)))
    problem = f"wgpu does not support `{feature.lower()}` on this device"
    return Unsupported(complaint(problem, span, alternative_to(feature)))


def _marked(text: str, lines: list[str], tokens: Tokens) -> tuple[Span | None, str]:
    """The last place that naga's excerpt has carets under, and its label.

    The earlier ones are its context: a declaration, or the whole function.
    """
    rows = text.split("\n")
    place, label, quoted = None, "", None
    for line in lines:
        if start := re.fullmatch(r" *┌─ \w*:(\d+):(\d+)", line):
            place = int(start[1]) - 1, int(start[2]) - 1, int(start[2])
        elif found := _QUOTED.fullmatch(line):
            quoted = found
        elif quoted and (marks := _MARKS.fullmatch(line)) and not marks[1].endswith("─"):
            row = int(quoted[1]) - 1
            columns = _columns(rows[row].rstrip())
            first = len(marks[1]) - (_columns(quoted[2])[-1] - columns[-1])  # Less the margin.
            ends = (bisect_right(columns, at) for at in (first, first + len(marks[2]) - 1))
            place, label = (row, next(ends) - 1, next(ends)), marks[3] or ""
    if place is None:
        return None, ""
    offset = sum(len(row) + 1 for row in rows[: place[0]])
    first, last = (bisect_right(tokens.starts, offset + at) - 1 for at in (place[1], place[2] - 1))
    return tokens.span(max(first, 0), max(last, 0)), "" if label.startswith("naga::") else label


def _columns(line: str) -> list[int]:
    """Where naga shows each character, and then the line's width."""
    columns = [0]
    for letter in line:
        width = 1 + (unicodedata.east_asian_width(letter) in "WF")
        if letter == "\t":
            width = _TAB - columns[-1] % _TAB
        elif unicodedata.category(letter) in ("Mn", "Me", "Cf"):
            width = 0
        columns.append(columns[-1] + width)
    return columns
