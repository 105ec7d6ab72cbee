"""Finds the syntax tree of a function in the cell or file that defined it."""

from __future__ import annotations

import ast
import dis
import linecache
import os
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FunctionType
from weakref import WeakKeyDictionary

from kernelbook._errors import CompileError
from kernelbook.frontends._places import read_source
from kernelbook.ir._collector import collecting_rarely
from kernelbook.ir._source import Source, Span

_STARTED = time.time()
_TELLING = ("LOAD_FAST", "LOAD_CONST", "LOAD_SMALL", "STORE", "BINARY", "COMPARE", "UNARY")
_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass(frozen=True, eq=False)
class Definition:
    code: CodeType
    node: _Function
    body: list[ast.stmt]
    source: Source
    bindings: Counter[str]
    """How often each name is bound in the body, not counting `x += …`."""
    updated: frozenset[str]
    """The names that `x += …` changes."""
    unused: frozenset[ast.expr]
    """The expressions whose values are dropped."""
    returned: frozenset[ast.expr]

    def span(self, node: ast.AST) -> Span:
        line = getattr(node, "lineno", self.node.lineno)
        end = node.end_col_offset if getattr(node, "end_lineno", 0) == line else None  # type: ignore[attr-defined]
        return Span(self.source, line, getattr(node, "col_offset", 0), end)


_found: WeakKeyDictionary[FunctionType, Definition] = WeakKeyDictionary()


def definition_of(function: FunctionType) -> Definition:
    definition = _found.get(function)
    if definition is None or definition.code is not function.__code__:
        definition = _found[function] = _find(function)
    return definition


@collecting_rarely()
def _find(function: FunctionType) -> Definition:
    code = function.__code__
    linecache.checkcache(code.co_filename)
    source = read_source(code.co_filename, function.__globals__)
    if not source.lines:
        raise CompileError(
            f"the source of `{function.__name__}` cannot be read ({code.co_filename})\n"
            "Define it in a notebook cell, in IPython or in a file, not by exec or `python -c`."
        )
    try:
        by_line = _functions_by_line("".join(source.lines))
    except SyntaxError:
        by_line = {}
    except (RecursionError, MemoryError):
        raise CompileError(f"`{function.__name__}` nests too deeply; split it up") from None
    matches = [node for node in by_line.get(code.co_firstlineno, ()) if is_code_of(node, code)]
    was_saved = _was_saved(source, code)
    if not matches and code.co_firstlineno <= 2 and was_saved:
        # `%autoreload` compiles an edited function or method by itself, so it seems to be first.
        namesakes = [node for nodes in by_line.values() for node in nodes if is_code_of(node, code)]
        matches = namesakes if len(namesakes) == 1 else []
    is_edited = was_saved and _gist(code) not in _gists("".join(source.lines))
    if not matches or is_edited:
        raise CompileError(
            f"{source.label} has changed since `{function.__name__}` was defined\n"
            "Run it again, or use `importlib.reload`."
        )
    node = matches[-1]
    body = node.body
    if isinstance(body, ast.expr):
        body = [ast.copy_location(ast.Return(body), body)]
    nodes = [inner for statement in body for inner in ast.walk(statement)]
    targets = {inner.target for inner in nodes if isinstance(inner, ast.AugAssign)}
    stored = [n for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    bindings = Counter(name.id for name in stored if name not in targets)
    bindings.update(n.name for n in nodes if isinstance(n, ast.MatchAs) and n.name)
    updated = frozenset(name.id for name in stored if name in targets)
    unused = _outcomes(n.value for n in nodes if isinstance(n, ast.Expr))
    returned = _outcomes(n.value for n in nodes if isinstance(n, ast.Return) and n.value)
    return Definition(code, node, body, source, bindings, updated, unused, returned)


def _outcomes(expressions: Iterable[ast.expr]) -> frozenset[ast.expr]:
    """These, and the parts of them that may give their values."""
    found = list(expressions)
    for node in found:
        if isinstance(node, ast.IfExp):
            found += node.body, node.orelse
        elif isinstance(node, ast.BoolOp):
            found.append(node.values[-1])
    return frozenset(found)


@lru_cache(maxsize=32)
def _functions_by_line(text: str) -> dict[int, list[_Function]]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tree = ast.parse(text)
    nodes: list[ast.AST] = [tree]
    functions, has_lambdas = defaultdict(list), "lambda" in text
    for node in nodes:
        if has_lambdas or not isinstance(node, ast.expr):  # Most of a tree is expressions.
            nodes += ast.iter_child_nodes(node)
        if isinstance(node, _Function):
            functions[min(n.lineno for n in (node, *getattr(node, "decorator_list", ())))].append(
                node
            )
    return functions


def is_code_of(node: _Function, code: CodeType) -> bool:
    arguments = [a.arg for a in (*node.args.posonlyargs, *node.args.args)]
    if arguments != list(code.co_varnames[: code.co_argcount]):
        return False
    if not isinstance(node, ast.Lambda):
        return node.name == code.co_name
    # Several lambdas may share a line; this one's instructions lie inside its body.
    start = node.body.lineno, node.body.col_offset
    end = node.body.end_lineno or 0, node.body.end_col_offset or 0
    places = [(p[0], p[2]) for p in code.co_positions() if p[0] and p[2]]
    return code.co_name == "<lambda>" and (not places or any(start <= p <= end for p in places))


def _was_saved(source: Source, code: CodeType) -> bool:
    """While Python ran, so that the file may no longer hold the code that Python has."""
    path = code.co_filename
    return (
        source.label.startswith("File")
        and os.path.isfile(path)
        and os.path.getmtime(path) > _STARTED
    )


@lru_cache(maxsize=8)
def _gists(text: str) -> set[str]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        codes = [compile(text, "", "exec", dont_inherit=True)]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    return set(map(_gist, codes))


def _gist(code: CodeType) -> str:
    """The names, numbers and operators of a function, without what tools compile differently."""
    steps = [step for step in dis.get_instructions(code) if step.opname.startswith(_TELLING)]
    parts = [(s.opname, "" if isinstance(s.argval, CodeType) else s.argval) for s in steps]
    return repr((code.co_name, code.co_names, parts))
