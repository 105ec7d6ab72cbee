"""`kb.map`: one kernel for a whole function of elements."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from kernelbook._errors import CompileError
from kernelbook.arrays._array import Array
from kernelbook.arrays._assignment import check_together, common_shape, result_layout, store
from kernelbook.arrays._creation import as_array
from kernelbook.arrays._elementwise import Formula, Operand, outer_shape, sweep
from kernelbook.arrays._functions import Result, Retyped, name_of, result_types, settled, unchanged
from kernelbook.ir._types import F64, I64, Scalar, Type
from kernelbook.lang._annotations import definition_of, struct_type
from kernelbook.runtime._host_data import type_of_value
from kernelbook.runtime._layout import Layout
from kernelbook.runtime._specialisation import remember

_steps: dict[Any, Callable[..., Any]] = {}


def map(function: Callable[..., Any], /, *arrays: Any, out: Any = None) -> Any:
    """`function` of each element of `arrays`, which broadcast, as a new device array.

    It is compiled as kernels are, into one launch. Numbers, vectors and structs among the arguments
    go to every call. A function that returns a tuple gives a tuple of arrays.
    """
    __tracebackhide__ = True
    function = settled(function)
    if out is None:
        try:
            key: Any = (function,)
            for each in arrays:  # A comprehension is slower.
                key += (each._layout if type(each) is Array else type(each),)
            return _steps[key](sys._getframe(1), *arrays)
        except (KeyError, Retyped, TypeError, ValueError, RuntimeError, OverflowError):
            pass
    try:
        with suppress(Retyped):
            return _map(function, arrays, out)
        _formula.cache_clear()
        return _map(function, arrays, out)
    except (CompileError, TypeError, ValueError, OverflowError) as error:
        raise error.with_traceback(None) from None


def _map(function: Any, given: Sequence[Any], out: Any) -> Any:
    if not callable(function):
        raise TypeError(f"kb.map needs a function first, not {type(function).__name__}")
    outputs = list(out) if isinstance(out, tuple) else [] if out is None else [out]
    if not all(isinstance(each, Array) for each in outputs):
        raise TypeError("`out` needs a device array, or a tuple of them")
    values, inputs = _operands(given, outputs)
    types = tuple(each.element if isinstance(each, Layout) else each for each in inputs)
    formula, result = _formula(function, types)
    elements = result if isinstance(result, tuple) else (result,)
    arrays = [each for each in inputs if isinstance(each, Layout)]
    shape = common_shape([outer_shape(each) for each in (*arrays, *(a._layout for a in outputs))])
    layouts = [result_layout(inputs, shape, element) for element in elements]
    if outputs:
        wanted = [(each.shape, each.dtype) for each in layouts]
        if [(each.shape, each.dtype) for each in outputs] != wanted:
            listed = " and ".join(f"{each}" for each in layouts)
            raise ValueError(f"`{formula.name}` gives {listed}, so `out` has to be the same")
        layouts = [_holding(each, type_) for each, type_ in zip(outputs, elements, strict=True)]
    made = outputs or [Array._new(layout) for layout in layouts]
    store(formula, made, values, [*layouts, *inputs])
    is_bare = len(made) > 1 or not isinstance(result, tuple)
    if is_bare and not outputs and all(a is b for a, b in zip(values, given, strict=True)):
        kinds = [each._layout if type(each) is Array else type(each) for each in given]
        remember(_steps, (function, *kinds), sweep(formula, layouts, inputs, makes=Array))
    return tuple(made) if isinstance(result, tuple) else made[0]


def _holding(out: Array, element: Type) -> Layout:
    layout = out._layout
    if layout.size and not layout.has_whole(element):
        raise ValueError(f"`out` is a view whose last axes are not whole {element}s")
    return layout.viewed(layout.shape, layout.offset, layout.strides, element)


def _operands(given: Sequence[Any], outputs: Sequence[Array]) -> tuple[list[Any], list[Operand]]:
    devices = [each.device for each in (*given, *outputs) if isinstance(each, Array)]
    values, inputs = [], list[Operand]()
    for number, each in enumerate(given):
        each = each[()] if isinstance(each, np.ndarray) and not each.ndim else each
        type_: Any = struct_type(type(each)) if definition_of(type(each)) else type_of_value(each)
        if type_ is None:
            each = as_array(each, f"argument {number + 1} of the function", *devices[:1])
            devices.append(each.device)
        values.append(each)
        inputs.append(each._layout if type_ is None else type_)
    arrays = [each for each in values if isinstance(each, Array)]
    if not arrays:
        raise TypeError("kb.map needs a function, and then at least one array")
    check_together([*arrays, *outputs])
    elements = {each._layout.element for each in arrays}
    for number, each in enumerate(values):
        # Beside 64-bit arrays, a plain number keeps all its bits.
        wide = F64 if isinstance(each, float) else I64 if type(each) in (int, np.int64) else None
        if wide in elements and isinstance(inputs[number], Scalar):
            inputs[number] = wide
    return values, inputs


@lru_cache(maxsize=256)
def _formula(function: Any, types: tuple[Type, ...]) -> tuple[Formula, Result]:
    result = result_types(function, *types)
    arguments = ", ".join(f"x{number}" for number in range(len(types)))
    text = f"unchanged(function({arguments}), expected)"
    text += "[0]" * (isinstance(result, tuple) and len(result) == 1)
    names = ("function", function), ("unchanged", unchanged), ("expected", lambda: result)
    return Formula(name_of(function), text, names, is_users=True), result
