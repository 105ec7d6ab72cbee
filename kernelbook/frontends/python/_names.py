"""Resolves names and attributes, and brings Python objects into a kernel as constants."""

from __future__ import annotations

import ast
import builtins
import enum
import re
import sys
from contextlib import suppress
from functools import partial
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from kernelbook import lang
from kernelbook.frontends._complaints import suggestion
from kernelbook.frontends.python._context import Context
from kernelbook.frontends.python._definitions import Definition
from kernelbook.frontends.python._dependencies import MISSING, Dependencies
from kernelbook.frontends.python._numbers import convert
from kernelbook.frontends.python._terms import Data, Literal, Static, Term, Tuple, data
from kernelbook.frontends.python._unsupported import FOREIGN_NAMES, ONE_ARRAY
from kernelbook.frontends.python._variables import Reference
from kernelbook.ir._types import BOOL, Struct, scalar_of
from kernelbook.lang import _annotations
from kernelbook.lang._types import TYPE_NAMES, Composite, Const

BUILT_INS: dict[str, Any] = {name: getattr(lang, name) for name in lang.__all__}
_FIXED_PACKAGES = ("math", "numpy", "kernelbook", "operator")
_LOCAL_TYPES = "_kernelbook_local_types"
_LONGEST_TUPLE = 4096


def look_up(ctx: Context, name: str, *, called: bool = False) -> Term:
    frame = ctx.frame
    while name in frame.definition.code.co_freevars and frame.function in ctx.enclosing:
        frame = ctx.enclosing[frame.function]
    assert frame.flow is not None
    code = frame.definition.code
    if name in code.co_varnames or name in code.co_cellvars:
        bound = frame.flow.get(name)
        is_function = type(bound) is Static and callable(bound.value)
        if called and not is_function and (built_in := _built_in(name)) is not MISSING:
            return Static(built_in)
        if bound is None:
            if name in frame.function.__globals__ and not frame.definition.bindings[name]:
                fix = "Keep it in an array, as in `atomic_add(counts, 0, 1)`."
                ctx.fail(f"`{name}` is a global, which is a constant to a kernel", fix)
            if name in frame.arrays_named:
                ctx.fail(f"a kernel cannot choose as it runs which array `{name}` is", ONE_ARRAY)
            ctx.fail(
                f"`{name}` is not set, to one type, on every path that leads here",
                f"Give `{name}` a value before the branch or loop that sets it.",
            )
        frame.last_read[name] = ctx.visits
        return bound.place(ctx) if isinstance(bound, Reference) else bound
    value = _outer_name(ctx, name)
    if value is MISSING or (called and not callable(value) and _built_in(name) is not MISSING):
        value = _built_in(name)
    if value is MISSING:
        known = [*code.co_varnames, *BUILT_INS, *frame.function.__globals__, "range", "len"]
        usual = "Define it before the launch, or make it a parameter."
        fix = FOREIGN_NAMES.get(name) or suggestion(name, known, usual)
        ctx.fail(f"`{name}` is not defined", fix)
    return from_python(ctx, value, name)


def _built_in(name: str) -> Any:
    return BUILT_INS.get(name, getattr(builtins, name, MISSING))


def _outer_name(ctx: Context, name: str) -> Any:
    function = ctx.frame.function
    if ctx.frame.is_library and not function.__closure__:
        return function.__globals__.get(name, MISSING)
    if name in function.__code__.co_freevars:
        cell = (function.__closure__ or ())[function.__code__.co_freevars.index(name)]
        try:
            return ctx.dependencies.attribute(cell, "cell_contents")
        except ValueError:
            return MISSING
    return ctx.dependencies.name(function.__globals__, name)


def static_attribute(ctx: Context, owner: Any, name: str) -> Term:
    members: Any = vars(owner) if isinstance(owner, type) else {}
    if isinstance(members.get(name), classmethod):
        # A bound method is new at each look-up, so it would always seem to have been redefined.
        return Static(partial(ctx.dependencies.name(members, name).__func__, owner))
    owner_name = getattr(owner, "__name__", type(owner).__name__)
    is_fixed = isinstance(owner, ModuleType) and owner_name.partition(".")[0] in _FIXED_PACKAGES
    is_fixed |= hasattr(type(owner), "_is_constant")
    value = getattr(owner, name, MISSING) if is_fixed else ctx.dependencies.attribute(owner, name)
    if value is MISSING and owner_name == "kernelbook":
        value = BUILT_INS.get(name, MISSING)
    if value is MISSING:
        fix = suggestion(name, dir(owner), "Check the spelling.")
        ctx.fail(f"`{owner_name}` has no attribute `{name}`", fix)
    return from_python(ctx, value, name)


def from_python(ctx: Context, value: Any, name: str) -> Term:
    build = ctx.build
    if isinstance(value, enum.Enum) and isinstance(value.value, int):
        value = value.value
    if isinstance(value, bool):
        return data(build.const(BOOL, value))
    if isinstance(value, np.float64 | np.int64):
        # NumPy's defaults carry no intent, so they are as free of a type as Python's numbers.
        return Literal(value.item())
    if isinstance(value, np.generic) and (scalar := scalar_of(value.dtype)):
        return data(build.const(scalar, value.item()))
    if isinstance(value, int | float):
        return Literal(int(value) if isinstance(value, int) else float(value))
    if isinstance(value, tuple) and len(value) <= _LONGEST_TUPLE:
        items = tuple(from_python(ctx, item, name) for item in value)
        return Tuple(items, names=getattr(value, "_fields", ()))
    if isinstance(value, Composite) and value.shape == value._ir_type.dtype.shape:
        ctx.dependencies.contents(value)
        scalar = value._ir_type.leaves[0].type
        return Data(value._ir_type, tuple(build.const(scalar, n) for n in value.ravel().tolist()))
    if _annotations.definition_of(type(value)):
        declared = _annotations.struct_type(type(value), ctx.dependencies.name)
        if isinstance(declared, Struct):
            fields = [
                convert(ctx, static_attribute(ctx, value, field), type_, f"`{name}.{field}`")
                for field, type_ in declared.fields
            ]
            return Data(declared, tuple(leaf for field in fields for leaf in field.leaves))
    if hasattr(type(value), "_kernel_argument"):
        kind = type(value).__name__
        ctx.fail(
            f"`{name}` is a kb.{kind} from outside the kernel",
            f"Pass it as an argument, through a parameter `{name}: kb.{kind}`.",
        )
    if hasattr(type(value), "__len__") and not isinstance(value, str | type):
        ctx.fail(
            f"`{name}` is a Python `{type(value).__name__}` from outside the kernel",
            "Pass arrays as arguments, through an `Array[…]` parameter. A short table of "
            "constants can be a tuple.",
        )
    return Static(value)


def annotation_of(
    function: FunctionType, definition: Definition, name: str, dependencies: Dependencies
) -> Any:
    """The object that annotates a parameter or `return`, or None."""
    node = definition.node
    if isinstance(node, ast.Lambda):
        return None
    parameters = (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs)
    written = {p.arg: p.annotation for p in parameters}.get(name, node.returns)
    if written is None:
        return None
    if all(n.id in TYPE_NAMES for n in ast.walk(written) if isinstance(n, ast.Name)):
        return evaluate_annotation(function, ast.unparse(written), dependencies)
    try:
        evaluated = function.__annotations__.get(name)
    except NameError:
        evaluated = ast.unparse(written)
    return evaluate_annotation(function, evaluated, dependencies)


def note_local_types(function: FunctionType) -> None:
    """Annotations that are still text may name locals of a function that will have returned."""
    frame: FrameType | None = sys._getframe(1) if "<locals>" in function.__qualname__ else None
    while frame is not None and not any(c is function.__code__ for c in frame.f_code.co_consts):
        frame = frame.f_back
    if frame is not None:
        with suppress(NameError):
            texts = " ".join(a for a in function.__annotations__.values() if isinstance(a, str))
            named = set(re.findall(r"\w+", texts)).intersection(frame.f_locals)
            vars(function)[_LOCAL_TYPES] = {name: frame.f_locals[name] for name in named}


def evaluate_annotation(function: FunctionType, annotation: Any, dependencies: Dependencies) -> Any:
    """Evaluates an annotation that is still text, with the type names winning over the user's."""
    while isinstance(annotation, str):
        code = compile(annotation, "<annotation>", "eval")
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        names = {}
        for name in code.co_names:
            if name in TYPE_NAMES:
                names[name] = TYPE_NAMES[name]
            elif name in vars(function).get(_LOCAL_TYPES, ()):
                names[name] = vars(function)[_LOCAL_TYPES][name]
            elif name in cells:
                names[name] = cells[name].cell_contents
            elif (value := dependencies.name(function.__globals__, name)) is not MISSING:
                names[name] = value
            elif name in BUILT_INS:
                names[name] = BUILT_INS[name]
        annotation = eval(code, names)
    return Const() if annotation is Const else annotation
