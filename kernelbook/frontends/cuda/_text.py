"""A CUDA C++ text: its kernels, and which of its declarations are only for the host."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate

from kernelbook._errors import CompileError
from kernelbook.frontends._complaints import complaint
from kernelbook.frontends.cuda._declarations import Declaration, declarations_of
from kernelbook.frontends.cuda._kernels import Function, parameters_of, template_of
from kernelbook.frontends.cuda._tokens import DEPTHS, Token, separated, spelled, tokens_of
from kernelbook.ir._source import Source, Span

MOST_CHARACTERS = 1_000_000
MOST_NESTING = 200
_SPACES = ("__global__", "__device__", "__constant__", "__shared__", "__managed__")
_WORD, _REST_OF_LINE = re.compile(r"(\w+)"), re.compile(r"[ \t]*(.+)")
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


class Text:
    def __init__(self, text: str, source: Source) -> None:
        if len(text) > MOST_CHARACTERS:
            raise CompileError(
                f"this CUDA C++ has {len(text):,} characters, and the limit is "
                f"{MOST_CHARACTERS:,}\nSplit it, or move a part to a file that it includes."
            )
        self.text = text = re.sub("\r\n?", "\n", text.removeprefix("\ufeff"))
        self.source = replace(source, lines=[f"{line}\n" for line in text.split("\n")])
        self._line_starts = [0, *accumulate(map(len, self.source.lines))]
        if stray := _NOT_TEXT.search(text):
            problem = f"the character U+{ord(stray[0]):04X} cannot be part of a program"
            line = bisect_right(self._line_starts, stray.start())
            raise CompileError(f"{problem}\n  {Span(self.source, line)}\nRemove it.")
        self.tokens = tokens_of(text)
        self._check_nesting()
        self._macros: dict[str, set[str]] = defaultdict(set)
        self.includes: list[str] = []
        for _, directive, *rest in self.tokens.directives:
            if directive.text == "define" and rest:
                self._macros[rest[0].text].update(token.text for token in rest[1:])
            elif directive.text == "include":
                self.includes.append(spelled(rest).strip('<>"'))
        self.declarations = list(declarations_of(self.tokens.code))
        marks = self._words_for(["__global__"])
        self.kernels: dict[Declaration, Function] = {
            each: self._function(each, each.name)
            for each in self.declarations
            if each.body and each.name and not marks.isdisjoint(_head(each))
        }
        """A kernel's number is its place here."""
        marks = self._words_for(_SPACES)
        self.for_the_device = {d for d in self.declarations if not marks.isdisjoint(_words(d))}

    @property
    def has_main(self) -> bool:
        return any(
            each.body and each.name and each.name.text == "main" and not each.scope
            for each in self.declarations
            if each not in self.for_the_device
        )

    @property
    def unset_constants(self) -> set[str]:
        """Among other words, the `__constant__` variables that wait for `cudaMemcpyToSymbol`."""
        return {
            token.text
            for each in self.declarations
            if "__constant__" in _words(each)
            for declarator in separated(each.tokens)
            if not any(token.text in ("=", "{") for token in declarator)
            for token in declarator
        }

    def declaration_at(self, start: int, end: int) -> Declaration | None:
        overlapping = (
            d for d in self.declarations if d.tokens[0].start < end and start < d.tokens[-1].end
        )
        return next(overlapping, None)

    def declaration_on(self, line: int) -> Declaration | None:
        is_here = 0 < line < len(self._line_starts)
        return self.declaration_at(*self._line_starts[line - 1 : line + 1]) if is_here else None

    def span(self, start: int, end: int) -> Span:
        number = min(bisect_right(self._line_starts, start), len(self.source.lines))
        line, first = self.source.lines[number - 1], self._line_starts[number - 1]
        columns = (len(line[: at - first].encode()) for at in (start, end))
        return Span(self.source, number, *columns)

    def span_at(self, offset: int, *, whole_line: bool = False) -> Span:
        """Of the word that starts there, or of the rest of the line without its indentation."""
        found = (_REST_OF_LINE if whole_line else _WORD).match(self.text, offset)
        return self.span(*(found.span(1) if found else (offset, offset + 1)))

    def for_the_host(self) -> set[Declaration]:
        """The unmarked functions and variables that no device code can be naming."""
        by_name: dict[str, list[Declaration]] = defaultdict(list)
        unused, marks = set(), self._words_for(["__host__"])
        for each in self.declarations:
            if each not in self.for_the_device and not marks.isdisjoint(_head(each)):
                unused.add(each)
            elif each not in self.for_the_device and each.name:
                unused.add(each)
                by_name[each.name.text].append(each)
        waiting = [word for d in self.declarations if d not in unused for word in _words(d)]
        seen = set()
        while waiting:
            if (word := waiting.pop()) not in seen:
                seen.add(word)
                waiting += self._macros.get(word, ())
                for each in by_name.get(word, ()):
                    unused.discard(each)
                    waiting += _words(each)
        return unused

    def _check_nesting(self) -> None:
        depth = 0
        for token in self.tokens.code:
            if (depth := max(depth + DEPTHS.get(token.text, 0), 0)) > MOST_NESTING:
                problem = f"brackets are nested more than {MOST_NESTING} deep"
                span = self.span(token.start, token.end)
                raise CompileError(complaint(problem, span, "Move a part into a function."))

    def _words_for(self, marks: Iterable[str]) -> set[str]:
        """With the macros that may stand for one of them."""
        words = set(marks)
        while more := {n for n, body in self._macros.items() if not body.isdisjoint(words)} - words:
            words |= more
        return words

    def _function(self, declaration: Declaration, name: Token) -> Function:
        listed, template = declaration.parameters or [], declaration.template
        is_plain = not listed or not any(
            name.start < line[0].start < listed[-1].end for line in self.tokens.directives
        )
        return Function(
            name.text,
            declaration.scope,
            self.span(name.start, name.end),
            bisect_right(self._line_starts, declaration.tokens[-1].start),
            parameters_of(listed, self._macros) if is_plain else (),
            None if template is None else template_of(template),
            is_plain,
        )


def _words(declaration: Declaration) -> list[str]:
    return [token.text for token in declaration.tokens if token.kind == "name"]


def _head(declaration: Declaration) -> list[str]:
    """A function's words before its body."""
    if declaration.parameters is None:
        return []
    end = (declaration.body or declaration.tokens[-1]).start
    return [token.text for token in declaration.tokens if token.start < end]
