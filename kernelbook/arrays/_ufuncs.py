"""NumPy's ufuncs on device arrays: which types they take and give, and what they compute."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.arrays._assignment import (
    check_together,
    common_shape,
    conversion,
    items_of,
    result_layout,
    store,
)
from kernelbook.arrays._creation import array, full
from kernelbook.arrays._elementwise import Formula, Operand, sweep
from kernelbook.arrays._interop import adopted
from kernelbook.arrays._operators import steps
from kernelbook.arrays.kernels import _formulas
from kernelbook.backends._contract import Shape
from kernelbook.frontends.python._intrinsics import handler_of
from kernelbook.ir._types import Type
from kernelbook.lang._annotations import type_of_dtype
from kernelbook.runtime._host_data import as_host_array
from kernelbook.runtime._layout import Layout
from kernelbook.runtime._specialisation import remember

Dtype = np.dtype[Any]
_MOST_STEPS = 2048
_COMPARISONS = {
    "equal": ("==", operator.eq), "not_equal": ("!=", operator.ne), "less": ("<", operator.lt),
    "less_equal": ("<=", operator.le), "greater": (">", operator.gt),
    "greater_equal": (">=", operator.ge),
}  # fmt: skip
_EXPRESSIONS = {name: f"{{0}} {symbol} {{1}}" for name, (symbol, _) in _COMPARISONS.items()} | {
    "positive": "{0}", "conjugate": "{0}", "invert": "~{0}", "reciprocal": "1 / {0}",
    "left_shift": "{0} << {1}", "right_shift": "{0} >> {1}", "float_power": "{0} ** {1}",
    "logical_and": "bool({0}) & bool({1})", "logical_or": "bool({0}) | bool({1})",
    "logical_xor": "bool({0}) ^ bool({1})", "logical_not": "not {0}",
    "signbit": "copysign(1, {0}) < 0",
}  # fmt: skip
_ON_BOOLEANS = {"add": "{0} | {1}", "multiply": "{0} & {1}", "invert": "not {0}"}
_ON_INTEGERS = {"isnan": "False", "isinf": "False", "isfinite": "True"}
_FUNCTIONS: dict[str, Any] = {
    name: getattr(_formulas, name)
    for name in ("logaddexp", "logaddexp2", "heaviside", "modf", "gcd", "lcm")
} | {"divmod": _formulas.quotient_and_remainder}
_FAULTING = {
    "floor_divide": _formulas.quotient, "remainder": _formulas.remainder,
    "power": _formulas.power, "fmod": _formulas.truncated_remainder,
}  # fmt: skip
"""On integers. Code that is not trusted has their checks."""


def call(ufunc: Any, inputs: Sequence[Any], out: Any = None, dtype: Any = None) -> Any:
    """`ufunc` may also be "where" or "clip"."""
    name = getattr(ufunc, "__name__", ufunc)
    outputs = out or (None,) * getattr(ufunc, "nout", 1)
    operands = _on_the_device(inputs, outputs)
    is_repeatable = all(a is b for a, b in zip(operands, inputs, strict=True))
    if name in _COMPARISONS and (exact := _exact_comparison(name, *operands)) is not None:
        operands, is_repeatable = exact, False
    taken, results = _types(ufunc, operands, outputs, dtype)
    shape = common_shape([each.shape for each in (*operands, *outputs) if hasattr(each, "shape")])
    layouts: list[Operand] = [
        items_of(each._layout) if isinstance(each, Array) else type_of_dtype(loop)
        for each, loop in zip(operands, taken, strict=True)
    ]
    values = [
        each if isinstance(each, Array) else _number(each, loop)
        for each, loop in zip(operands, taken, strict=True)
    ]
    arrays = [each for each in (*operands, *outputs) if isinstance(each, Array)]
    made = [
        _checked(given, result, shape, name)
        if isinstance(given, Array)
        else Array._new(_new_layout(arrays, shape, result))
        for given, result in zip(outputs, results, strict=True)
    ]
    formula = _formula(ufunc, taken, results, [each.dtype for each in made])
    store(formula, made, values, [*(items_of(each._layout) for each in made), *layouts])
    if is_repeatable and dtype is None and len(made) == 1:
        _learn(ufunc, formula, operands, layouts, made[0], outputs[0])
    for number, given in enumerate(outputs):
        if isinstance(given, np.ndarray):
            np.copyto(given, made[number].numpy())
            made[number] = given  # type: ignore[call-overload]
    return made[0] if len(made) == 1 else tuple(made)


def _learn(
    ufunc: Any,
    formula: Formula,
    operands: Sequence[Any],
    layouts: Sequence[Operand],
    made: Array,
    out: Any,
) -> None:
    """Of a call that makes its result, or that is `a += number`."""
    kinds = [each._layout if isinstance(each, Array) else type(each) for each in operands]
    numbers = {kind for kind in kinds if not isinstance(kind, Layout)}
    if made.dtype.kind == "b" and numbers - {int, bool} and not any(map(_holds_floats, kinds)):
        return  # See `_exact_comparison`.
    pairs = zip(kinds, layouts, strict=True)
    given = [made._layout, *(kind if isinstance(kind, Layout) else type_ for kind, type_ in pairs)]
    prepare = partial(sweep, formula, [items_of(made._layout)], layouts, given)
    if out is None:
        remember(steps, (ufunc, *kinds), prepare(Array), _MOST_STEPS)
    elif out is operands[0] and len(operands) == 2:
        remember(steps, (ufunc, None, *kinds), prepare(), _MOST_STEPS)


def _holds_floats(kind: Any) -> bool:
    return isinstance(kind, Layout) and kind.dtype.kind == "f"


def _on_the_device(inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
    """Numbers stay as they are. Host arrays go to the others' device."""
    arrays = [each for each in (*inputs, *outputs) if isinstance(each, Array)]
    check_together(arrays)
    is_wide = any(each.dtype.itemsize == 8 for each in arrays)
    operands = []
    for each in inputs:
        each = adopted(each, "an operand")
        if not isinstance(each, Array | int | float | np.number | np.bool_):
            host = as_host_array(each, "an operand")
            dtype = host.dtype.newbyteorder("=") if is_wide else None
            each = array(host, dtype, arrays[0].device) if host.ndim else host[()]
        operands.append(each)
    check_together([*arrays, *(each for each in operands if isinstance(each, Array))])
    for each in operands:
        if isinstance(each, Array | np.generic) and each.dtype.kind not in "biuf":
            raise TypeError(
                f"operators and ufuncs need real numbers, not {each.dtype}; take a struct's field "
                'with `a["name"]`, or use `kb.map`'
            )
    return operands


def _exact_comparison(name: str, a: Any, b: Any) -> list[Any] | None:
    """Operands that compare as these do, where integers meet a number that they cannot hold."""
    order = 1 if isinstance(a, Array) else -1
    whole, number = (a, b)[::order]
    if not isinstance(whole, Array) or whole.dtype.kind not in "iu" or isinstance(number, Array):
        return None
    limits, number = np.iinfo(whole.dtype), getattr(number, "item", lambda: number)()
    is_inside = limits.min <= number <= limits.max

    def holds(x: Any, y: Any) -> bool:
        return bool(_COMPARISONS[name][1](*(x, y)[::order]))

    if is_inside and isinstance(number, int):
        return None
    near = (math.floor(number), math.ceil(number)) if is_inside else ()
    for bound in near:
        if all(holds(x, bound) == holds(x, number) for x in near):
            return [whole, bound][::order]
    # All elements give one answer, as some pair of booleans does.
    pairs = itertools.product((False, True), repeat=2)
    x, y = next(pair for pair in pairs if holds(*pair) == holds(0, number))
    return [full(whole.shape, x, device=whole.device), y][::order]


def _types(
    ufunc: Any, operands: Sequence[Any], outputs: Sequence[Any], dtype: Any
) -> tuple[list[Dtype], list[Dtype]]:
    """Those in which NumPy would compute, but of 32 bits where it would choose 16 or 64 unasked."""
    given = [_kind(each) for each in operands]
    if ufunc in ("where", "clip"):
        first = ufunc == "where"
        samples = [each if isinstance(each, np.dtype) else each() for each in given[first:]]
        common = np.result_type(*samples)
        loop = [np.dtype(bool)] * first + [common] * (4 - first)
    else:
        wanted = {} if dtype is None else {"signature": (None,) * ufunc.nin + (dtype,) * ufunc.nout}
        loop = list(ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), **wanted))
    asked = [each for each in given if isinstance(each, np.dtype)]
    asked += [] if dtype is None else [np.dtype(dtype)]
    is_mixed = {each.kind for each in asked} >= {"i", "u"}
    asked += [each.dtype for each in outputs if isinstance(each, Array) and each.itemsize == 8]

    def narrowed(each: Dtype) -> Dtype:
        if each == np.float16:
            return each if each in asked else np.dtype("f4")
        if any(other.itemsize == 8 for other in asked) or (is_mixed and each.kind == "i"):
            return each
        return np.dtype(f"{each.kind}4") if each.itemsize == 8 else each

    loop = [narrowed(each) for each in loop]
    return loop[: len(operands)], loop[len(operands) :]


def _kind(operand: Any) -> Any:
    """NumPy's default numbers carry no intent, so they take an array's type as Python's do."""
    if isinstance(operand, bool):
        return np.dtype(bool)
    if isinstance(operand, int | float | np.int64):
        return float if isinstance(operand, float) else int
    return operand.dtype


def _number(value: Any, dtype: Dtype) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if dtype.kind == "b":
        return bool(value)
    try:
        with np.errstate(over="ignore"):
            return dtype.type(value).item()
    except OverflowError:
        raise OverflowError(
            f"{value} does not fit {dtype}; convert the array with `.astype(…)`"
        ) from None


def _formula(
    ufunc: Any, taken: Sequence[Dtype], results: Sequence[Dtype], stored: Sequence[Dtype]
) -> Formula:
    name, kind = getattr(ufunc, "__name__", ufunc), taken[0].kind
    operands = [conversion(type_of_dtype(each), f"x{n}") for n, each in enumerate(taken)]
    function = (kind != "f" and _FAULTING.get(name)) or _FUNCTIONS.get(name)
    text = (kind == "b" and _ON_BOOLEANS.get(name)) or (kind != "f" and _ON_INTEGERS.get(name))
    text = text or _EXPRESSIONS.get(name)
    if name in _COMPARISONS and len(set(taken)) > 1:
        raise TypeError(f"{taken[0]} and {taken[1]} have no common type; convert one by `.astype`")
    if not (function or text or (handler_of(getattr(np, name, None)) and name != "matmul")):
        raise TypeError(f"device arrays have no `{name}`; use `kb.map`, a kernel, or `.numpy()`")
    callee = "function" if function else f"np.{name}"
    text = text.format(*operands) if text and not function else f"{callee}({', '.join(operands)})"
    values = [text] if len(results) == 1 else [f"{text}[{n}]" for n in range(len(results))]
    for types in (results, stored):
        values = [conversion(type_of_dtype(t), v) for t, v in zip(types, values, strict=True)]
    return Formula(name, ", ".join(values), (("function", function),) if function else ())


def _checked(out: Array, result: Dtype, shape: Shape, name: str) -> Array:
    if out.shape != shape:
        raise ValueError(f"`{name}` gives the shape {shape}, but its output has {out.shape}")
    if not np.can_cast(result, out.dtype, "same_kind"):
        raise TypeError(
            f"`{name}` gives {result}, which its output of {out.dtype} cannot hold; make "
            "a new array, as `a = a / b` does for `a /= b`, or convert with `.astype(…)`"
        )
    return out


def _new_layout(arrays: Sequence[Array], shape: Shape, dtype: Dtype) -> Layout:
    """An array of vectors gives one of vectors."""
    element: Type = type_of_dtype(dtype)
    layout = result_layout([items_of(each._layout) for each in arrays], shape, element)
    vectors = [
        a._layout.element for a in arrays if a.dtype == dtype and a._layout.element != element
    ]
    return layout.viewed(shape, 0, layout.strides, vectors[0]) if vectors else layout
