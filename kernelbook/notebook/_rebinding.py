"""Tells clusters when a cell binds a name to the object that it has already, as `n = 0` may.

Nothing shows that afterwards, so the statement itself reports it. Only the few names that both
the notebook and the ranks have bound are watched, and other statements are left as they are.
"""

from __future__ import annotations

import ast
import sys
from typing import Any, TypeVar

from kernelbook.cluster._cluster import open_clusters
from kernelbook.cluster._names import stored_in, surely_bound

T = TypeVar("T")


def report(names: tuple[str, ...], value: T) -> T:
    frame = sys._getframe(1)
    if frame.f_code.co_name == "<module>":  # `%timeit` makes a function of its code.
        for cluster in open_clusters():
            cluster._session.variables.assigned(names)
    return value


class Rebindings:
    """One of IPython's AST transformers, which `%%time` and `%%gpu` apply too."""

    def visit(self, tree: ast.AST) -> Any:
        contested = (each._session.variables.contested() for each in open_clusters())
        watched = set[str]().union(*contested)
        return _Reporter(watched).visit(tree) if watched else tree


class _Reporter(ast.NodeTransformer):
    def __init__(self, watched: set[str]) -> None:
        self._watched = watched

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.expr():
                return node
            case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value):
                node.value = self._reporting(surely_bound(node), node, value) or value
            case ast.Import() | ast.ImportFrom():
                return [node, *self._reports(surely_bound(node), node)]
            case ast.For():
                node.body[:0] = self._reports(stored_in(node.target), node)
        return self.generic_visit(node)

    def _reports(self, names: set[str], place: ast.AST) -> list[ast.stmt]:
        call = self._reporting(names, place, ast.Constant(None))
        return [ast.copy_location(ast.Expr(call), place)] if call else []

    def _reporting(self, names: set[str], place: ast.AST, value: ast.expr) -> ast.expr | None:
        if not (watched := tuple(sorted(names & self._watched))):
            return None
        call = ast.parse(f"__import__('sys').modules[{__name__!r}].report({watched})", mode="eval")
        assert isinstance(call.body, ast.Call)
        for each in ast.walk(call.body):
            ast.copy_location(each, place)
        call.body.args.append(value)
        return ast.fix_missing_locations(call.body)
