"""What one execution of a statement counts for in a profile."""

from __future__ import annotations

from kernelbook.ir._nodes import Access, Atomic, Let, Statement, Store, Subgroup
from kernelbook.ir._ops import ELEMENTARY

# An elementary function counts for about as much as its polynomial takes. Comparing, rounding,
# converting, signs, `min` and `max` count for nothing, as is usual.
_FLOPS = (
    dict.fromkeys(("add", "sub", "mul", "div", "floordiv", "mod", "sqrt", "rsqrt", "scan"), 1)
    | {"fma": 2}
    | dict.fromkeys(ELEMENTARY, 10)
)


def flops_of(statement: Statement) -> int:
    if isinstance(statement, Let | Atomic | Subgroup) and statement.result.type.is_float:
        return _FLOPS.get(statement.op, 0)
    return 0


def bytes_of(statement: Statement) -> int:
    """To and from global memory. An atomic both loads and stores."""
    if not (isinstance(statement, Access) and statement.at.buffer.space == "global"):
        return 0
    values = statement.values if isinstance(statement, Store) else statement.results
    return sum(value.type.size for value in values) * (2 if isinstance(statement, Atomic) else 1)
