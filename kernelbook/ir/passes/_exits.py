"""Rewrites exits for languages whose `break` leaves only the innermost region."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbook.ir._builder import Builder
from kernelbook.ir._nodes import Exit, Label, Region, Slot, Statement
from kernelbook.ir._types import BOOL


def single_level_exits(body: list[Statement], root: Label) -> list[Statement]:
    """An exit from further out raises that region's flag, which is tested after each on the way."""
    build = Builder()
    flags: dict[Label, Slot] = {}

    def visit(statements: Sequence[Statement], innermost: Label, far: dict[Label, None]) -> None:
        for statement in statements:
            build.span = statement.span
            if isinstance(statement, Exit) and statement.label not in (innermost, root):
                build.set(flags.setdefault(statement.label, Slot(BOOL, "leaving")), True)
                build.add(Exit(innermost))
                far[statement.label] = None
            elif isinstance(statement, Region):
                passing: dict[Label, None] = {}
                inner = nested(statement.body, statement.label, passing)
                if statement.label in flags:
                    build.set(flags[statement.label], False)
                build.add(statement.with_bodies([inner]))
                for label in passing:
                    build.exit_if(build.get(flags[label]), innermost)
                    if label is not innermost:
                        far[label] = None
            else:
                build.add(
                    statement.with_bodies([nested(b, innermost, far) for b in statement.bodies])
                )

    def nested(body: list[Statement], innermost: Label, far: dict[Label, None]) -> list[Statement]:
        with build.into([]) as result:
            visit(body, innermost, far)
        return result

    return nested(body, root, {})
