"""The places at which Python's tracing would report a line."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from kernelbook.frontends.python._definitions import Definition
from kernelbook.ir._source import Span


def traced_lines(definition: Definition) -> dict[ast.AST, Span]:
    """The statements and patterns that begin a line, those of nested functions included."""
    return {node: definition.span(node) for node in _firsts(definition.node, definition.body)}


def _firsts(function: ast.AST, body: Sequence[ast.stmt]) -> Iterator[ast.AST]:
    has_docstring = isinstance(function, ast.FunctionDef) and ast.get_docstring(function, False)
    pending: list[ast.AST] = list(reversed(body[isinstance(has_docstring, str) :]))
    line = 0
    while pending:
        node = pending.pop()
        if isinstance(node, ast.AnnAssign) and node.value is None:
            continue
        if isinstance(node, ast.stmt | ast.pattern) and node.lineno != line:
            line = node.lineno
            yield node
        if isinstance(node, ast.FunctionDef):
            yield from _firsts(node, node.body)
        elif not isinstance(node, ast.pattern):
            parts = ast.iter_child_nodes(node)
            pending += reversed([part for part in parts if not isinstance(part, ast.expr)])
