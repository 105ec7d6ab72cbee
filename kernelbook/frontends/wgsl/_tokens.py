"""Splits a shader into tokens, and tells the brackets of templates from comparisons."""

from __future__ import annotations

import re
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate

from kernelbook._errors import CompileError
from kernelbook.frontends._complaints import complaint
from kernelbook.ir._source import Source, Span

LONGEST_TEXT = 2_000_000
END, OPEN_TEMPLATE, CLOSE_TEMPLATE = "the end of the text", "< ", "> "
"""No token of a text has a space."""

_BLANK = r" \t-\r\x85\u200e\u200f\u2028\u2029"
_LETTER = rf"[^{_BLANK}\x00-/:-@\[-^`{{-\x7f]"
_TOKEN = re.compile(
    rf"""(
      [;,(){{}}\[\]:@~]
    | 0[xX][0-9a-fA-F]*\.?[0-9a-fA-F]*(?:[pP][+-]?[0-9]+)?{_LETTER}*
    | (?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?{_LETTER}*
    | {_LETTER}+
    | <<=? | >>=? | && | \|\| | \+\+ | -- | -> | [-+*/%&|^<>=!]=
    | [^{_BLANK}]
    )""",
    re.VERBOSE,
)
_COMMENT = re.compile(r"//[^\n-\r\x85\u2028\u2029]*|/\*")
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_SURROGATE = re.compile("[\ud800-\udfff]")
_CLOSERS = (">", ">>", ">=", ">>=")
_NOTABLE = frozenset(("<", *_CLOSERS, "(", "[", ")", "]", "=", ";", "{", ":", "&&", "||", "--"))


class Tokens:
    """`texts` ends with END. Nodes know their place by its indices."""

    def __init__(self, text: str, source: Source) -> None:
        self._text, self._source = text, source
        if len(text) > LONGEST_TEXT:
            problem = f"the shader has {len(text):,} characters, and {LONGEST_TEXT:,} is the limit"
            raise CompileError(complaint(problem, None, "Pass large tables as arrays."))
        if broken := _SURROGATE.search(text):
            problem = f"{Span(source, self._line_of(broken.start()))} is not valid Unicode"
            raise CompileError(complaint(problem, None, "Read the shader's file as UTF-8."))
        parts = _TOKEN.split(self._without_comments())
        self.texts: list[str] = []
        self.starts: list[int] = []
        self._find_templates([*parts[1::2], END], list(accumulate(map(len, parts)))[::2])

    def _without_comments(self) -> str:
        """With spaces in their place, and in that of a byte order mark."""
        text = self._text
        done = int(text.startswith("\ufeff"))
        kept = [" " * done]
        while comment := _COMMENT.search(text, done):
            start, end = comment.span()
            depth = int(comment[0] == "/*")
            while depth:
                edge = _COMMENT_EDGE.search(text, end)
                if edge is None:
                    fix = "Close it with `*/`. Comments nest, so each `/*` inside needs one too."
                    span = self._span(start, start + 2)
                    raise CompileError(complaint("this comment never ends", span, fix))
                depth, end = depth + (1 if edge[0] == "/*" else -1), edge.end()
            kept += text[done:start], " " * (end - start)
            done = end
        return "".join(kept) + text[done:]

    def _find_templates(self, found: list[str], found_at: list[int]) -> None:
        """A `<` after a name opens a template if a `>` comes before its expression can end."""
        texts, starts = self.texts, self.starts
        candidates: list[tuple[int, int]] = []
        depth = 0
        for number, token in enumerate(found):
            start = found_at[number]
            if token not in _NOTABLE:
                pass
            elif token in ("(", "["):
                depth += 1
            elif token in (")", "]", "&&", "||"):
                while candidates and candidates[-1][1] >= depth:
                    candidates.pop()
                depth = max(depth - (token in ")]"), 0)
            elif token == "<":
                if texts and texts[-1].isidentifier():
                    candidates.append((len(texts), depth))
            elif token in _CLOSERS:
                while token[:1] == ">" and candidates and candidates[-1][1] == depth:
                    texts[candidates.pop()[0]] = OPEN_TEMPLATE
                    texts.append(CLOSE_TEMPLATE)
                    starts.append(start)
                    token, start = token[1:], start + 1
                if not token:
                    continue
            elif token != "--":
                candidates.clear()
                depth = 0
            elif found[number + 1] not in (";", ")", "}"):
                texts.append("-")  # As in `a--b`.
                starts.append(start)
                token, start = "-", start + 1
            texts.append(token)
            starts.append(start)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self._text.split("\n"))]

    def _line_of(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def _span(self, start: int, end: int) -> Span:
        line = self._line_of(start)
        first, following = self._line_starts[line - 1 : line + 1]
        if self._text.isascii():
            return Span(self._source, line, start - first, min(end, following - 1) - first)
        before, marked = self._text[first:start], self._text[start : min(end, following - 1)]
        column = len(before.encode())
        return Span(self._source, line, column, column + len(marked.encode()))

    def end_of(self, number: int) -> int:
        return self.starts[number] + len(self.texts[number].rstrip())

    def span(self, first: int, last: int) -> Span:
        """What lies beyond the first token's line is left out."""
        if self.texts[first] is END:
            end = self.end_of(first - 1) if first else 0
            return self._span(end, end + 1)
        return self._span(self.starts[first], self.end_of(last))

    def error(self, problem: str, first: int, last: int, fix: str) -> CompileError:
        return CompileError(complaint(problem, self.span(first, last), fix))
