"""The state of one pass over a shader's declarations, or over an entry point."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field

from kernelbook._errors import Unsupported
from kernelbook.frontends._complaints import complaint
from kernelbook.frontends.wgsl._context import Context
from kernelbook.frontends.wgsl._places import Loaded, Reference, Term
from kernelbook.frontends.wgsl._syntax import Declaration, Expression, Function, Module, Node
from kernelbook.frontends.wgsl._types import Type
from kernelbook.ir._nodes import Label, Mark, Number
from kernelbook.ir._source import Span

MOST_OPERATIONS = 120_000
DEEPEST_BRANCH = 64
_NUMBERS_IN_A_VISIT = 8


@dataclass
class Frame:
    """One inlined call."""

    function: Function
    called_from: Span | None
    label: Label
    returns: Type | None
    result: Reference | None = None
    breaks: list[Label] = field(default_factory=list)
    continues: list[Label] = field(default_factory=list)
    """These two end with the innermost."""


class Scope(Context):
    def __init__(
        self,
        module: Module,
        evaluate: Callable[[Scope, Expression], Loaded],
        overrides: Mapping[str, Number],
        guess: int | None,
    ) -> None:
        super().__init__()
        self.module = module
        self.evaluate = evaluate
        self.inline: Callable[[Scope, Function, list[Loaded]], Loaded | None] | None = None
        self.overrides = overrides
        self.guess = guess
        """For the overrides that have no value."""
        self.terms: dict[Declaration, Term] = {}
        """With no recursion, a local stands for one thing at a time."""
        self.types: dict[Declaration, Type] = {}
        self.defined: set[Declaration] = set()
        self.frames: list[Frame] = []
        self.left: set[Label] = set()
        """The regions that some statement leaves."""
        self.tables: dict[Hashable, Reference] = {}
        """The values that lie in constant memory."""
        self.lines: dict[Node, Span] = {}
        """The steps that are marked."""
        self._spans: dict[Node, Span] = {}
        self._visits = 0

    def at(self, node: Node) -> None:
        """Errors and statements belong to `node` from here on."""
        span = self._spans.get(node)
        if span is None:
            span = self._spans[node] = self.module.tokens.span(node.first, node.last)
        self.build.span = span

    def mark(self, node: Node) -> None:
        if node in self.lines:
            self.build.body.append(Mark(span=self.lines[node]))

    def spend(self, numbers: int | None = None) -> None:
        """For a node, or for a value's numbers: a constant takes time, but no statement."""
        self._visits += 1 if numbers is None else numbers // _NUMBERS_IN_A_VISIT
        if max(self.build.count, self._visits // 2) > MOST_OPERATIONS:
            problem = (
                f"with its functions inlined, the shader has over {MOST_OPERATIONS:,} operations"
            )
            fix = "Call large functions from a loop, not many times over, or split the shader."
            raise Unsupported(self.worded(problem, fix))
        if self.build.depth > DEEPEST_BRANCH:
            raise self.too_deep()

    def too_deep(self) -> Unsupported:
        problem = f"the shader nests more than {DEEPEST_BRANCH} branches, loops and calls"
        return Unsupported(self.worded(problem, "Flatten it with early returns."))

    def worded(self, problem: str, fix: str) -> str:
        callers = [frame.called_from for frame in reversed(self.frames) if frame.called_from]
        if self.frames:
            problem = f"kernel `{self.frames[0].function.name}`: {problem}"
        return complaint(problem, self.span, fix, callers)

    def enables(self, extension: str) -> bool:
        return any(extension in directive.names for directive in self.module.directives)
