"""Zeroes the variables that WGSL promises to, and that wgpu leaves as they were."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import dropwhile

from kernelbook.backends.webgpu._shader_text import Insertion, unused_name
from kernelbook.frontends.wgsl._interface import Setup
from kernelbook.frontends.wgsl._parser import needed_by
from kernelbook.frontends.wgsl._shader import Shader
from kernelbook.frontends.wgsl._syntax import (
    Alias,
    Declaration,
    Function,
    Name,
    Repeat,
    Structure,
    Variable,
)
from kernelbook.frontends.wgsl._types import Array, Atomic, Struct, Type

_BUILTIN = "local_invocation_index"


def zeroing(shader: Shader, setup: Setup) -> list[Insertion]:
    return [*_in_workgroups(shader, setup), *_in_loops(shader, setup)]


def _in_loops(shader: Shader, setup: Setup) -> Iterator[Insertion]:
    """naga zeroes a `var` that has no value once a call, and not in each round."""
    tokens = shader.module.tokens
    for function in needed_by(shader.module, [shader.function_of(setup.entry)]):
        steps = function.steps if isinstance(function, Function) else ()
        for step in list(dropwhile(lambda step: not isinstance(step, Repeat), steps))[1:]:
            node = step.start if isinstance(step, Repeat) else step
            if isinstance(node, Variable) and node.type and node.value is None:
                type_ = " ".join(tokens.texts[node.type.first : node.type.last + 1])
                yield Insertion(tokens.end_of(node.type.last), f" = {type_}()")


def _in_workgroups(shader: Shader, setup: Setup) -> list[Insertion]:
    variables = shader.workgroup_variables(setup.entry, setup.overrides)
    if not variables:
        return []
    name, function = unused_name(shader, "kb_zero"), shader.function_of(setup.entry)
    threads = math.prod(shader.group_of(setup.entry, setup.overrides))
    loops = "".join(
        f"    for (var {name}_n = {name}_t; {name}_n < {count}u; {name}_n += {threads}u) "
        f"{{ {store}; }}\n"
        for variable, type_ in variables.items()
        for count, store in _stores(variable, type_, f"{name}_n", 1)
    )
    tokens, insertions = shader.module.tokens, []
    if (index := _local_index(shader, function.parameters)) is None:
        index = f"{name}_t"
        after_bracket = tokens.end_of(tokens.texts.index("(", function.last))
        insertions.append(Insertion(after_bracket, f"@builtin({_BUILTIN}) {index}: u32, "))
    return [
        *insertions,
        Insertion(tokens.end_of(function.body.first), f" {name}({index}); workgroupBarrier(); "),
        Insertion(len(shader.text), f"\nfn {name}({name}_t: u32) {{\n{loops}}}\n"),
    ]


def _stores(place: str, type_: Type, counter: str, count: int) -> Iterator[tuple[int, str]]:
    """Each with the number of values of `counter` for which it has to run."""
    if isinstance(type_, Array):
        assert type_.length
        item = f"{place}[{counter} / {count}u % {type_.length}u]"
        yield from _stores(item, type_.item, counter, count * type_.length)
    elif isinstance(type_, Struct):
        for member in type_.members:
            yield from _stores(f"{place}.{member.name}", member.type, counter, count)
    elif isinstance(type_, Atomic):
        yield count, f"atomicStore(&{place}, {type_.item}())"
    else:
        yield count, f"{place} = {type_}()"


def _local_index(shader: Shader, inputs: list[Variable]) -> str | None:
    """How the entry point spells it, if it has it: no built-in may be declared twice."""
    for each in inputs:
        if builtin := each.attributes.get("builtin"):
            if getattr(builtin.args[0], "text", "") == _BUILTIN:
                return each.name
            continue
        declared: Declaration | None = each
        while isinstance(declared, Variable | Alias) and isinstance(declared.type, Name):
            declared = shader.module.declarations.get(declared.type.text)
        if isinstance(declared, Structure) and (member := _local_index(shader, declared.members)):
            return f"{each.name}.{member}"
    return None
