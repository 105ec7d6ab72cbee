"""Cuts a failing program down: `python -m tests.property.shrink BACKEND SEED`."""

import ast
import sys
from dataclasses import replace

import kernelbook as kb
from tests.property.comparison import disagreement
from tests.property.programs import generate


def _kind(program):
    try:
        problem = disagreement(program)
    except Exception as error:  # A crash of the compiler is worth shrinking too.
        return repr(error)[:30]
    if problem and problem.startswith("refused"):
        return problem.partition("\n")[0].rpartition(": ")[2][:30]
    return problem and problem.partition(":")[0]


def _edits(tree, statements):
    """Makes each edit in turn, outermost first, and undoes it unless it is sent True."""
    pending = [tree]
    while pending:
        node = pending.pop()
        for field, value in ast.iter_fields(node):
            children = value if isinstance(value, list) else [value]
            for position in reversed(range(len(children))):
                child = children[position]
                for smaller in _smaller(child, statements):
                    before = getattr(node, field)
                    after = smaller[0] if smaller else None
                    if isinstance(before, list):
                        after = [*before[:position], *smaller, *before[position + 1 :]]
                    setattr(node, field, after)
                    if (yield):
                        pending += smaller
                        break
                    setattr(node, field, before)
                else:
                    pending += [child] * isinstance(child, ast.AST)


def _smaller(node, statements):
    if statements and isinstance(node, ast.stmt | ast.match_case):
        # Without one of its barriers, a program would race.
        if ast.unparse(node) == "barrier()" or ast.unparse(node).startswith(("s[t] =", "r[t] =")):
            return []
        if isinstance(node, ast.If):
            return [[], node.body, node.orelse]
        return [[], [ast.Pass()]] if not isinstance(node, ast.Pass) else [[]]
    if not statements and isinstance(node, ast.expr):
        parts = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
        if isinstance(node, ast.Call | ast.BinOp | ast.BoolOp | ast.IfExp | ast.UnaryOp):
            typed = [
                p for p in parts if isinstance(p, ast.expr) and not isinstance(p, ast.Constant)
            ]
            return [[part] for part in (*typed, ast.Name("n"), ast.Name("i"))]
    return []


def shrink(program):
    singles = (replace(program, launches=[launch]) for launch in program.launches)
    program = next(filter(_kind, singles), program)
    kind, tree = _kind(program), ast.parse(program.source)
    for statements in (True, True, False, True, False, True) if kind else ():
        edits, kept = _edits(tree, statements), None
        try:
            while True:
                edits.send(kept)
                candidate = replace(program, source=ast.unparse(tree) + "\n")
                if kept := _kind(candidate) == kind:
                    program = candidate
        except StopIteration:
            pass
    return program


if __name__ == "__main__":
    with kb.use(sys.argv[1]):
        smallest = shrink(generate(int(sys.argv[2])))
        print(smallest.source)
        print(disagreement(smallest))
