"""What the subgroup operations give to the lanes that meet at them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from kernelbook.ir._nodes import Subgroup
from kernelbook.ir._ops import evaluate, wrap

LANES = 32
_COMBINING = {"scan": "add", "any": "or", "all": "and"}


def exchange(statement: Subgroup, given: dict[int, Sequence[Any]]) -> list[Any]:
    """Each active lane's result, from each one's operands. Both are in the order of the lanes."""
    scalar = statement.result.type
    if statement.op == "shuffle":
        # What an inactive lane gives is unspecified, and often fetched only to be ignored.
        nothing = (wrap(scalar, 0),)
        return [given.get(source, nothing)[0] for _, source in given.values()]
    if statement.op == "ballot":
        votes = sum(vote << lane for lane, (vote, _) in given.items())
        return [wrap(scalar, votes >> 32 * word) for _, word in given.values()]
    op = _COMBINING.get(statement.op, statement.op)
    values = (args[0] for args in given.values())
    running = list(accumulate(values, lambda a, b: evaluate(op, scalar, scalar, (a, b))))
    return running if statement.op == "scan" else running[-1:] * len(running)
