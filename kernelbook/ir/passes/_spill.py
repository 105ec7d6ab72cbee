"""Moves the values that outlive a barrier into slots, for targets that suspend threads there."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbook.ir._nodes import Barrier, Get, Loop, Set, Slot, Statement, Value, walk


def spill_across_barriers(body: list[Statement]) -> list[Statement]:
    """Afterwards no barrier lies on any path from a value's definition to one of its uses."""
    epoch = 0
    defined_in: dict[Value, int] = {}
    slots: dict[Value, Slot] = {}

    def reload(statements: Sequence[Statement]) -> list[Statement]:
        nonlocal epoch
        result: list[Statement] = []
        for statement in statements:
            fresh = {}
            for value in statement.operands:
                if defined_in.get(value, epoch) != epoch and value not in fresh:
                    fresh[value] = Value(value.type, value.name)
                    slot = slots.setdefault(value, Slot(value.type, value.name))
                    result.append(Get(fresh[value], slot, span=statement.span))
            if isinstance(statement, Barrier) or (
                isinstance(statement, Loop)
                and any(isinstance(inner, Barrier) for inner in walk(statement.body))
            ):
                epoch += 1
            defined_in.update(dict.fromkeys(statement.results, epoch))
            renamed = statement.renamed(lambda value, fresh=fresh: fresh.get(value, value))  # type: ignore[misc]
            result.append(renamed.with_bodies([reload(nested) for nested in statement.bodies]))
        return result

    def save(statements: Sequence[Statement]) -> list[Statement]:
        result: list[Statement] = []
        for statement in statements:
            result.append(statement.with_bodies([save(nested) for nested in statement.bodies]))
            result += [Set(slots[value], value) for value in statement.results if value in slots]
        return result

    return save(reload(body))
