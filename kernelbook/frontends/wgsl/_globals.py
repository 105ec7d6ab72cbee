"""The address spaces and types of the variables outside functions."""

from __future__ import annotations

from kernelbook.frontends.wgsl._declarations import define, is_a
from kernelbook.frontends.wgsl._scope import Scope
from kernelbook.frontends.wgsl._syntax import Declaration, Name, Variable
from kernelbook.frontends.wgsl._traits import is_constructible, is_plain, types_in
from kernelbook.frontends.wgsl._type_names import access_of, type_of, word_of
from kernelbook.frontends.wgsl._types import (
    Access,
    Array,
    Atomic,
    Opaque,
    Pointer,
    Space,
    Struct,
    Texture,
    Type,
    open_end,
    rounded_up,
    size_of,
    stride_of,
)
from kernelbook.ir._types import BOOL

_SPACES = ("storage", "uniform", "workgroup", "private")
_UNIFORM_ALIGNMENT = 16


def variables_among(declarations: list[Declaration]) -> list[Variable]:
    return [each for each in declarations if isinstance(each, Variable) and is_a(each, "var")]


def written_space(node: Variable) -> str:
    word = node.template[0] if node.template else None
    return word.text if isinstance(word, Name) else "handle"


def is_resource(node: Variable) -> bool:
    return written_space(node) in ("storage", "uniform", "handle")


def described(ctx: Scope, node: Variable) -> tuple[Space, Access, Type]:
    """Of any but a private variable."""
    name, space = node.name, written_space(node)
    ctx.at(node)
    if space in ("push_constant", "immediate"):
        ctx.unsupported(f"`var<{space}>`", "Use `var<uniform>`, with a group and a binding.")
    known: Space = (
        word_of(ctx, node.template[0], _SPACES, "an address space") if node.template else "handle"
    )
    access: Access = access_of(ctx, space, node.template[1:])
    ctx.at(node)
    if node.value is not None or node.type is None:
        fix = "Write `var<private>` for a variable of each thread, or `const` for a constant."
        ctx.fail(f"`{name}` cannot have a value here", fix)
    define(ctx, [node])
    type_ = type_of(ctx, node.type)
    if isinstance(type_, Opaque):
        # Only an array of bindings can be a buffer, and it has no size.
        return "handle" if is_resource(node) else known, "read", type_
    if isinstance(type_, Pointer) or is_plain(type_) == (space == "handle"):
        ctx.at(node)
        fix = "A texture or a sampler takes a bare `var`; others need `var<storage>` or the like."
        ctx.fail(f"`{name}` has the wrong address space for {type_}", fix)
    if space == "handle":
        return known, type_.access if isinstance(type_, Texture) else "read", type_
    _check_contents(ctx, space, access, type_)
    return known, access, type_


def _check_contents(ctx: Scope, space: str, access: Access, type_: Type) -> None:
    parts = types_in(type_)
    if space != "workgroup" and BOOL in parts:
        ctx.fail(f"{space} memory cannot hold a bool", "Use u32, and compare it with 0.")
    if space != "storage" and open_end(type_):
        fix = "Give the array a length, or use `var<storage>`."
        ctx.fail(f"{space} memory needs a fixed size, which {type_} lacks", fix)
    if access == "read" and any(isinstance(part, Atomic) for part in parts):
        ctx.fail("an atomic cannot be read-only", "Use `var<storage, read_write>`.")


def check_uniform_layout(ctx: Scope, type_: Type) -> None:
    assert is_constructible(type_)
    step = _UNIFORM_ALIGNMENT
    for part in types_in(type_):
        if isinstance(part, Array) and stride_of(part) % step:
            ctx.fail(
                f"in a uniform, items lie a multiple of {step} bytes apart, but those of {part} "
                f"lie {stride_of(part)} apart",
                "Use an array of vec4, or `var<storage>`.",
            )
        free = 0
        for name, inner, offset in part.members if isinstance(part, Struct) else ():
            if offset < free or (isinstance(inner, Array | Struct) and offset % step):
                ctx.fail(
                    f"in a uniform, `{part}.{name}` has to start at a multiple of {step} bytes",
                    f"Put `@align({step})` before that member, or use `var<storage>`.",
                )
            free = offset + rounded_up(size_of(inner), step if isinstance(inner, Struct) else 1)
