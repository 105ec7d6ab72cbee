"""Reads tokens one by one, and parses expressions, finding the local that each name means."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn, TypeVar

from kernelbook.frontends._complaints import suggestion
from kernelbook.frontends.wgsl._syntax import (
    Attribute,
    Attributes,
    Call,
    Chain,
    Expression,
    Field,
    Index,
    Literal,
    Name,
    Unary,
    Variable,
    root_of,
)
from kernelbook.frontends.wgsl._tokens import CLOSE_TEMPLATE, END, OPEN_TEMPLATE, Tokens
from kernelbook.frontends.wgsl._words import ATTRIBUTES, INSTEAD, KEYWORDS, TAKEN, TAKES_WORDS

DEEPEST_NESTING = 127
T = TypeVar("T")

_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {op: level for level, ops in enumerate(_LEVELS, 1) for op in ops.split()}
_PREFIXES = frozenset("-!~*&")
_DIGITS = frozenset("0123456789.")
_ONLY_LOOK = ("arrayLength", "atomicLoad")


class ExpressionParser:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.texts = tokens.texts
        self.at = 0
        self.depth = 0
        self.locals: dict[str, Variable | None] = {}
        self.uses: list[Name] = []
        self.indexed: set[str] = set()
        self.written: set[str] = set()
        """The names at the top level that are to get `is_indexed`, and `is_written`."""

    def fail(self, problem: str, fix: str, at: int | None = None) -> NoReturn:
        at = self.at if at is None else at
        raise self.tokens.error(problem, at, at, fix)

    def unexpected(self, wanted: str, fix: str = "") -> NoReturn:
        found = self.texts[self.at]
        for letter in found:
            if not (letter.isprintable() and (letter.isascii() or f"a{letter}".isidentifier())):
                problem = f"the character U+{ord(letter):04X} has no meaning in WGSL"
                self.fail(problem, "Delete it, or type it again as plain text.")
        shown = found if found is END else f"`{found.rstrip()[:40]}`"
        self.fail(f"expected {wanted}, but found {shown}", INSTEAD.get(found, fix))

    def take(self, token: str) -> bool:
        if self.texts[self.at] != token:
            return False
        self.at += 1
        return True

    def expect(self, token: str, fix: str = "") -> None:
        if self.texts[self.at] != token:
            self.unexpected(f"`{token.rstrip()}`", fix)
        self.at += 1

    def deeper(self) -> None:
        self.depth += 1
        if self.depth > DEEPEST_NESTING:
            self.fail(
                f"braces, brackets and operators nest more than {DEEPEST_NESTING} deep",
                "Give inner parts names with `let`, or return early.",
            )

    def word(self, wanted: str = "a name") -> str:
        word = self.texts[self.at]
        if not word.isidentifier():
            self.unexpected(wanted)
        self.at += 1
        return word

    def new_name(self) -> str:
        name = self.word()
        if name in TAKEN:
            self.fail(f"`{name}` is a reserved word", f"Call it `{name}_`, say.", self.at - 1)
        if name == "_" or name.startswith("__"):
            self.fail("a name cannot be `_` or start with `__`", "Rename it.", self.at - 1)
        return name

    def listed(self, item: Callable[[], T], closer: str) -> tuple[T, ...]:
        """Items with commas between them, and perhaps one after the last."""
        texts, items = self.texts, []
        while texts[self.at] != closer:
            items.append(item())
            if texts[self.at] == ",":
                self.at += 1
            elif texts[self.at] != closer:
                self.unexpected(f"`,` or `{closer.rstrip()}`")
        self.at += 1
        return tuple(items)

    def attributes(self) -> Attributes:
        found: Attributes = {}
        while self.texts[self.at] == "@":
            first = self.at
            self.at += 1
            name = self.word("an attribute")
            if name not in ATTRIBUTES:
                fix = "Write `@compute`." if name == "stage" else "Remove it."
                self.fail(
                    f"`@{name}` is no attribute", suggestion(name, ATTRIBUTES, fix), first + 1
                )
            if name in found and name != "diagnostic":
                self.fail(f"`@{name}` is given twice", "Remove one.", first + 1)
            item = self.dotted_word if name in TAKES_WORDS else self.expression
            args = self.listed(item, ")") if self.take("(") else ()
            fewest, most = ATTRIBUTES[name]
            if not fewest <= len(args) <= most:
                count = f"{fewest} to {most}" if fewest < most else most
                problem = f"`@{name}` takes {count} argument{'s' * (most != 1)}, not {len(args)}"
                self.fail(problem, "", first + 1)
            found[name] = Attribute(first, self.at - 1, name, args)
        return found

    def dotted_word(self) -> Expression:
        first, word = self.at, self.word()
        if self.take("."):
            word += "." + self.word()
        return Name(first, self.at - 1, word, (), None)

    def template(self) -> tuple[Expression, ...]:
        if not self.take(OPEN_TEMPLATE):
            return ()
        if self.texts[self.at] == CLOSE_TEMPLATE:
            self.unexpected("a type")
        return self.listed(self.expression, CLOSE_TEMPLATE)

    def name(self, wanted: str = "a type") -> Name:
        first = self.at
        text = self.texts[first]
        if text in KEYWORDS or not text.isidentifier():
            self.unexpected(wanted)
        self.at += 1
        local = self.locals.get(text)
        name = Name(first, first, text, (), local)
        if local is None:
            self.uses.append(name)
        if self.texts[first + 1] is OPEN_TEMPLATE:
            name.template = self.template()
            name.last = self.at - 1
        return name

    def expression(self, loosest: int = 1) -> Expression:
        texts, first = self.texts, self.at
        head = self.operand()
        level = _PRECEDENCE.get(texts[self.at], 0)
        if level < loosest:
            return head
        self.deeper()
        rest = []
        while level >= loosest:
            self.at += 1
            rest.append((texts[self.at - 1], self.expression(level + 1)))
            level = _PRECEDENCE.get(texts[self.at], 0)
        self.depth -= 1
        return Chain(first, self.at - 1, head, rest)

    def operand(self) -> Expression:
        texts, first, depth = self.texts, self.at, self.depth
        token = texts[first]
        self.deeper()
        result: Expression
        if token in _PREFIXES:
            result = self._prefixed()
        elif (token[0] in _DIGITS and token != ".") or token in ("true", "false"):
            self.at += 1
            result = Literal(first, first, token)
        elif token == "(":
            self.at += 1
            result = self.expression()
            self.expect(")")
        else:
            result = self.name("an expression")
            if texts[self.at] == "(":
                self.at += 1
                args = self.listed(self.expression, ")")
                result = Call(first, self.at - 1, result, args)
                if args and result.callee.text in _ONLY_LOOK and (root := root_of(args[0])):
                    root.writes = False
        while (token := texts[self.at]) in (".", "["):
            self.deeper()
            self.at += 1
            if token == ".":
                result = Field(first, self.at, result, self.word("a member's name"))
            else:
                result = self._indexed(first, result)
        self.depth = depth
        return result

    def _prefixed(self) -> Expression:
        first = self.at
        self.at += 1
        op, operand = self.texts[first], self.operand()
        if op == "&" and (root := root_of(operand)):
            self.note_written(root)
            self._note_indexed(root)
        return Unary(first, self.at - 1, op, operand)

    def _indexed(self, first: int, whole: Expression) -> Expression:
        index = self.expression()
        self.expect("]")
        if not isinstance(index, Literal) and (root := root_of(whole)):
            self._note_indexed(root)
        return Index(first, self.at - 1, whole, index)

    def note_written(self, root: Name) -> None:
        root.writes = True
        if root.local:
            root.local.is_written = True
        else:
            self.written.add(root.text)

    def _note_indexed(self, root: Name) -> None:
        if root.local:
            root.local.is_indexed = True
        else:
            self.indexed.add(root.text)
