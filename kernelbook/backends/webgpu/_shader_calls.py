"""Refuses the calls in a user's shader that naga would abort on, or miscompile."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields
from typing import Any, NoReturn

from kernelbook._errors import Unsupported
from kernelbook.backends.webgpu._quirks import Faults
from kernelbook.frontends._complaints import complaint
from kernelbook.frontends.wgsl._syntax import (
    Alias,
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


def check_calls(module: Module, declarations: list[Declaration], faults: Faults) -> None:
    if {"ptr", "f16"}.isdisjoint(module.tokens.texts):
        return
    for call in _calls_in([each.body for each in declarations if isinstance(each, Function)]):
        callee = call.callee
        if callee.text in module.declarations:
            # naga's writer of SPIR-V panics on `f(&a.b)`.
            if faults.is_vulkan and (part := next(filter(_points_to_a_part, call.args), None)):
                problem = "on Vulkan, wgpu cannot pass a pointer to a part of a variable"
                _refuse(module, part, problem, "Copy the part into a `var` of its own and back")
        elif callee.text == "bitcast" and any(_is_of_halves(module, t) for t in callee.template):
            problem = "wgpu silently miscompiles a `bitcast` to a vector of f16"
            _refuse(module, call, problem, "Use `vec2h(unpack2x16float(…))`")


def _refuse(module: Module, node: Node, problem: str, fix: str) -> NoReturn:
    span = module.tokens.span(node.first, node.last)
    raise Unsupported(complaint(problem, span, f"{fix}, or use the cpu backend."))


def _is_of_halves(module: Module, type_: Expression) -> bool:
    is_a_vector = False
    while isinstance(type_, Name):
        if isinstance(alias := module.declarations.get(type_.text), Alias):
            type_ = alias.type
        elif type_.template:
            type_, is_a_vector = type_.template[0], True
        else:
            return type_.text in (("f16",) if is_a_vector else ("vec2h", "vec4h"))
    return False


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
