"""Finds the names that code reads from its module or notebook."""

from __future__ import annotations

import ast
import dis
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from types import CodeType, FunctionType

from kernelbook._errors import CompileError
from kernelbook.frontends.python._definitions import definition_of

_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS", "DELETE_NAME", "DELETE_GLOBAL")


@dataclass
class Names:
    read: set[str] = field(default_factory=set)
    in_functions: set[str] = field(default_factory=set)
    """Those that may still be read by later jobs."""
    words: set[str] = field(default_factory=set)
    """Attributes too, which tell the submodules that are needed."""
    maybe_bound: set[str] = field(default_factory=set)
    """Those that some ranks may bind, and others not."""

    def add(self, other: Names) -> None:
        self.read |= other.read
        self.in_functions |= other.in_functions
        self.words |= other.words
        self.maybe_bound |= other.maybe_bound


def identifiers(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d]\w*", text))


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _operands(codes: Iterable[CodeType], steps: tuple[str, ...]) -> set[str]:
    return {s.argval for code in codes for s in dis.get_instructions(code) if s.opname in steps}


def _loaded(codes: Iterable[CodeType]) -> set[str]:
    return _operands(codes, _LOADS)


def _stored(code: CodeType) -> set[str]:
    return _operands([code], ("STORE_NAME",)) | _operands(_codes(code), ("STORE_GLOBAL",))


def _in_magics(statement: ast.stmt) -> set[str]:
    """Such as `%time`, whose code IPython has made a string."""
    texts = []
    for node in ast.walk(statement):
        match node:
            case ast.Call(ast.Attribute(attr="run_line_magic" | "run_cell_magic"), [_, *arguments]):
                texts += [str(each.value) for each in arguments if isinstance(each, ast.Constant)]
    return identifiers(" ".join(texts))


def _words(code: CodeType) -> set[str]:
    return {name for each in _codes(code) for name in each.co_names}


def _in_annotations(tree: ast.AST) -> set[str]:
    """Python skips those of local variables and those in quotes, but kernels read them."""
    notes = (
        getattr(node, kind, None) for node in ast.walk(tree) for kind in ("annotation", "returns")
    )
    return identifiers(" ".join(ast.unparse(note) for note in notes if note))


def of_function(function: FunctionType) -> Names:
    read = _loaded(_codes(function.__code__))
    with suppress(CompileError):
        read |= _in_annotations(definition_of(function).node)
    return Names(read, set(read), _words(function.__code__), _stored(function.__code__))


def of_statements(statements: list[ast.stmt], filename: str) -> Names:
    """Without those that the statements are sure to bind before they read them."""
    names, bound = Names(), set[str]()
    for statement in statements:
        code = compile(ast.Module([statement], []), filename, "exec", dont_inherit=True)
        later = _loaded(list(_codes(code))[1:]) | _in_annotations(statement) | _in_magics(statement)
        if isinstance(statement, ast.For):
            own = stored_in(statement.target) - identifiers(ast.unparse(statement.iter))
        else:
            own = set()
        read = (_loaded([code]) | later) - bound - own
        bound |= surely_bound(statement)
        names.add(Names(read, later, _words(code), _stored(code) - bound - own))
    return names


def stored_in(node: ast.AST) -> set[str]:
    found = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return {each.id for each in found if isinstance(each.ctx, ast.Store)}


def surely_bound(statement: ast.stmt) -> set[str]:
    match statement:
        case ast.Assign(targets=targets):
            return set().union(*map(stored_in, targets))
        case ast.AnnAssign(target=target, value=ast.expr()):
            return stored_in(target)
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            return {name}
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return {each.asname or each.name.partition(".")[0] for each in aliases}
    return set()
