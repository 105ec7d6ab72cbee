"""The walk that most passes share: replace some statements, keep the rest."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from kernelbook.ir._builder import Builder
from kernelbook.ir._nodes import Statement, Value

Rule = Callable[[Builder, Statement, Statement], Sequence[Value] | None]
"""Gets a statement with its operands and bodies brought up to date, and the original. It builds
a replacement and returns that one's results, or returns None to keep the statement."""


def rewrite(body: Sequence[Statement], rule: Rule) -> list[Statement]:
    build = Builder()
    replaced: dict[Value, Value] = {}

    def rename(value: Value) -> Value:
        return replaced.get(value, value)

    def visit(statements: Sequence[Statement]) -> list[Statement]:
        with build.into([]) as result:
            for original in statements:
                statement = original.renamed(rename)
                if statement.bodies:
                    statement = statement.with_bodies([visit(body) for body in statement.bodies])
                build.span = statement.span
                results = rule(build, statement, original)
                if results is None:
                    build.add(statement)
                else:
                    replaced.update(zip(statement.results, results, strict=True))
        return result

    return visit(body)
