"""Divides CUDA C++ into the declarations of its namespaces."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from kernelbook.frontends.cuda._tokens import Token, closing

_CLASS_KEYS = ("struct", "class", "union", "enum")
_NOT_FUNCTIONS = frozenset({
    "__launch_bounds__", "__cluster_dims__", "__maxnreg__", "__block_size__", "__attribute__",
    "__declspec", "__align__", "alignas", "decltype", "noexcept", "requires", "_Pragma",
})  # fmt: skip


@dataclass(eq=False)
class Declaration:
    tokens: list[Token]
    scope: tuple[str, ...]
    """The named namespaces around it."""
    template: list[Token] | None = None
    """What is between the brackets of `template <…>`."""
    name: Token | None = None
    """Of a function or a variable, unless it is an operator or a member."""
    parameters: list[Token] | None = None
    body: Token | None = None
    """A function's `{`."""


def declarations_of(code: list[Token]) -> Iterator[Declaration]:
    scopes: list[tuple[str, ...]] = []
    at = 0
    while at < len(code):
        if code[at].text == "}":
            scopes, at = scopes[:-1], at + 1
        elif (brace := _scope_opening(code, at)) is not None:
            words = (token.text for token in code[at:brace] if token.kind == "name")
            scopes.append(tuple(w for w in words if w not in ("inline", "namespace", "extern")))
            at = brace + 1
        else:
            declaration = _read(code, at, tuple(name for scope in scopes for name in scope))
            at += len(declaration.tokens)
            yield declaration


def _scope_opening(code: list[Token], at: int) -> int | None:
    """The `{` of the namespace or `extern "C"` block that starts here."""
    at += code[at].text == "inline"
    words = [token.text for token in code[at : at + 32]]
    if "{" not in words:
        return None
    head = words[: words.index("{")]
    is_namespace = head[:1] == ["namespace"] and "=" not in head
    is_linkage = head in (["extern", '"C"'], ["extern", '"C++"'])
    return at + len(head) if is_namespace or is_linkage else None


def _read(code: list[Token], start: int, scope: tuple[str, ...]) -> Declaration:
    found, at = Declaration([], scope), start
    outer: list[Token] = []
    """Its tokens so far, with only the first of whatever brackets enclose."""
    words: set[str] = set()
    while at < len(code) and (token := code[at]).text not in (";", "}"):
        latest = outer[-1].text if outer else ""
        is_bracket = token.text in ("(", "[", "{")
        end = closing(code, at) if is_bracket else at
        is_initialised = "=" in words and "operator" not in words
        if token.text == "<" and outer and not (is_initialised or "operator" in words):
            end = closing(code, at)
            if latest == "template":
                found.template = code[at + 1 : end]
            at = end + 1
            continue
        if token.text == "(" and outer and not is_initialised and latest not in _NOT_FUNCTIONS:
            found.parameters, found.name = code[at + 1 : end], _plain_name(outer)
        elif token.text in ("=", "[") and found.parameters is None and not is_initialised:
            found.name = found.name or _plain_name(outer)
        elif token.text == "{" and found.parameters is not None and not is_initialised:
            if latest in ("(", "const") or words.isdisjoint(_CLASS_KEYS):
                found.body, at = token, end
                break
            found.parameters = found.name = None  # They were a macro's, as in `struct ALIGN(8) S`.
        outer.append(token)
        words.add(token.text)
        at = end + 1
    if found.parameters is None and found.name is None:
        found.name = _plain_name(outer)
    defines_a_type = "{" in words and not words.isdisjoint(_CLASS_KEYS)
    if defines_a_type or not words.isdisjoint(("operator", "using", "typedef", "static_assert")):
        found.name = None
    is_cut_short = found.body is None and at < len(code) and code[at].text == "}"
    found.tokens = code[start : at + (not is_cut_short)]
    return found


def _plain_name(outer: list[Token]) -> Token | None:
    """The last token, if it is a name that follows a type."""
    is_plain = len(outer) > 1 and outer[-1].kind == "name" and outer[-2].text != "::"
    return outer[-1] if is_plain else None


def field_names(code: list[Token]) -> dict[str, bool]:
    """At least the names of all data members, and whether each might be a bit-field's."""
    names = dict.fromkeys("xyzw", False)
    in_class, heads_a_class = [False], False
    for at, token in enumerate(code[:-2]):
        following = code[at + 1].text
        if token.text in ("{", "(", "["):
            in_class.append(heads_a_class and token.text == "{")
        elif token.text in ("}", ")", "]") and len(in_class) > 1:
            in_class.pop()
        elif in_class[-1] and token.kind == "name" and following in (";", ",", "[", "=", "{", ":"):
            is_bits = following == ":" and code[at + 2].kind == "literal"
            names[token.text] = names.get(token.text, False) or is_bits
        if token.text in (*_CLASS_KEYS, "{", ";"):
            is_a_parameter = code[at - 1].text in ("<", ",", "(")
            heads_a_class = token.text in _CLASS_KEYS and not is_a_parameter
    return names
