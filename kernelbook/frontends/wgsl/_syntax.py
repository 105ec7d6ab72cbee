"""The tree of a shader's text. A type is written as an expression."""

from __future__ import annotations

from dataclasses import dataclass, field

from kernelbook.frontends.wgsl._tokens import Tokens


@dataclass(eq=False, slots=True, repr=False)
class Node:
    first: int
    last: int
    """The tokens that an error about it marks."""


@dataclass(eq=False, slots=True, repr=False)
class Literal(Node):
    text: str


@dataclass(eq=False, slots=True, repr=False)
class Name(Node):
    text: str
    template: tuple[Expression, ...]
    local: Variable | None
    """None unless its function declares it."""
    reads: bool = True
    writes: bool = False
    """With `reads`, what may happen here to the memory that it names."""


@dataclass(eq=False, slots=True, repr=False)
class Call(Node):
    callee: Name
    args: tuple[Expression, ...]


@dataclass(eq=False, slots=True, repr=False)
class Index(Node):
    whole: Expression
    index: Expression


@dataclass(eq=False, slots=True, repr=False)
class Field(Node):
    whole: Expression
    name: str


@dataclass(eq=False, slots=True, repr=False)
class Unary(Node):
    op: str
    operand: Expression


@dataclass(eq=False, slots=True, repr=False)
class Chain(Node):
    """Binary operators, which apply from left to right."""

    head: Expression
    rest: list[tuple[str, Expression]]


Expression = Literal | Name | Call | Index | Field | Unary | Chain


@dataclass(eq=False, slots=True, repr=False)
class Attribute(Node):
    name: str
    args: tuple[Expression, ...]


Attributes = dict[str, Attribute]


@dataclass(eq=False, slots=True, repr=False)
class Declaration(Node):
    name: str
    uses: list[Name] = field(default_factory=list, kw_only=True)
    """Of one at the top level: the names in it that it does not declare itself."""


@dataclass(eq=False, slots=True, repr=False)
class Variable(Declaration):
    kind: str
    """var, let, const, override, parameter or member."""
    attributes: Attributes
    type: Expression | None
    value: Expression | None = None
    template: tuple[Expression, ...] = ()
    is_indexed: bool = False
    """Something other than a literal may index it, or a part of it."""
    is_written: bool = False
    """It, or a part of it, is assigned or has its address taken."""


@dataclass(eq=False, slots=True, repr=False)
class Alias(Declaration):
    type: Expression


@dataclass(eq=False, slots=True, repr=False)
class Structure(Declaration):
    members: list[Variable]


@dataclass(eq=False, slots=True, repr=False)
class Function(Declaration):
    attributes: Attributes
    parameters: list[Variable]
    result: Expression | None
    body: Compound
    steps: list[Node]
    """Its statements however deep, and the conditions of `else if` and `break if`, in order."""
    returns: list[Jump]


@dataclass(eq=False, slots=True, repr=False)
class Assertion(Node):
    condition: Expression


@dataclass(eq=False, slots=True, repr=False)
class Assignment(Node):
    target: Expression | None
    """None for `_`."""
    op: str
    """As written: `=`, `+=` or `++`, for example."""
    value: Expression | None


@dataclass(eq=False, slots=True, repr=False)
class Compound(Node):
    statements: list[Statement]


@dataclass(eq=False, slots=True, repr=False)
class Branches(Node):
    """An `if`, with each `else if`."""

    arms: list[tuple[Expression, Compound]]
    otherwise: Compound | None


@dataclass(eq=False, slots=True, repr=False)
class Case(Node):
    selectors: list[Expression]
    is_default: bool
    body: Compound


@dataclass(eq=False, slots=True, repr=False)
class Switch(Node):
    subject: Expression
    cases: list[Case]


@dataclass(eq=False, slots=True, repr=False)
class Repeat(Node):
    """A `for`, a `while` or a `loop`."""

    start: Statement | None
    condition: Expression | None
    body: Compound
    continuing: list[Statement]
    break_if: Expression | None
    first_continue: int | None
    """The token of the first `continue` that belongs to it."""


@dataclass(eq=False, slots=True, repr=False)
class Jump(Node):
    kind: str
    """break, continue, return or discard."""
    value: Expression | None = None


Statement = Variable | Assertion | Assignment | Call | Compound | Branches | Switch | Repeat | Jump


@dataclass(frozen=True)
class Directive:
    """An `enable …;`, and where in the text it starts and ends."""

    names: tuple[str, ...]
    start: int
    end: int


@dataclass(frozen=True, eq=False)
class Module:
    tokens: Tokens
    directives: list[Directive]
    declarations: dict[str, Declaration]
    assertions: dict[Assertion, list[Name]]
    """With the names in each."""
    required: set[str] = field(default_factory=set)


def root_of(expression: Expression) -> Name | None:
    """The variable or pointer in which `a.b[i]` or `(*p)[i]` lies."""
    while isinstance(expression, Index | Field | Unary):
        expression = expression.operand if isinstance(expression, Unary) else expression.whole
    return expression if isinstance(expression, Name) else None
