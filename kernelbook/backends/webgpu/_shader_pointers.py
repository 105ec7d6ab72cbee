"""Refuses calls such as `f(&a.b)`, for which naga's writer of SPIR-V would end the process."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from kernelbook._errors import Unsupported
from kernelbook.frontends._complaints import complaint
from kernelbook.frontends.wgsl._shader import Shader
from kernelbook.frontends.wgsl._syntax import (
    Call,
    Declaration,
    Expression,
    Field,
    Function,
    Index,
    Name,
    Node,
    Unary,
)


def check_pointer_arguments(shader: Shader, declarations: list[Declaration]) -> None:
    module = shader.module
    if "ptr" not in module.tokens.texts:
        return
    for call in _calls_in([each.body for each in declarations if isinstance(each, Function)]):
        if call.callee.local or call.callee.text not in module.declarations:
            continue
        for argument in filter(_points_to_a_part, call.args):
            problem = "on Vulkan, wgpu cannot pass a pointer to a part of a variable"
            fix = "Copy the part into a `var` of its own and back, or use the cpu backend."
            span = module.tokens.span(argument.first, argument.last)
            raise Unsupported(complaint(problem, span, fix))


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
