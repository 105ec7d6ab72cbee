"""Compiles a call of a plain Python function into its caller."""

from __future__ import annotations

import inspect
from collections.abc import Hashable, Mapping, Sequence
from types import FunctionType
from typing import Any

from kernelbook._errors import CompileError
from kernelbook.frontends.python._context import Context, Frame, Origin
from kernelbook.frontends.python._definitions import Definition, definition_of
from kernelbook.frontends.python._lost_changes import (
    Copy,
    as_copy,
    plain,
    refuse_lost_changes,
    roots,
    watch,
)
from kernelbook.frontends.python._memory import load
from kernelbook.frontends.python._names import annotation_of, from_python
from kernelbook.frontends.python._numbers import convert
from kernelbook.frontends.python._terms import (
    Array,
    Data,
    Place,
    Row,
    Static,
    Term,
    Tuple,
    constant_of,
    describe,
)
from kernelbook.frontends.python._variables import (
    DISCARDED,
    RESULT,
    Reference,
    assign,
    declare_variable,
    merge,
    stored,
)
from kernelbook.ir._nodes import Block, Label
from kernelbook.ir._types import Scalar, Struct, Type
from kernelbook.lang._annotations import ArrayType, Bundle, Declared, declared_type
from kernelbook.lang._types import Const


def call_function(
    ctx: Context, function: FunctionType, args: Sequence[Term], kwargs: Mapping[str, Term]
) -> Term:
    name = function.__name__
    try:
        definition = definition_of(function)
    except CompileError as error:
        ctx.fail(*str(error).split("\n", 1))
    ctx.dependencies.attribute(function, "__code__")
    signature = inspect.signature(function, follow_wrapped=False)
    try:
        given = signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        ctx.fail(
            f"in the call of `{name}`: {error}", f"It takes ({', '.join(signature.parameters)})."
        )
    arguments: dict[str, Term] = {}
    declared: dict[str, Type] = {}
    for key, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            ctx.fail(f"`{name}` takes **{key}, which kernels lack", "Name each parameter.")
        if parameter.kind is parameter.VAR_POSITIONAL:
            arguments[key] = load(ctx, Tuple(tuple(map(plain, given.get(key, ())))))
            continue
        term = given[key] if key in given else from_python(ctx, parameter.default, key)
        wanted = _annotated(ctx, function, definition, key)
        arguments[key] = conform(ctx, term, wanted, f"parameter `{key}` of `{name}`")
        if arguments[key] is not term and isinstance(term, Place | Copy):
            fix = f"Pass a {wanted}, or remove the annotation."
            origin = Origin(f"the {term.type} given, converted to {wanted}", fix)
            arguments[key] = as_copy(ctx, arguments[key], getattr(term, "origin", origin))
        if isinstance(wanted, Scalar):
            declared[key] = wanted
    result = inline(ctx, function, definition, arguments, declared)
    wanted = _annotated(ctx, function, definition, RESULT)
    result = conform(ctx, result, wanted, f"the result of `{name}`")
    sources = (arguments.get(root) for node in definition.returned for root in roots(node))
    if any(isinstance(source, Place | Copy | Array | Row) for source in sources):
        return as_copy(ctx, result, Origin(f"what `{name}` returns"))
    return result


def _annotated(
    ctx: Context, function: FunctionType, definition: Definition, name: str
) -> Declared | Const | None:
    """A helper may have been annotated for other tools; what is not our type does not bind."""
    try:
        annotation = annotation_of(function, definition, name, ctx.dependencies)
        if annotation is None or isinstance(annotation, Const):
            return annotation
        return declared_type(annotation, ctx.dependencies.name)
    except (TypeError, NameError, SyntaxError, AttributeError):
        return None


def conform(ctx: Context, term: Term, wanted: Declared | Const | None, target: str) -> Term:
    if wanted is None:
        return term
    if isinstance(wanted, Const):
        if isinstance(term, Data) and isinstance(term.type, Scalar) and constant_of(term) is None:
            fix = "Pass a literal, a global or another `Const` parameter."
            ctx.fail(f"{target} must be known at compile time", fix)
        return term
    if isinstance(wanted, ArrayType):
        array = term.array if isinstance(term, Row) else term
        if isinstance(array, Array):
            ndim = len(array.shape) - (len(term.indices) if isinstance(term, Row) else 0)
            if (given := ArrayType(array.element, ndim)) == wanted:
                return term
            fix = "Change the annotation, or remove it to take any array."
            ctx.fail(f"{target} is {wanted}, but `{array.name}` is {given}", fix)
    elif isinstance(wanted, Bundle):
        owner = term.owner if isinstance(term, Tuple) else None
        if getattr(owner, "_stands_for", owner) is wanted.owner:
            return term
    elif isinstance(term, Place | Copy) and term.type == wanted:
        return term
    else:
        return convert(ctx, load(ctx, term), wanted, target)
    ctx.fail(f"{target} is {wanted}, and cannot take {describe(term)}", f"Pass it a {wanted}.")


def _signature(term: Term) -> Hashable:
    match term:
        case Tuple(items):
            return tuple(map(_signature, items))
        case Array():
            return term.element, len(term.shape)
        case Row(array, indices):
            return array.element, len(array.shape) - len(indices)
        case Static(value):
            return id(value)
    # Constants decide which branches are compiled, and so which types the variables take.
    return getattr(term, "type", None), repr(constant_of(term))


def inline(
    ctx: Context,
    function: FunctionType,
    definition: Definition,
    arguments: Mapping[str, Term],
    declared: Mapping[str, Type],
) -> Term:
    build = ctx.build
    signature = function, tuple(map(_signature, arguments.values()))
    label, caller = (Label(function.__name__), build.span) if ctx.frames else (ctx.root, None)
    # In `twice(lambda x: twice(f, x), y)` the two calls are different code, so it is no recursion.
    callees = tuple(id(t.value) for t in arguments.values() if isinstance(t, Static))
    if any(f.function is function and f.callees == callees for f in ctx.frames if not f.is_library):
        ctx.fail(
            f"`{function.__name__}` calls itself, and kernels have no recursion",
            "Write it as a loop; `local(T, n)` can hold a stack.",
        )
    frame = Frame(function, definition, signature, callees, caller, label, [])
    frame.result_is_unused = bool(ctx.frames) and ctx.frame.drops(ctx.node)
    ctx.frames.append(frame)
    ctx.calls += 1
    with build.into(frame.body):
        for name, term in arguments.items():
            _bind(ctx, name, term, declared.get(name))
        ctx.execute(ctx, definition.body)
    taken = None if frame.result_is_unused else frame.result
    refuse_lost_changes(
        ctx, list(frame.watched), frame.body, taken, is_statement=frame.result_is_unused
    )
    returns_a_value = any(RESULT in flow for flow in frame.returns)
    if not frame.returns:
        build.body += frame.body
    else:
        build.add(Block(frame.label, frame.body))
    result: Any = frame.result or Static(None)
    if returns_a_value:
        last = None if DISCARDED in (frame.flow or ()) else frame.flow
        result = (merge([*frame.returns, last]) or {}).get(RESULT)
        if result is None:
            build.span = build.span if frame.is_library else definition.span(definition.node)
            ctx.fail(
                f"`{function.__name__}` does not return a value of one type on every path",
                "End each path with a `return` of the same type.",
            )
    if _needs_frame(ctx, result):
        ctx.fail(
            f"`{function.__name__}` returns a function that reads its variables",
            "Make that function outside the kernel, or pass it those values as arguments.",
        )
    ctx.frames.pop()
    return load(ctx, result)


def _needs_frame(ctx: Context, term: Term) -> bool:
    if isinstance(term, Tuple):
        return any(_needs_frame(ctx, item) for item in term.items)
    function = term.value if isinstance(term, Static) else None
    return (
        isinstance(function, FunctionType)
        and ctx.enclosing.get(function) is ctx.frame
        and bool(function.__closure__)
    )


def _bind(ctx: Context, name: str, term: Term, declared: Type | None) -> None:
    frame = ctx.frame
    assert frame.flow is not None
    rebinds = frame.definition.bindings[name] > 0
    changes = rebinds or name in frame.definition.updated
    is_struct = isinstance(getattr(term, "type", None), Struct)
    if isinstance(term, Place):
        # Without `__iadd__`, `+=` rebinds a struct.
        may_rebind = changes if is_struct else rebinds
        frame.flow[name] = Reference(ctx, name, term) if may_rebind else term
    elif changes and declared is not None:
        assign(ctx, name, term, declare_variable(ctx, name, declared))
    elif changes or _may_change_in_place(term):
        frame.flow[name] = stored(ctx, (name,), load(ctx, term))
    else:
        frame.flow[name] = term
    # Of the library's functions, only structs' methods change what they are given.
    if isinstance(term, Copy) and (is_struct or not frame.is_library):
        watch(ctx, name, term.origin)
    elif changes and _is_callers_bundle(term) and not frame.is_library:
        fix = "Give the new value another name."
        watch(ctx, name, Origin(f"its argument, as it also assigns `{name}`", fix, True))


def _is_callers_bundle(term: Term) -> bool:
    return isinstance(term, Tuple) and term.owner is not None and not _may_change_in_place(term)


def _may_change_in_place(term: Term) -> bool:
    if isinstance(term, Tuple):
        return term.owner is not None and any(isinstance(item, Data) for item in term.items)
    return isinstance(term, Data) and not isinstance(term.type, Scalar)
