"""Finds the calls in a user's shader that naga would abort on, or miscompile."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from kernelbook.backends.webgpu._quirks import Faults
from kernelbook.frontends.wgsl._syntax import (
    Call,
    Declaration,
    Expression,
    Field,
    Function,
    Index,
    Module,
    Name,
    Node,
    Unary,
)


def has_misread_calls(module: Module, declarations: list[Declaration], faults: Faults) -> bool:
    # naga's `bitcast` keeps the width of each number, and its writer of SPIR-V panics on `f(&a.b)`.
    has_halves = any("f16" in directive.names for directive in module.directives)
    may_panic = faults.is_vulkan and "ptr" in module.tokens.texts
    if not (has_halves or may_panic):
        return False
    return any(
        may_panic and any(map(_points_to_a_part, call.args))
        if call.callee.text in module.declarations
        else has_halves and call.callee.text == "bitcast"
        for call in _calls_in([each.body for each in declarations if isinstance(each, Function)])
    )


def _calls_in(nodes: list[Any]) -> Iterator[Call]:
    while nodes:
        node = nodes.pop()
        if isinstance(node, list | tuple):
            nodes += reversed(node)
        elif isinstance(node, Node) and not isinstance(node, Name):
            nodes += (getattr(node, field.name) for field in fields(node))
            if isinstance(node, Call):
                yield node


def _points_to_a_part(node: Expression) -> bool:
    has_address = False
    while True:
        if isinstance(node, Unary) and (node.op == "&" or (node.op == "*" and has_address)):
            node, has_address = node.operand, True
        elif isinstance(node, Name) and node.local and node.local.kind == "let":
            assert node.local.value is not None
            node = node.local.value
        else:
            return has_address and isinstance(node, Index | Field)
