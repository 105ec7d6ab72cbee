"""Runs the Python of a `%%gpu` cell as IPython runs any other cell."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

from kernelbook.notebook._body import Body
from kernelbook.notebook._cells import CellText, Shell
from kernelbook.runtime._kernel import Kernel

_MAGIC_CALL = "get_ipython().run_cell_magic('gpu', "


class PythonBody(Body):
    how_to_define = "Put `@kb.kernel` above a function."

    def __init__(self, shell: Shell, text: CellText) -> None:
        super().__init__(shell, text)
        # Not `shell.compile.ast_parse`, whose frame would show in a SyntaxError's traceback.
        flags = shell.compile.flags | ast.PyCF_ONLY_AST
        tree = compile(text.python, text.filename, "exec", flags, dont_inherit=True)
        self.statements: list[ast.stmt] = shell.transform_ast(tree).body

    async def run(self) -> Any:
        """It suspends only if the cell has a top-level `await`."""
        shell, value = self._shell, None
        for node, mode in self._steps():
            code = self._compile(node, mode)
            value = eval(code, shell.user_global_ns, shell.user_ns)
            if code.co_flags & inspect.CO_COROUTINE:
                value = await value
        return (
            None if shell.displayhook.semicolon_at_end_of_expression(self._text.python) else value
        )

    def _steps(self) -> Iterator[tuple[ast.AST, str]]:
        shown = self._shell.ast_node_interactivity
        for statement in self.statements:
            is_last = statement is self.statements[-1]
            if is_last and isinstance(statement, ast.Expr):
                yield ast.Expression(statement.value), "eval"
            elif shown == "all" or (is_last and shown == "last"):
                yield ast.Interactive([statement]), "single"
            else:
                yield ast.Module([statement], []), "exec"
            if is_last and shown == "last_expr_or_assign":
                match statement:
                    case (
                        ast.Assign(targets=[ast.Name(name)])
                        | ast.AugAssign(target=ast.Name(name))
                        | ast.AnnAssign(target=ast.Name(name), value=ast.expr())
                    ):
                        yield ast.parse(name, mode="eval"), "eval"

    def _compile(self, node: ast.AST, mode: str) -> CodeType:
        compiler = self._shell.compile
        with compiler.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if self._shell.autoawait else 0):
            try:
                code: CodeType = compiler(node, self._text.filename, mode)
            except SyntaxError as error:
                raise error.with_traceback(None) from None
        return code

    def kernels(self) -> list[Kernel]:
        values = (self._shell.user_ns.get(name) for name in _bound_names(self.statements))
        kernels = [value for value in values if isinstance(value, Kernel)]
        return list(dict.fromkeys(reversed(kernels)))[::-1]


def _bound_names(nodes: Any) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif not isinstance(node, ast.ClassDef | ast.AsyncFunctionDef):
            yield from _bound_names(ast.iter_child_nodes(node))


def awaits(shell: Shell, body: str) -> bool:
    if "await" not in body and "async" not in body:
        return False
    return bool(shell.should_run_async(body, transformed_cell=shell.transform_cell(body)))


def await_if_needed(shell: Shell, lines: list[str]) -> list[str]:
    """An input transformer. A magic cannot `await`, so it returns a coroutine for the cell to."""
    if len(lines) == 1 and lines[0].startswith(_MAGIC_CALL):
        try:
            _, body = ast.literal_eval("(" + lines[0].removeprefix(_MAGIC_CALL))
        except (SyntaxError, ValueError):
            return lines  # Somebody's own call, with variables.
        if awaits(shell, body):
            return ["await " + lines[0]]
    return lines
