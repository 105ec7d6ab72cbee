"""Holds a program against a device's features and limits before anything is launched."""

from __future__ import annotations

import math

from kernelbook._errors import Unsupported
from kernelbook.backends._alternatives import alternative_to
from kernelbook.codegen._arguments import ArgumentBlock
from kernelbook.ir._nodes import Atomic, Statement, Subgroup, walk
from kernelbook.ir._program import Program
from kernelbook.ir._source import Span
from kernelbook.ir._types import F16, F64, I64, U64
from kernelbook.runtime._connection import Connection

_FEATURES_OF_TYPES = {F16: "f16", F64: "f64", I64: "i64", U64: "i64"}
_MEANINGS = {
    "f16": "f16", "f64": "f64", "i64": "64-bit integers", "atomics64": "64-bit atomics",
    "subgroups": "subgroup operations",
}  # fmt: skip


def _features(statement: Statement) -> set[str]:
    types = [value.type for value in (*statement.operands, *statement.results)]
    needed = {_FEATURES_OF_TYPES[scalar] for scalar in types if scalar in _FEATURES_OF_TYPES}
    if isinstance(statement, Atomic) and statement.result.type.bits == 64:
        needed.add("atomics64")
    return needed | {"subgroups"} if isinstance(statement, Subgroup) else needed


def check_requirements(program: Program, connection: Connection) -> None:
    driver, device = connection.driver, connection.device

    def refuse(problem: str, span: Span | None, fix: str) -> None:
        place = (span or program.span).excerpt()
        raise Unsupported(f"kernel `{program.name}`: {problem}\n{place}\n{fix}")

    if not driver.features >= _MEANINGS.keys():
        routines = [s for routine in program.routines.values() for s in walk(routine.body)]
        inputs = {_FEATURES_OF_TYPES.get(value.type, "") for value in program.inputs.all} - {""}
        needs = [(_features(s), s.span) for s in program.statements]
        for needed, span in [*needs, (inputs, None), *((_features(s), None) for s in routines)]:
            for feature in sorted(needed - driver.features):
                refuse(f"{device} has no {_MEANINGS[feature]}", span, alternative_to(feature))

    limits = driver.limits
    arrays = sum(buffer in program.accessed for buffer in program.buffers)
    arguments = ArgumentBlock(program, with_pointers=True).size
    spans = {buffer.space: buffer.span for buffer in program.accessed}
    for amount, most, what, span, fix in (
        (
            math.prod(program.group or ()),
            limits.group_threads,
            "threads in a group",
            None,
            f"Make `{'@workgroup_size' if program.language == 'wgsl' else 'group='}` smaller.",
        ),
        (
            program.nbytes("shared"),
            limits.shared_bytes,
            "bytes of shared memory",
            spans.get("shared"),
            "Use smaller tiles.",
        ),
        (
            program.nbytes("local"),
            limits.local_bytes,
            "bytes of local arrays",
            spans.get("local"),
            "Pass an array with a row for each thread.",
        ),
        (arrays, limits.array_arguments, "arrays", None, "Join some into an array of structs."),
        (arguments, limits.argument_bytes, "bytes of arguments", None, "Pass some in an array."),
    ):
        if amount > most:
            refuse(f"it needs {amount:,} {what}, but {device} allows {most:,}", span, fix)
