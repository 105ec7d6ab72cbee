"""What the text says of a `__global__` function. Only the compiler knows its types."""

from __future__ import annotations

import re
from collections.abc import Container
from dataclasses import dataclass
from inspect import Parameter as PythonParameter
from typing import Any

from kernelbook.frontends.cuda._tokens import Token, closing, separated, spelled
from kernelbook.ir._ops import wrap
from kernelbook.ir._source import Span
from kernelbook.ir._types import F32

REQUIRED = PythonParameter.empty
QUALIFIERS = frozenset({
    "const", "volatile", "__restrict__", "__restrict", "__grid_constant__", "struct", "class",
    "enum", "union", "typename",
})  # fmt: skip
TYPE_WORDS = frozenset({
    "void", "bool", "char", "short", "int", "long", "float", "double", "signed", "unsigned", "auto",
})  # fmt: skip
_CONSTANTS = {"true": True, "false": False, "nullptr": None, "NULL": None}
_INTEGER = re.compile(r"(-?(?:0[xX][0-9a-fA-F]{1,16}|[1-9][0-9]{0,19}|0))[uUlL]*")
_FLOAT = re.compile(r"(-?(?:[0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))(?:[eE][-+]?[0-9]+)?)([fF]?)")


@dataclass(frozen=True)
class Parameter:
    name: str
    declaration: str
    """As it was written, without a default."""
    type_text: str
    """Names its type inside the function."""
    type_words: tuple[str, ...]
    """Without the name and qualifiers, as in `("T", "*")`."""
    default: Any


@dataclass(frozen=True)
class TemplateParameter:
    name: str
    is_type: bool
    default: str


@dataclass(frozen=True)
class Function:
    name: str
    scope: tuple[str, ...]
    span: Span
    last_line: int
    parameters: tuple[Parameter, ...]
    template: tuple[TemplateParameter, ...] | None
    """Empty if it is an explicit specialisation."""
    is_listed_plainly: bool
    """Its parameters have no directive among them."""


def parameters_of(tokens: list[Token], macros: Container[str]) -> tuple[Parameter, ...]:
    parts = [] if spelled(tokens) == "void" else separated(tokens)
    return tuple(_parameter(part, number, macros) for number, part in enumerate(parts))


def _parameter(part: list[Token], number: int, macros: Container[str]) -> Parameter:
    tokens, default = _without_default(part)
    name, declaration = _name_in(tokens), spelled(tokens)
    name = None if name is None or name.text in macros else name
    words = tuple(t.text for t in tokens if t is not name and t.text not in QUALIFIERS)
    value = _value_of(default)
    value = None if "*" in words and value == 0 else value
    if name is None:
        return Parameter(f"unnamed_{number + 1}", declaration, declaration, words, value)
    type_text = f"decltype({name.text})" + "..." * ("..." in words)
    return Parameter(name.text, declaration, type_text, words, value)


def _without_default(tokens: list[Token]) -> tuple[list[Token], str]:
    at = next((at for at, token in enumerate(tokens) if token.text == "="), len(tokens))
    return tokens[:at], spelled(tokens[at + 1 :])


def _name_in(tokens: list[Token]) -> Token | None:
    words = [token.text for token in tokens]
    for at in range(len(words) - 1):
        if words[at : at + 2] == ["(", "*"]:  # A pointer to a function or to rows.
            tokens = tokens[: closing(tokens, at)]
            break
    else:
        tokens = tokens[: words.index("[")] if "[" in words else tokens
    if len(tokens) < 2 or tokens[-1].kind != "name" or tokens[-2].text == "::":
        return None
    has_a_type = any(token.text not in QUALIFIERS for token in tokens[:-1])
    return tokens[-1] if has_a_type and tokens[-1].text not in QUALIFIERS | TYPE_WORDS else None


def _value_of(literal: str) -> Any:
    if match := _INTEGER.fullmatch(literal):
        return int(match[1], 0)
    if match := _FLOAT.fullmatch(literal):
        return wrap(F32, float(match[1])) if match[2] else float(match[1])
    return _CONSTANTS.get(literal, REQUIRED)


def template_of(tokens: list[Token]) -> tuple[TemplateParameter, ...]:
    parameters = []
    for number, part in enumerate(separated(tokens)):
        head, default = _without_default(part)
        words = [token.text for token in head]
        is_type = words[:1] in (["typename"], ["class"], ["template"]) and "::" not in words
        is_named = len(head) > 1 and head[-1].kind == "name" and words[-1] not in TYPE_WORDS
        name = words[-1] if is_named else f"unnamed_template_{number + 1}"
        parameters.append(TemplateParameter(name, is_type, default))
    return tuple(parameters)
