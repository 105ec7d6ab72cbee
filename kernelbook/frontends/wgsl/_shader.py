"""Reads a shader, and finds what its entry points ask of a launch.

Only what that takes is evaluated, so a shader need not be one that can be translated.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from kernelbook.frontends.wgsl._declarations import (
    GUESSES,
    attribute_numbers,
    constants_in,
    define,
    is_a,
    new_scope,
    workgroup_size,
)
from kernelbook.frontends.wgsl._globals import (
    described,
    is_resource,
    variables_among,
    written_space,
)
from kernelbook.frontends.wgsl._interface import Entry, Override, Resource
from kernelbook.frontends.wgsl._parser import needed_by, parse
from kernelbook.frontends.wgsl._scope import Scope
from kernelbook.frontends.wgsl._syntax import Declaration, Function, Node, Repeat, Variable
from kernelbook.frontends.wgsl._tokens import Tokens
from kernelbook.frontends.wgsl._type_names import type_of
from kernelbook.frontends.wgsl._types import Type, rounded_up, size_of
from kernelbook.ir._nodes import Number
from kernelbook.ir._source import Source, Span
from kernelbook.ir._types import Scalar

Given = Iterable[tuple[Override, Number]]
_SHARED_GRANULE = 16


def read_shader(text: str, source: Source) -> Shader:
    return Shader(text, source)


class Shader:
    def __init__(self, text: str, source: Source) -> None:
        self.text, self.source = text, source
        self.module = module = parse(Tokens(text, source))
        self.directives = tuple(module.directives)
        self.enables = frozenset(name for each in self.directives for name in each.names)
        ctx, declared = self.scope(guess=GUESSES[0]), list(module.declarations.values())
        found = [self._resource(ctx, v) for v in variables_among(declared) if is_resource(v)]
        self.resources = tuple(sorted(found, key=lambda each: (each.group, each.binding)))
        self.overrides = self._overrides(ctx, declared)
        self.entries = {
            node.name: self._entry(ctx, node)
            for node in declared
            if isinstance(node, Function) and "compute" in node.attributes
        }

    def scope(self, overrides: Given = (), guess: int | None = None) -> Scope:
        return new_scope(self.module, {each.name: value for each, value in overrides}, guess)

    def function_of(self, entry: Entry) -> Function:
        function = self.module.declarations[entry.name]
        assert isinstance(function, Function)
        return function

    def group_of(self, entry: Entry, overrides: Given) -> tuple[int, int, int]:
        return workgroup_size(self.scope(overrides), self.function_of(entry))

    def workgroup_variables(self, entry: Entry, overrides: Given) -> dict[str, Type]:
        ctx, used = self.scope(overrides), needed_by(self.module, [self.function_of(entry)])
        shared = (node for node in variables_among(used) if written_space(node) == "workgroup")
        return {node.name: described(ctx, node)[2] for node in shared}

    def shared_bytes(self, entry: Entry, overrides: Given) -> int:
        """As WebGPU counts them."""
        types = self.workgroup_variables(entry, overrides).values()
        return sum(rounded_up(size_of(each), _SHARED_GRANULE) for each in types)

    def _span(self, node: Node) -> Span:
        return self.module.tokens.span(node.first, node.last)

    def _resource(self, ctx: Scope, node: Variable) -> Resource:
        constants_in(ctx, node.uses, overridable=False)
        space, access, type_ = described(ctx, node)
        if not {"group", "binding"} <= node.attributes.keys():
            ctx.at(node)
            fix = "Put `@group(0) @binding(0)` before it, with a binding of its own."
            ctx.fail(f"`{node.name}` needs a group and a binding", fix)
        group, binding = (attribute_numbers(ctx, node, key, 0)[0] for key in ("group", "binding"))
        return Resource(node.name, group, binding, space, access, type_, self._span(node))

    def _overrides(self, ctx: Scope, declared: list[Declaration]) -> tuple[Override, ...]:
        found: dict[int | str, Override] = {}
        for node in declared:
            if not (isinstance(node, Variable) and is_a(node, "override")):
                continue
            number = attribute_numbers(ctx, node, "id", 0)[0] if "id" in node.attributes else None
            key = node.name if number is None else number
            if key in found:
                ctx.fail(f"`{found[key].name}` has this id too", "Give each override its own.")
            type_ = _override_type(ctx, node)
            found[key] = Override(node.name, number, type_, bool(node.value), self._span(node))
        return tuple(found.values())

    def _entry(self, ctx: Scope, function: Function) -> Entry:
        tokens = self.module.tokens
        if "workgroup_size" not in function.attributes:
            ctx.at(function)
            fix = "Put `@workgroup_size(64)` after `@compute`, for example."
            ctx.fail(f"`{function.name}` needs a workgroup size", fix)
        used = needed_by(self.module, [function])
        functions = [node for node in used if isinstance(node, Function)]
        names = {node.name for node in used}
        resources = tuple(resource for resource in self.resources if resource.name in names)
        for first, second in itertools.pairwise(resources):
            if (first.group, first.binding) == (second.group, second.binding):
                ctx.span = second.span
                problem = f"`{first.name}` and `{second.name}` have the same group and binding"
                ctx.fail(problem, f"`{function.name}` uses both, so give each its own.")
        uses = [use for each in functions for use in each.uses]
        read = {use.text for use in uses if use.reads}
        written = {use.text for use in uses if use.writes}
        written |= {resource.name for resource in resources if resource.space == "handle"}
        return Entry(
            function.name,
            self._span(function),
            tokens.span(function.body.last, function.body.last).line,
            resources,
            frozenset(each for each in resources if each.name in read and each.access != "write"),
            frozenset(each for each in resources if each.name in written and each.access != "read"),
            tuple(override for override in self.overrides if override.name in names),
            tuple(self._span(s) for each in functions for s in each.steps if isinstance(s, Repeat)),
            tuple((tokens.starts[s.first], tokens.end_of(s.last + 1)) for s in function.returns),
            tokens.starts[function.body.last],
        )


def _override_type(ctx: Scope, node: Variable) -> Scalar:
    """Its default is left alone if it can be, as that may need another override's value."""
    if node.type is not None:
        define(ctx, constants_in(ctx, [u for u in node.uses if u is node.type], overridable=False))
        if isinstance(type_ := type_of(ctx, node.type), Scalar):
            return type_
    define(ctx, [node])
    type_ = ctx.terms[node].type
    assert isinstance(type_, Scalar)
    return type_
