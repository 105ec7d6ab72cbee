"""From the way that a type is written to the type."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from kernelbook.frontends._complaints import suggestion
from kernelbook.frontends.wgsl._scope import Scope
from kernelbook.frontends.wgsl._syntax import Expression, Name, Structure
from kernelbook.frontends.wgsl._terms import Data
from kernelbook.frontends.wgsl._traits import depth_of, is_plain
from kernelbook.frontends.wgsl._types import (
    ABSTRACT_INT,
    TEXEL_FORMATS,
    Array,
    Atomic,
    Mat,
    Member,
    Opaque,
    Pointer,
    Sampler,
    Struct,
    Texture,
    Type,
    Vec,
    alignment_of,
    open_end,
    rounded_up,
    size_of,
)
from kernelbook.ir._types import BOOL, F16, F32, F64, I32, I64, U32, U64, Scalar

DEEPEST_TYPE = 32
SPACES = ("function", "private", "workgroup", "uniform", "storage")

_TEXTURE_ACCESSES = ("read", "write", "read_write", "atomic")
_RARE_FORMATS = ("rgb10a2unorm", "rgb10a2uint", "rg11b10ufloat", "rg11b10float", "r64uint")
_SUFFIXES = {"f": F32, "h": F16, "i": I32, "u": U32}
_VECTORS = {f"vec{length}": length for length in (2, 3, 4)}
_MATRICES = {f"mat{columns}x{rows}": (columns, rows) for columns in (2, 3, 4) for rows in (2, 3, 4)}
_SAMPLED = {f"texture_{each}" for each in ("1d", "2d", "2d_array", "3d", "cube", "cube_array")}
_STORED = {f"texture_storage_{each}" for each in ("1d", "2d", "2d_array", "3d")}
_OPAQUE = """
    sampler_comparison texture_depth_2d texture_depth_2d_array texture_depth_cube
    texture_depth_cube_array texture_depth_multisampled_2d texture_multisampled_2d texture_external
    binding_array buffer acceleration_structure ray_query RayDesc RayIntersection
"""
_WHOLE: dict[str, Type] = {
    **{scalar.name: scalar for scalar in (BOOL, I32, U32, I64, U64, F16, F32, F64)},
    **{v + s: Vec(item, n) for v, n in _VECTORS.items() for s, item in _SUFFIXES.items()},
    **{m + s: Mat(Vec(_SUFFIXES[s], r), c) for m, (c, r) in _MATRICES.items() for s in "fh"},
    **{name: Opaque(name) for name in _OPAQUE.split()},
    "sampler": Sampler(),
}
INFERRED = frozenset((*_VECTORS, *_MATRICES, "array"))
"""Their constructors need no template."""
_EXAMPLES = {
    **dict.fromkeys((*INFERRED, *_SAMPLED), "f32"),
    **dict.fromkeys(_STORED, "rgba8unorm, write"),
    "array": "f32, 4",
    "atomic": "u32",
    "ptr": "function, f32",
}
TYPE_NAMES = frozenset((*_WHOLE, *_EXAMPLES))
_FOREIGN = {"float": "f32", "int": "i32", "uint": "u32", "double": "f64", "half": "f16"}


def word_of(ctx: Scope, node: Expression, words: Collection[str], what: str) -> Any:
    ctx.at(node)
    text = node.text if isinstance(node, Name) and not node.template else ""
    if text not in words:
        choices = ", ".join(f"`{word}`" for word in list(words)[:8])
        ctx.fail(f"this is not {what}", suggestion(text, words, f"Write one of {choices}."))
    return text


def whole_number(ctx: Scope, node: Expression, what: str, least: int) -> int:
    value = ctx.evaluate(ctx, node)
    ctx.at(node)
    if value.type not in (ABSTRACT_INT, I32, U32):
        ctx.fail(f"{what} has to be an integer, not {value.type}", "Convert it with `u32(…)`.")
    if not (isinstance(value, Data) and value.is_constant):
        ctx.fail(f"{what} has to be constant", "Use literals and `const` declarations.")
    number: int = value.leaves[0]
    if not least <= number <= I32.max:
        ctx.fail(f"{what} is {number}", f"It has to be from {least} to {I32.max:,}.")
    return number


def needs_f16(ctx: Scope) -> None:
    if not ctx.enables("f16"):
        ctx.fail("f16 is not enabled", "Start the shader with `enable f16;`.")


def type_of(ctx: Scope, node: Expression) -> Type:
    ctx.at(node)
    if not isinstance(node, Name):
        ctx.fail("expected a type here", "Write one such as `f32` or `vec3f`.")
    name = node.text
    declared = node.local or ctx.module.declarations.get(name)
    if declared is not None and declared not in ctx.types:
        place = ctx.module.tokens.span(declared.first, declared.last)
        ctx.fail(f"`{name}` is not a type", f"It is declared at {place}.")
    type_ = _WHOLE.get(name) if declared is None else ctx.types[declared]
    if type_ is None:
        if name not in _EXAMPLES:
            fix = suggestion(name, [*TYPE_NAMES, *(each.name for each in ctx.types)], "Declare it.")
            ctx.fail(
                f"`{name}` is no type", f"Write `{_FOREIGN[name]}`." if name in _FOREIGN else fix
            )
        return _shallow(ctx, _generated(ctx, node))
    if node.template and not isinstance(type_, Opaque):
        ctx.fail(f"`{name}` takes nothing in angle brackets", f"Write `{name}` alone.")
    if declared is None and (type_ is F16 or name.endswith("h")):
        needs_f16(ctx)
    return type_


def _shallow(ctx: Scope, type_: Type) -> Type:
    if depth_of(type_) > DEEPEST_TYPE:
        ctx.fail(f"this type nests more than {DEEPEST_TYPE} deep", "Flatten it.")
    return type_


def _generated(ctx: Scope, node: Name) -> Type:
    name, args = node.text, node.template
    counts = {"array": (1, 2), "ptr": (2, 3)}.get(name, (1 + (name in _STORED),))
    usage = f"Write `{name}<{_EXAMPLES[name]}>`, for example."
    if len(args) not in counts:
        wanted = " or ".join(map(str, counts))
        ctx.fail(f"`{name}` takes {wanted} in angle brackets, and has {len(args)}", usage)
    dimension: Any = name.removeprefix("texture_").removeprefix("storage_")
    if name in _STORED:
        texel = word_of(ctx, args[0], (*TEXEL_FORMATS, *_RARE_FORMATS), "a texel format")
        access = word_of(ctx, args[1], _TEXTURE_ACCESSES, "an access mode")
        if texel in _RARE_FORMATS or access == "atomic":
            return Opaque(f"{name}<{texel}, {access}>")
        return Texture(dimension, TEXEL_FORMATS[texel].scalar, texel, access)
    if name == "ptr":
        space = word_of(ctx, args[0], SPACES, "an address space")
        if not is_plain(target := type_of(ctx, args[1])):
            ctx.fail(f"a pointer cannot point to {target}", "Pass that by value.")
        return Pointer(space, target, access_of(ctx, space, args[2:]))
    item = type_of(ctx, args[0])
    if name == "array":
        _has_a_size(ctx, item, "an array's item")
        length = whole_number(ctx, args[1], "an array's length", 1) if args[1:] else None
        return Array(item, length)
    if isinstance(item, Scalar):
        if name in _VECTORS:
            return Vec(item, _VECTORS[name])
        if name in _MATRICES and item.is_float:
            return Mat(Vec(item, _MATRICES[name][1]), _MATRICES[name][0])
        if name == "atomic" and (item.is_integer or item is F32):
            return Atomic(item)
        if name in _SAMPLED and item.size == 4:
            return Texture(dimension, item)
    ctx.fail(f"`{name}` cannot be of {item}", usage)


def access_of(ctx: Scope, space: str, written: tuple[Expression, ...]) -> Any:
    if not written:
        return "read" if space in ("storage", "uniform") else "read_write"
    if space != "storage" or written[1:]:
        ctx.at(written[-1])
        ctx.fail("only `storage` takes an access mode, and only one", "Remove this.")
    return word_of(ctx, written[0], ("read", "read_write"), "an access mode of a buffer")


def _has_a_size(ctx: Scope, type_: Type, what: str) -> None:
    if not is_plain(type_):
        ctx.fail(f"{what} cannot be {type_}", "Use numbers, vectors, matrices, arrays and structs.")
    if open_end(type_):
        fix = "Only a buffer itself, or the last member of its struct, may be an array without one."
        ctx.fail(f"{what} needs a fixed size, which {type_} lacks", fix)


def struct_of(ctx: Scope, node: Structure) -> Type:
    members, end, widest = [], 0, 1
    for member in node.members:
        assert member.type is not None
        type_ = type_of(ctx, member.type)
        ctx.at(member)
        if not (member is node.members[-1] and isinstance(type_, Array)):
            _has_a_size(ctx, type_, f"the member `{member.name}`")
        alignment, size = alignment_of(type_), size_of(type_)
        if given := member.attributes.get("align"):
            alignment = whole_number(ctx, given.args[0], f"the `@align` of {type_}", alignment)
            if alignment & alignment - 1:
                ctx.fail(f"`@align` is {alignment}", "It has to be a power of two.")
        if given := member.attributes.get("size"):
            _has_a_size(ctx, type_, "a member with `@size`")
            size = whole_number(ctx, given.args[0], f"the `@size` of {type_}", size)
        members.append(Member(member.name, type_, rounded_up(end, alignment)))
        end, widest = members[-1].offset + size, max(widest, alignment)
    return _shallow(ctx, Struct(node.name, tuple(members), rounded_up(end, widest), widest))
