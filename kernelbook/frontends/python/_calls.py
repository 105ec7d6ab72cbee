"""Attributes and calls: decides what a name after a dot, or a callable, stands for."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from types import FunctionType
from typing import Any

from kernelbook.frontends._complaints import suggestion
from kernelbook.frontends.python import _printing, _private, _threads  # noqa: F401  (built-ins)
from kernelbook.frontends.python._construction import construct, shape_of, transposed
from kernelbook.frontends.python._context import Context
from kernelbook.frontends.python._dependencies import MISSING
from kernelbook.frontends.python._inlining import call_function
from kernelbook.frontends.python._intrinsics import handler_of
from kernelbook.frontends.python._lost_changes import plain
from kernelbook.frontends.python._memory import load, member, part
from kernelbook.frontends.python._names import from_python, static_attribute
from kernelbook.frontends.python._stage_builtins import NOT_IN_STAGES
from kernelbook.frontends.python._terms import (
    Array,
    Data,
    Literal,
    Place,
    Row,
    Static,
    Term,
    Tuple,
    data,
    describe,
)
from kernelbook.frontends.python._unsupported import F_STRING
from kernelbook.ir._types import Matrix, Struct, Vector
from kernelbook.lang._annotations import ArrayType, declared_type, definition_of
from kernelbook.lang._types import swizzle

_signature = cache(inspect.signature)
_PACKAGES_OF_PYTHON = ("numpy", "random", "math", "builtins", "scipy", "torch", "time", "os")


@dataclass(frozen=True)
class _Method:
    function: FunctionType
    owner: Term


def call(ctx: Context, callee: Term, args: Sequence[Term], kwargs: Mapping[str, Term]) -> Term:
    """Arguments may be places, which functions of the user's take by reference."""
    target = callee.value if isinstance(callee, Static) else None
    if isinstance(target, _Method):
        return call_function(ctx, target.function, [target.owner, *args], kwargs)
    if method := method_of(ctx, callee, "__call__"):
        return call(ctx, method, args, kwargs)
    if isinstance(target, partial):
        fixed = [from_python(ctx, arg, "an argument") for arg in target.args]
        named = {name: from_python(ctx, arg, name) for name, arg in target.keywords.items()}
        return call(ctx, Static(target.func), [*fixed, *args], {**named, **kwargs})
    if ctx.stage and id(target) in NOT_IN_STAGES and not ctx.frame.is_library:
        fix = "Use vertex_index(), instance_index() or fragment_position()."
        ctx.fail(f"a stage has no threads of its own, and so no {describe(callee)}", fix)
    handler = handler_of(target)
    package = str(getattr(target, "__module__", "")).partition(".")[0]
    if handler is None and isinstance(target, FunctionType) and package not in _PACKAGES_OF_PYTHON:
        return call_function(ctx, target, args, kwargs)
    values = [plain(load(ctx, arg)) for arg in args]
    keywords = {name: plain(load(ctx, arg)) for name, arg in kwargs.items()}
    if handler is not None:
        try:
            _signature(handler).bind(ctx, *values, **keywords)
        except TypeError as error:
            fix = "Inside a kernel it takes only the arguments that the language reference lists."
            ctx.fail(f"in the call of {describe(callee)}: {error}", fix)
        return handler(ctx, *values, **keywords)
    try:
        declared = declared_type(target, ctx.dependencies.name)
    except TypeError:
        declared = None
    if declared is None or isinstance(declared, ArrayType):
        ctx.fail(f"a kernel cannot call {describe(callee)}", _instead_of_calling(target))
    return construct(ctx, declared, values, keywords)


def _instead_of_calling(target: Any) -> str:
    origin = f"{getattr(target, '__module__', '')} {type(getattr(target, '__self__', None))}"
    if target is range:
        return "`range(…)` can only be looped over directly; to go down, give it a negative step."
    if "random" in origin:
        return "For random numbers write `rng = Rng(seed, index())`, then `rng.uniform()`."
    if hasattr(type(target), "_launch_of_groups"):
        return "Move what both kernels do into a plain function, without @kb.kernel."
    if target in (str, repr, format):
        return F_STRING
    if hasattr(target, "__wrapped__") or hasattr(target, "py_func"):
        return "Remove its decorator: a kernel compiles the plain Python functions that it calls."
    if isinstance(target, type) and target.__module__ != "builtins":
        return "Declare a class of your own with @kb.struct."
    if target is complex:
        return "Keep a complex number in a `vec2`."
    if target in (list, dict, set) or getattr(target, "__name__", "") in (
        "zeros",
        "array",
        "empty",
    ):
        return "For scratch space write `local(T, n)`; for a few numbers, a tuple or a vector."
    return (
        "Kernels call built-ins, `math` and NumPy's scalar functions, and plain Python functions."
    )


def attribute(ctx: Context, whole: Term, name: str) -> Term:
    if isinstance(whole, Static):
        if type(whole.value) is str:
            ctx.fail("kernels have no string methods", F_STRING)
        return static_attribute(ctx, whole.value, name)
    known: Sequence[str] = ()
    if isinstance(whole, Array | Row):
        found = _of_array(ctx, whole)
        if name in found:
            return found[name]()
        known = list(found)
    elif isinstance(whole, Tuple):
        if name in whole.names:
            return whole.items[whole.names.index(name)]
        known = whole.names
    elif isinstance(whole, Data | Place):
        type_ = whole.type
        if isinstance(type_, Vector):
            if picks := swizzle(name, type_.length):
                picked = type_.item if len(picks) == 1 else Vector(type_.item, len(picks))
                return part(whole, picked, picks)
            letters = "xyzw"[: type_.length]
            ctx.fail(
                f"{type_} has no `{name}`",
                f"Its components are {', '.join(letters)}. Use functions, as in `length(v)`.",
            )
        if isinstance(type_, Matrix) and name == "T":
            value = load(ctx, whole)
            assert isinstance(value, Data)
            return transposed(value)
        if isinstance(type_, Struct):
            known = [field for field, _ in type_.fields]
            if name in known:
                return member(whole, known.index(name))
    if (method := method_of(ctx, whole, name)) is not None:
        return method
    known = [*known, *vars(_owner(whole) or object)]
    is_array = isinstance(whole, Array | Row)
    otherwise = (
        "Work on its elements in a loop." if is_array else "Convert with a type, as in `f32(x)`."
    )
    if not is_array and (public := [each for each in known if each[0] != "_" and each != "dtype"]):
        otherwise = f"It has {', '.join(public)}."
    ctx.fail(f"{describe(whole)} has no `{name}`", suggestion(name, known, otherwise))


def _of_array(ctx: Context, whole: Array | Row) -> dict[str, Callable[[], Term]]:
    shape = shape_of(whole)
    element = (whole if isinstance(whole, Array) else whole.array).element
    return {
        "shape": lambda: Tuple(tuple(map(data, shape))),
        "ndim": lambda: Literal(len(shape)),
        "size": lambda: data(reduce(partial(ctx.build.op, "mul"), shape)),
        "dtype": lambda: Static(element.dtype),
    }


def _owner(whole: Term) -> Any:
    return getattr(
        whole if isinstance(whole, Tuple) else getattr(whole, "type", None), "owner", None
    )


def method_of(ctx: Context, whole: Term, name: str) -> Term | None:
    """What a struct's class defines under this name."""
    owner = _owner(whole)
    if definition := definition_of(owner):
        # An array made before its struct was redefined takes the new methods, if they fit.
        newer = ctx.dependencies.name(definition.namespace, owner.__name__)
        if definition_of(newer) and getattr(newer, "dtype", 0) == getattr(owner, "dtype", 1):
            owner = newer
    found = vars(owner).get(name, MISSING) if owner else MISSING
    if found is MISSING:
        return None
    if isinstance(found, property) and isinstance(found.fget, FunctionType):
        return call_function(ctx, found.fget, [whole], {})
    value = static_attribute(ctx, owner, name)
    return Static(_Method(found, whole)) if isinstance(found, FunctionType) else value
