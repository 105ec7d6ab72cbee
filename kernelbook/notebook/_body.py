"""Runs the Python of a `%%gpu` cell as IPython runs any other cell."""

from __future__ import annotations

import ast
import inspect
import sys
from collections.abc import Iterator
from functools import partial
from types import CodeType
from typing import Any

from kernelbook.display._pixels import Look
from kernelbook.display._view import View, open_view
from kernelbook.notebook._cells import CellText, Shell
from kernelbook.notebook._usage import UsageError
from kernelbook.runtime._kernel import Kernel

_MAGIC_CALL = "get_ipython().run_cell_magic('gpu', "


class Body:
    def __init__(self, shell: Shell, text: CellText) -> None:
        self._shell, self._text = shell, text
        # Not `shell.compile.ast_parse`, whose frame would show in a SyntaxError's traceback.
        flags = shell.compile.flags | ast.PyCF_ONLY_AST
        tree = compile(text.python, text.filename, "exec", flags, dont_inherit=True)
        self._statements: list[ast.stmt] = shell.transform_ast(tree).body

    async def run(self) -> Any:
        """Returns the value to display. It suspends only if the cell has a top-level `await`."""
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
        for statement in self._statements:
            is_last = statement is self._statements[-1]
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
        """Those that the cell has bound to names, in its order."""
        values = (self._shell.user_ns.get(name) for name in _bound_names(self._statements))
        kernels = [value for value in values if isinstance(value, Kernel)]
        return list(dict.fromkeys(reversed(kernels)))[::-1]

    def launch_last_kernel(self, flag: str, expression: str) -> None:
        """For `--grid` and `--groups`."""
        kernel, shell = self._last_kernel(flag), self._shell
        try:
            size = eval(expression, shell.user_global_ns, shell.user_ns)
        except Exception as error:
            raise UsageError(f"`{flag} {expression}`: {type(error).__name__}: {error}") from None
        arguments = self._arguments_for(kernel, flag)
        launch = (kernel.groups if flag == "--groups" else kernel)[size]
        self._call_from_the_magic(launch, *arguments.args, **arguments.kwargs)

    def view_last_kernel(self, size: tuple[int, ...]) -> Any:
        """For `--live`."""
        kernel, variables = self._last_kernel("--live"), self._shell.user_ns

        def live() -> View:
            look = Look(None, None, False)
            return open_view(kernel, size or None, look, False, {}, variables, sys._getframe(1))

        return self._call_from_the_magic(live)

    def _last_kernel(self, flag: str) -> Kernel:
        if not (kernels := self.kernels()):
            raise UsageError(
                f"`{flag}` launches the cell's last kernel, but this cell defines none\n"
                "Put `@kb.kernel` above a function."
            )
        return kernels[-1]

    def _call_from_the_magic(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The magic's line is then the place that errors and `%gpu log` give."""
        call = "\n" * (self._text.magic_line - 1) + "call()"
        code = compile(call, self._text.filename, "eval")
        try:
            return eval(code, {"call": partial(function, *args, **kwargs)})
        except (TypeError, ValueError, OverflowError, MemoryError) as error:
            raise error.with_traceback(None) from None

    def _arguments_for(self, kernel: Kernel, flag: str) -> inspect.BoundArguments:
        variables, bound = self._shell.user_ns, inspect.signature(kernel).bind_partial()
        missing = []
        for name, parameter in bound.signature.parameters.items():
            bound.arguments[name] = variables.get(name, parameter.default)
            if bound.arguments[name] is parameter.empty:
                missing.append(f"`{name}`")
        if missing:
            raise UsageError(
                f"`{flag}` takes the arguments of kernel `{kernel.__name__}` from variables of the "
                f"same names, but there is no {' or '.join(missing)}\n"
                f"Define each, or launch it yourself with `{kernel.__name__}[grid](…)`."
            )
        return bound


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
