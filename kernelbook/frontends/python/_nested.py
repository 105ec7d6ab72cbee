"""Lambdas and `def`s inside a kernel, which read the variables around them as in Python."""

from __future__ import annotations

import ast
from types import CellType, CodeType, FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from kernelbook.frontends.python._context import Context
from kernelbook.frontends.python._definitions import is_code_of
from kernelbook.frontends.python._terms import Static

_Nested = ast.Lambda | ast.FunctionDef

# Every pass must see the same object: what a pass learns about types is filed under it.
_made: WeakKeyDictionary[FunctionType, dict[tuple[_Nested, int], FunctionType]] = (
    WeakKeyDictionary()
)


def nested_function(ctx: Context, node: _Nested) -> Static:
    made = _made.setdefault(ctx.frame.function, {})
    key = node, sum(frame.function is ctx.frame.function for frame in ctx.frames)
    if key not in made:
        made[key] = _function(ctx, node)
    ctx.enclosing[made[key]] = ctx.frame
    return Static(made[key])


def _function(ctx: Context, node: _Nested) -> FunctionType:
    if getattr(node, "decorator_list", None):
        ctx.fail("a function inside a kernel cannot be decorated", "Define it outside the kernel.")
    outer, arguments = ctx.frame.function, node.args
    code = next(
        code
        for code in outer.__code__.co_consts
        if isinstance(code, CodeType)
        and code.co_firstlineno == node.lineno
        and is_code_of(node, code)
    )
    cells = dict(zip(outer.__code__.co_freevars, outer.__closure__ or (), strict=True))
    closure = tuple(cells.get(name, CellType()) for name in code.co_freevars)
    defaults = tuple(_default(ctx, default) for default in arguments.defaults)
    function = FunctionType(code, outer.__globals__, None, defaults, closure)
    keywords = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    function.__kwdefaults__ = {p.arg: _default(ctx, default) for p, default in keywords if default}
    parameters = (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)
    written = {p.arg: p.annotation for p in parameters} | {"return": getattr(node, "returns", None)}
    function.__annotations__ = {name: ast.unparse(a) for name, a in written.items() if a}
    return function


def _default(ctx: Context, node: ast.expr) -> Any:
    with ctx.at(node):
        try:
            return ast.literal_eval(node)
        except ValueError:
            ctx.fail(
                "the defaults of a function inside a kernel must be literals",
                "Pass the value, or use the variable directly: the function can read it.",
            )
