"""The state of one pass over a kernel and the functions that it calls."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from types import FunctionType
from typing import Any, NoReturn

from kernelbook._errors import CompileError
from kernelbook.frontends._complaints import compile_error
from kernelbook.frontends.python._definitions import Definition
from kernelbook.frontends.python._dependencies import Dependencies
from kernelbook.frontends.python._lines import traced_lines
from kernelbook.frontends.python._terms import Array, Term
from kernelbook.ir._builder import Builder
from kernelbook.ir._nodes import (
    Check,
    Const,
    Label,
    Mark,
    Number,
    Set,
    Site,
    Slot,
    Statement,
    Value,
)
from kernelbook.ir._program import Inputs
from kernelbook.ir._source import Span
from kernelbook.ir._types import Scalar

DEEPEST_NESTING = 48
DEEPEST_EXPRESSION = 100
MOST_OPERATIONS = 60_000
MOST_CALLS = 8_000

Flow = dict[str, Term]
"""What each variable that is certainly set is bound to."""


@dataclass
class LoopTargets:
    leave: Label
    next: Label
    breaks: list[Flow] = field(default_factory=list)
    continues: list[Flow] = field(default_factory=list)


@dataclass(frozen=True)
class Origin:
    """What a copy was made of."""

    written: ast.expr | str
    fix: str = "Have `{function}` change a copy of its own: `own = {name}`."
    """It may name the `function`, the copy's `name` and the `original`."""
    allows_no_change: bool = False


@dataclass
class Watch:
    """A variable that holds a copy, and the assignments that have changed it in place."""

    origin: Origin
    slots: set[Slot | Value]
    is_struct: bool
    changes: list[list[Set]] = field(default_factory=list)
    has_drawn: bool = False
    """Whether one was the library's, which changes only an `Rng`."""


@dataclass
class Frame:
    """One inlined call."""

    function: FunctionType
    definition: Definition
    signature: Hashable
    callees: tuple[int, ...]
    """The identities of the functions, and other Python objects, among its arguments."""
    called_from: Span | None
    label: Label
    body: list[Statement]
    flow: Flow | None = field(default_factory=dict)
    """None where control cannot reach."""
    storage: dict[Hashable, Term] = field(default_factory=dict)
    last_read: dict[str, int] = field(default_factory=dict)
    arrays_named: set[str] = field(default_factory=set)
    loops: list[LoopTargets] = field(default_factory=list)
    returns: list[Flow] = field(default_factory=list)
    result: Term | None = None
    """Set by a `return` that every path reaches."""
    result_is_unused: bool = False
    watched: dict[str, Watch] = field(default_factory=dict)

    def drops(self, node: ast.AST | None) -> bool:
        """Whether nothing takes the value of this expression."""
        is_result = node in self.definition.returned
        return node in self.definition.unused or (is_result and self.result_is_unused)

    @property
    def is_library(self) -> bool:
        return (self.function.__module__ or "").startswith("kernelbook.")

    @property
    def is_trusted(self) -> bool:
        """See `lang._private`."""
        return self.is_library and self.function.__globals__.get("__trusted__", False)


@dataclass
class Stage:
    """A rasteriser's vertex or fragment function, while it is being compiled."""

    offers: dict[str, Any]
    """By the name of each built-in that it may use: what that gives."""
    outcome: Slot
    """A point's size, or whether a fragment is kept."""
    label: Label = field(default_factory=Label)
    used: set[str] = field(default_factory=set)


class Context:
    def __init__(
        self,
        kernel: str,
        inputs: Inputs,
        group: tuple[int, ...] | None,
        dependencies: Dependencies,
        widened: dict[Hashable, Scalar],
        execute: Callable[[Context, Sequence[ast.stmt]], None],
        is_kernel: bool,
    ) -> None:
        self.kernel = kernel
        self.is_kernel = is_kernel
        self.inputs = inputs
        self.group = group
        self.dependencies = dependencies
        self.widened = widened
        """The types that earlier passes found for variables that start from a literal."""
        self.execute = execute
        self.build = Builder()
        self.frames: list[Frame] = []
        self.root = Label(kernel)
        self.stale = False
        """A variable's type widened in this pass, so another is needed."""
        self.doubts: list[CompileError] = []
        """Errors that stand unless a variable widens."""
        self.stage: Stage | None = None
        self.group_builtin: Span | None = None
        self.arrays: list[Array] = []
        """The kernel's array arguments, in order."""
        self.enclosing: dict[FunctionType, Frame] = {}
        """For a function defined inside another, the call whose variables it can read."""
        self.lines: dict[Definition, dict[ast.AST, Span]] | None = None
        """If lines are to be counted, those of each of the user's functions."""
        self.scratch: dict[Hashable, Array] = {}
        self.read_whole: set[Value] = set()
        """The values that were read from a variable as a whole struct."""
        self.node: ast.AST | None = None
        self.calls = 0
        self.visits = 0
        self._depth = 0

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def _in_users_code(self) -> bool:
        return not self.frame.is_library or (len(self.frames) == 1 and self.is_kernel)

    def span_of(self, node: ast.AST) -> Span | None:
        return self.frame.definition.span(node) if self._in_users_code else self.build.span

    def mark(self, node: ast.AST) -> None:
        """Control reaches this statement or pattern, or comes back to this loop's header."""
        if self.lines is None or not self._in_users_code:
            return
        definition = self.frame.definition
        if definition not in self.lines:
            self.lines[definition] = traced_lines(definition)
        if span := self.lines[definition].get(node):
            # Not through `add`: a kernel that compiles must not grow too large by being counted.
            self.build.body.append(Mark(span=span))

    @contextmanager
    def at(self, node: ast.AST) -> Iterator[None]:
        """Errors and statements made inside belong to `node`, or to the call of a built-in."""
        build, outer = self.build, (self.build.span, self.node)
        build.span, self.node = self.span_of(node), node
        self.visits += 1
        self._depth += 1
        if max(build.count, self.visits // 4) > MOST_OPERATIONS or self.calls > MOST_CALLS:
            self.fail(
                f"with its helpers inlined it has over {MOST_OPERATIONS:,} operations or "
                f"{MOST_CALLS:,} calls",
                "Call large helpers from a loop, not many times over, or split the kernel.",
            )
        if build.depth > DEEPEST_NESTING or self._depth > DEEPEST_EXPRESSION + 3 * build.depth:
            self.too_deep()
        yield
        self._depth -= 1
        build.span, self.node = outer

    def too_deep(self) -> NoReturn:
        self.fail(
            f"it nests deeper than {DEEPEST_NESTING} branches, loops and calls, or "
            f"{DEEPEST_EXPRESSION} parts of one expression",
            "Flatten it with early returns, or give inner parts names.",
        )

    def error(self, problem: str, fix: str) -> CompileError:
        built_ins = list(takewhile(lambda frame: frame.is_library, reversed(self.frames[1:])))
        inside = built_ins[-1].function.__name__ if built_ins else None
        is_all_ours = takewhile(lambda frame: frame.is_library, self.frames)
        users = self.frames[len(list(is_all_ours)) + 1 :]  # The first was called by no user's line.
        callers = [f.called_from for f in reversed(users) if not f.is_library]
        return compile_error(
            self.kernel,
            f"in {inside}(), {problem}" if inside else problem,
            self.build.span,
            fix,
            [span for span in callers if span],
        )

    def fail(self, problem: str, fix: str) -> NoReturn:
        raise self.error(problem, fix)

    def check(
        self,
        ok: Value,
        describe: Callable[[Sequence[Number]], str],
        values: Sequence[Value] = (),
        *,
        of_index: bool = False,
    ) -> None:
        if not (isinstance(ok, Const) and ok.value) and not self.frame.is_trusted:
            types = tuple(value.type for value in values)
            site = Site("index" if of_index else "fault", self.build.span, describe, types)
            self.build.add(Check(ok, site, tuple(values)))
