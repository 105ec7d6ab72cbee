"""The IR itself as text, for `--emit ir`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from kernelbook.codegen._names import Names
from kernelbook.ir._nodes import (
    Access,
    Const,
    Exit,
    Get,
    If,
    Region,
    Set,
    Statement,
    Value,
)
from kernelbook.ir._program import Program


def emit_listing(program: Program) -> str:
    name = Names()

    def operand(value: Value) -> str:
        return f"{value.type}({value.value!r})" if isinstance(value, Const) else name(value)

    def lines(body: Sequence[Statement], indent: str) -> Iterator[str]:
        for statement in body:
            words = [type(statement).__name__.lower(), getattr(statement, "op", "")]
            operands = [operand(value) for value in statement.operands]
            if isinstance(statement, Get | Set):
                operands.insert(0, name(statement.slot))
            elif isinstance(statement, Region | Exit):
                operands.append(name(statement.label))
            elif isinstance(statement, Access):
                at = statement.at
                operands[0] = f"{name(at.buffer)}[{operands[0]} * {at.step} + {list(at.offsets)}]"
            results = ", ".join(f"{name(value)}: {value.type}" for value in statement.results)
            words = [word for word in (*words, ", ".join(operands)) if word not in ("", "let")]
            text = indent + (results and f"{results} = ") + " ".join(words)
            text += ":" if statement.bodies else ""
            span = statement.span
            yield f"{text:72}# line {span.line + span.source.line_offset}" if span else text
            for number, nested in enumerate(statement.bodies):
                if isinstance(statement, If) and number and nested:
                    yield f"{indent}else:"
                yield from lines(nested, indent + "    ")

    inputs = [f"{name(v)}: {v.type}" for v in program.inputs.all if v in program.used]
    buffers = [
        f"    {b.space} {name(b)}: {b.element}{list(b.shape) or ''}" for b in program.accessed
    ]
    head = f"kernel {name(program.label)}({', '.join(inputs)}):"
    return "\n".join([head, *buffers, *lines(program.body, "    "), ""])
