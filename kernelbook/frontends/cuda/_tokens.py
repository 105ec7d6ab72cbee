"""Splits CUDA C++ into tokens, as far as finding its declarations needs."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

_CONTINUED = r"\\[ \t]*\n"
_TOKEN = re.compile(
    rf"""(?P<comment>//(?:{_CONTINUED}|[^\n])*|/\*.*?(?:\*/|\Z))
    |(?P<space>{_CONTINUED}|[^\S\n]+)
    |(?P<newline>\n)
    |(?P<literal>(?:u8|[uUL])?R"(?P<fence>[^\s()\\]{{0,16}})\(.*?(?:\)(?P=fence)"|\Z)
        |"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?
        |\.?[0-9](?:[eEpP][-+]|'\w|[\w.])*)
    |(?P<name>(?:[\w$]|[^\s\x00-\x7f])+)
    |(?P<symbol>::|\.\.\.|[=!]=|.)""",
    re.VERBOSE | re.DOTALL,
)
DEPTHS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


@dataclass
class _Conditional:
    depth: int
    is_skipped: bool
    is_settled: bool = False
    """An earlier branch opened or closed a bracket, which the others would do again."""


@dataclass
class Tokens:
    code: list[Token] = field(default_factory=list)
    """Outside directives. Every branch of an `#if` is here, as only the compiler can choose."""
    directives: list[list[Token]] = field(default_factory=list)
    names: list[Token] = field(default_factory=list)
    """All of them, wherever they are."""


def tokens_of(text: str) -> Tokens:
    tokens, depth = Tokens(), 0
    conditionals: list[_Conditional] = []
    skipping = False
    for line in _lines(text):
        tokens.names += [token for token in line if token.kind == "name"]
        if line[0].text == "#":
            _follow(conditionals, [token.text for token in line[1:]], depth)
            skipping = any(each.is_skipped for each in conditionals[-64:])
            tokens.directives += [line] * (len(line) > 1 and not skipping)
        elif not skipping:
            tokens.code += line
            depth += sum(DEPTHS.get(token.text, 0) for token in line)
    return tokens


def _lines(text: str) -> list[list[Token]]:
    lines: list[list[Token]] = [[]]
    for match in _TOKEN.finditer(text):
        if match.lastgroup == "newline":
            lines.append([])
        elif match.lastgroup not in ("comment", "space"):
            lines[-1].append(Token(match.lastgroup or "", match[0], *match.span()))
    return [line for line in lines if line]


def _follow(conditionals: list[_Conditional], words: list[str], depth: int) -> None:
    directive = words[0] if words else ""
    if directive in ("if", "ifdef", "ifndef"):
        conditionals.append(_Conditional(depth, words == ["if", "0"]))
    elif conditionals and directive.startswith("el"):
        latest = conditionals[-1]
        latest.is_skipped = latest.is_settled = latest.is_settled or depth != latest.depth
    elif conditionals and directive == "endif":
        conditionals.pop()


def closing(tokens: list[Token], start: int) -> int:
    """Where the bracket at `start` closes, which may be a template's `<`; else the end."""
    depth, angles = 0, 0
    for at in range(start, len(tokens)):
        text = tokens[at].text
        depth += DEPTHS.get(text, 0)
        if not depth:
            angles += (text == "<") - (text == ">")
            if angles <= 0:
                return at
    return len(tokens)


def separated(tokens: list[Token]) -> list[list[Token]]:
    """The parts between commas that no bracket encloses."""
    parts: list[list[Token]] = [[]]
    at = 0
    while at < len(tokens):
        text = tokens[at].text
        end = closing(tokens, at) if text in ("(", "[", "{", "<") else at
        end = at if end == len(tokens) else end  # A `<` that compares or shifts.
        if text == ",":
            parts.append([])
        else:
            parts[-1] += tokens[at : end + 1]
        at = end + 1
    return [part for part in parts if part]


def spelled(tokens: list[Token]) -> str:
    """On one line, with a space wherever the text has a gap."""
    gaps = (at and tokens[at - 1].end < token.start for at, token in enumerate(tokens))
    return "".join(" " * gap + token.text for gap, token in zip(gaps, tokens, strict=True))
