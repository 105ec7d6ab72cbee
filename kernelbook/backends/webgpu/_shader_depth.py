"""Refuses shaders so deep that naga would overflow its stack, or llvmpipe miscompile them."""

from __future__ import annotations

from collections.abc import Iterable

from kernelbook._errors import Unsupported
from kernelbook.backends.webgpu._quirks import LLVMPIPE_NESTING
from kernelbook.backends.webgpu._refusals import unsupported
from kernelbook.frontends._complaints import complaint
from kernelbook.frontends.wgsl._interface import Entry
from kernelbook.frontends.wgsl._parser import needed_by
from kernelbook.frontends.wgsl._syntax import (
    Branches,
    Compound,
    Function,
    Jump,
    Module,
    Repeat,
    Statement,
    Switch,
)
from kernelbook.frontends.wgsl._tokens import Tokens

_LONGEST_CHAIN = 1000
_OPERATORS = frozenset(("+", "-", "*", "/", "%", "&", "|", "^", "&&", "||"))


def check_chains(module: Module) -> None:
    """naga recurses for each operator of `a + b + …`, and for each `else if`."""
    tokens, operators, before = module.tokens, 0, ""
    for number, text in enumerate(tokens.texts):
        operators = 0 if text == ";" else operators + (text in _OPERATORS and before not in "(,")
        if operators > _LONGEST_CHAIN:
            raise _too_long(tokens, number, "operators in one statement", "Split it with `let`.")
        before = text
    for each in module.declarations.values():
        for step in each.steps if isinstance(each, Function) else ():
            if isinstance(step, Branches) and len(step.arms) > _LONGEST_CHAIN:
                raise _too_long(tokens, step.first, "times `else if` in a row", "Use `switch`.")


def _too_long(tokens: Tokens, number: int, what: str, fix: str) -> Unsupported:
    problem = f"wgpu cannot take over {_LONGEST_CHAIN:,} {what}"
    return Unsupported(complaint(problem, tokens.span(number, number), fix))


def check_nesting(module: Module, entry: Entry) -> None:
    depths: dict[str, int] = {}
    for each in needed_by(module, [module.declarations[entry.name]]):
        if isinstance(each, Function):
            deepest_callee = max((depths.get(use.text, 0) for use in each.uses), default=0)
            depths[each.name] = _depth(each.body)[0] + deepest_callee
    if depths[entry.name] > LLVMPIPE_NESTING:
        problem = (
            f"it has over {LLVMPIPE_NESTING} nested branches, counting each `else if` and each "
            "early exit as one, which llvmpipe silently miscompiles"
        )
        raise unsupported(entry, problem, entry.span, "Use `switch`, or the cpu backend.")


def _depth(statement: Statement) -> tuple[int, set[str]]:
    """The depth once all that follows an early exit is in its `else`, and the jumps that leave."""
    match statement:
        case Jump():
            return 0, {statement.kind}
        case Compound():
            deepest, exits, leaving = 0, 0, set[str]()
            for depth, jumps in map(_depth, statement.statements):
                deepest, exits = max(deepest, exits + depth), exits + bool(jumps)
                leaving |= jumps
            return deepest, leaving
        case Branches():
            arms = [*enumerate((body for _, body in statement.arms), 1)]
            if statement.otherwise is not None:
                arms.append((len(arms), statement.otherwise))
            return _deepest(arms, ())
        case Switch():
            return _deepest(((1, case.body) for case in statement.cases), ("break",))
        case Repeat():
            return _deepest([(1, statement.body)], ("break", "continue"))
    return 0, set()


def _deepest(bodies: Iterable[tuple[int, Compound]], caught: Iterable[str]) -> tuple[int, set[str]]:
    found = [(level, *_depth(body)) for level, body in bodies]
    leaving = {jump for _, _, jumps in found for jump in jumps}.difference(caught)
    return max((level + depth for level, depth, _ in found), default=0), leaving
