"""Parses a whole shader, and follows the uses between its declarations."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator

from kernelbook.frontends._complaints import suggestion
from kernelbook.frontends.wgsl._parse_statements import StatementParser
from kernelbook.frontends.wgsl._syntax import (
    Alias,
    Attributes,
    Declaration,
    Directive,
    Function,
    Jump,
    Module,
    Name,
    Structure,
    Variable,
)
from kernelbook.frontends.wgsl._tokens import END, Tokens
from kernelbook.frontends.wgsl._words import EXTENSIONS

_DIRECTIVES = ("enable", "requires", "diagnostic")
_DECLARATIONS = ("fn", "var", "const", "override", "struct", "alias", "const_assert")


def parse(tokens: Tokens) -> Module:
    module = _Parser(tokens).module()
    needed_by(module, module.declarations.values())
    return module


def needed_by(
    module: Module, roots: Iterable[Declaration], known: Container[Declaration] = ()
) -> list[Declaration]:
    """The roots and all that they use, each after its own uses, stopping at what is `known`."""
    done: dict[Declaration, None] = {}
    for root in roots:
        if root in done or root in known:
            continue
        path: dict[Declaration, Iterator[Name]] = {root: iter(root.uses)}
        while path:
            user = next(reversed(path))
            for name in path[user]:
                used = module.declarations.get(name.text)
                if used is None or used in done or used in known:
                    continue
                if used in path:
                    raise _cycle(module.tokens, [*path][[*path].index(used) :], name)
                path[used] = iter(used.uses)
                break
            else:
                done[path.popitem()[0]] = None
    return list(done)


def _cycle(tokens: Tokens, cycle: list[Declaration], closing: Name) -> Exception:
    through = f", through `{cycle[-1].name}`" if len(cycle) > 1 else ""
    if isinstance(cycle[0], Function):
        problem = f"`{closing.text}` calls itself{through}, and WGSL has no recursion"
        fix = "Write it as a loop; an array can hold a stack."
    else:
        problem, fix = f"`{closing.text}` is defined by itself{through}", "Break the circle."
    return tokens.error(problem, closing.first, closing.first, fix)


class _Parser(StatementParser):
    def module(self) -> Module:
        module = Module(self.tokens, [], {}, {})
        while self.texts[self.at] in _DIRECTIVES:
            self._directive(module)
        while (token := self.texts[self.at]) is not END:
            self.uses = []
            if token == "const_assert":
                module.assertions[self.assertion()] = self.uses
                self.semicolon()
            elif not self.take(";"):
                found = self._declaration(self.attributes())
                found.uses = self.uses
                if earlier := module.declarations.get(found.name):
                    place = self.tokens.span(earlier.first, earlier.last)
                    fix = f"Rename this one, or the one at {place}."
                    self.fail(f"`{found.name}` is declared twice", fix, found.first)
                module.declarations[found.name] = found
        for name, each in module.declarations.items():
            if isinstance(each, Variable):
                each.is_indexed, each.is_written = name in self.indexed, name in self.written
        return module

    def _directive(self, module: Module) -> None:
        first, kind = self.at, self.word()
        if kind == "diagnostic":
            self.expect("(")
            self.listed(self.dotted_word, ")")
            self.semicolon()
        elif kind == "requires":
            module.required.update(self.listed(self.word, ";"))
        else:
            names = self.listed(self._extension, ";")
            module.directives.append(
                Directive(names, self.tokens.starts[first], self.tokens.end_of(self.at - 1))
            )

    def _extension(self) -> str:
        name = self.word()
        # Those of wgpu and Chromium come and go, and what they add is refused where it is used.
        if name not in EXTENSIONS and not name.startswith(("wgpu_", "chromium_")):
            fix = suggestion(name, EXTENSIONS, "Remove it.")
            self.fail(f"`{name}` is no extension of WGSL", fix, self.at - 1)
        return name

    def _declaration(self, attributes: Attributes) -> Declaration:
        token, first = self.texts[self.at], self.at + 1
        if token in _DIRECTIVES:
            self.fail(f"`{token}` has to come before all declarations", "Move it to the top.")
        if token in ("var", "const", "override"):
            variable = self.variable(attributes)
            self.semicolon()
            return variable
        if token not in ("fn", "struct", "alias"):
            fix = suggestion(
                token, _DECLARATIONS, "One starts with `fn`, `var`, `const` or `struct`."
            )
            self.unexpected("a declaration", fix)
        self.at += 1
        name = self.new_name()
        if token == "fn":
            return self._function(first, name, attributes)
        if token == "struct":
            return Structure(first, first, name, self._members(first))
        self.expect("=")
        alias = Alias(first, first, name, self.name())
        self.semicolon()
        return alias

    def _typed(self, kind: str) -> Variable:
        attributes = self.attributes()
        first, name = self.at, self.new_name()
        self.expect(":", f"A {kind} is written as `name: type`.")
        return Variable(first, first, name, kind, attributes, self.name())

    def _members(self, first: int) -> list[Variable]:
        self.expect("{")
        members: dict[str, Variable] = {}
        for member in self.listed(lambda: self._typed("member"), "}"):
            if members.setdefault(member.name, member) is not member:
                self.fail(f"there are two members `{member.name}`", "Rename one.", member.first)
        if not members:
            self.fail("a struct needs a member", "Give it one.", first)
        return list(members.values())

    def _function(self, first: int, name: str, attributes: Attributes) -> Function:
        self.expect("(")
        parameters = list(self.listed(lambda: self._typed("parameter"), ")"))
        result = None
        if self.take("->"):
            self.attributes()
            result = self.name()
        self.steps = []
        self.open_scope()
        for parameter in parameters:
            self.declare(parameter)
        body = self.statements()
        self.at += 1
        self.close_scope()
        steps = sorted(self.steps, key=lambda step: step.first)
        returns = [step for step in steps if isinstance(step, Jump) and step.kind == "return"]
        return Function(first, first, name, attributes, parameters, result, body, steps, returns)
