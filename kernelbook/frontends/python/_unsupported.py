"""What to say about the Python that kernels do not have."""

from __future__ import annotations

import ast
from typing import NoReturn

from kernelbook.frontends.python._context import Context

F_STRING = 'Strings can only be printed; write an f-string, as in `print(f"{x:.3f}")`.'
_LOOP = "Write a `for` loop; `local(T, n)` gives it an array to fill."
ONE_ARRAY = "Do the work in each branch, or swap the arrays between launches."
FOREIGN_NAMES = dict.fromkeys(
    (
        "prange",
        "tid",
        "threadIdx",
        "blockIdx",
        "gl_GlobalInvocationID",
        "gl_FragCoord",
        "fragCoord",
    ),
    "The kernel runs once for each point of its grid; `i = index()` gives this thread's.",
) | {"lerp": "It is called `mix`.", "inversesqrt": "It is called `rsqrt`."}
"""What users of other tools type, for which the nearest spelling would mislead."""
_ADVICE: dict[tuple[type, ...], tuple[str, str]] = {
    (ast.List,): ("lists", "Use a tuple, a vector, or `local(T, n)` for an array."),
    (ast.Dict, ast.Set): ("dictionaries or sets", "Use a @kb.struct, a tuple or an array."),
    (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp): ("comprehensions", _LOOP),
    (ast.Yield, ast.YieldFrom): ("generators", _LOOP),
    (ast.AsyncFunctionDef, ast.Await): ("coroutines", "Write a plain function."),
    (ast.ClassDef,): ("nested classes", "Define it outside the kernel, with @kb.struct."),
    (ast.Try, ast.TryStar): ("`try`", "Test for the condition with `if`."),
    (ast.Raise,): ("`raise`", 'Write `assert condition, "message"`.'),
    (ast.With, ast.AsyncWith): ("`with`", "Put the `with` around the launch."),
    (ast.Import, ast.ImportFrom): ("`import`", "Import it outside the kernel."),
    (ast.Global, ast.Nonlocal): ("`global` or `nonlocal`", "Write results into an array argument."),
    (ast.Delete,): ("`del`", "Remove the line; variables cost nothing once they are unused."),
    (ast.NamedExpr,): ("`:=`", "Assign it on a line of its own."),
    (ast.Slice,): ("slices", "Index single elements in a loop; for a vector, swizzle: `v.xy`."),
    (ast.Starred,): ("`*` here", "Name each item."),
}


def refuse(ctx: Context, node: ast.AST) -> NoReturn:
    for kinds, (what, fix) in _ADVICE.items():
        if isinstance(node, kinds):
            ctx.fail(f"kernels have no {what}", fix)
    ctx.fail(
        "kernels do not have this part of Python", "See the language reference for what they have."
    )
