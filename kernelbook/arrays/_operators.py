"""Python's operators and NumPy's protocols for `Array`. A call like an earlier one is a look-up."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelbook.runtime._recording import callers_frame
from kernelbook.runtime._resident import Resident

steps: dict[Any, Callable[..., Any]] = {}
"""By a ufunc, None if it works in place, and each operand's layout or class."""
_frame = sys._getframe
_UNFAMILIAR = (KeyError, AttributeError, TypeError, ValueError, OverflowError, RuntimeError)
"""The general way then makes the call, or explains."""
_METHODS = {
    (np.add, "reduce"): "sum", (np.multiply, "reduce"): "prod", (np.add, "accumulate"): "cumsum",
    (np.minimum, "reduce"): "min", (np.maximum, "reduce"): "max",
    (np.logical_or, "reduce"): "any", (np.logical_and, "reduce"): "all",
}  # fmt: skip
_POWERS = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal, 1: np.positive}


def _generally(ufunc: Any, inputs: tuple[Any, ...], out: Any = None, dtype: Any = None) -> Any:
    from kernelbook.arrays._ufuncs import call

    __tracebackhide__ = True
    try:
        return call(ufunc, inputs, out, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise error.with_traceback(None) from None


def apply(ufunc: Any, *inputs: Any) -> Any:
    __tracebackhide__ = True
    try:
        kinds = [each._layout if isinstance(each, Resident) else type(each) for each in inputs]
        return steps[ufunc, *kinds](callers_frame(), *inputs)
    except _UNFAMILIAR:
        pass
    return _generally(ufunc, inputs)


def _is_foreign(other: Any) -> bool:
    return other is None or isinstance(other, str) or getattr(other, "__array_ufunc__", 0) is None


def _binary(ufunc: Any) -> Callable[[Any, Any], Any]:
    def operator(self: Any, other: Any) -> Any:
        __tracebackhide__ = True
        try:
            kind = other._layout if type(other) is type(self) else type(other)
            return steps[ufunc, self._layout, kind](_frame(1), self, other)
        except _UNFAMILIAR:
            pass
        return NotImplemented if _is_foreign(other) else _generally(ufunc, (self, other))

    return operator


def _family(ufunc: Any) -> tuple[Callable[[Any, Any], Any], ...]:
    def reflected(self: Any, other: Any) -> Any:
        __tracebackhide__ = True
        try:
            return steps[ufunc, type(other), self._layout](_frame(1), other, self)
        except _UNFAMILIAR:
            pass
        return NotImplemented if _is_foreign(other) else _generally(ufunc, (other, self))

    def in_place(self: Any, other: Any) -> Any:
        __tracebackhide__ = True
        try:
            is_array = type(other) is type(self)
            if not (is_array and other._may_overlap(self)):
                kind = other._layout if is_array else type(other)
                return steps[ufunc, None, self._layout, kind](_frame(1), self, self, other)
        except _UNFAMILIAR:
            pass
        return _generally(ufunc, (self, other), (self,))

    return _binary(ufunc), reflected, in_place


def _unary(ufunc: Any) -> Callable[[Any], Any]:
    return lambda self: apply(ufunc, self)


class Operators(Resident):
    __add__, __radd__, __iadd__ = _family(np.add)
    __sub__, __rsub__, __isub__ = _family(np.subtract)
    __mul__, __rmul__, __imul__ = _family(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _family(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _family(np.floor_divide)
    __mod__, __rmod__, __imod__ = _family(np.remainder)
    __divmod__, __rdivmod__ = _family(np.divmod)[:2]
    __rpow__, __ipow__ = _family(np.power)[1:]
    __and__, __rand__, __iand__ = _family(np.bitwise_and)
    __or__, __ror__, __ior__ = _family(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _family(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _family(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _family(np.right_shift)
    __lt__, __le__ = _binary(np.less), _binary(np.less_equal)
    __gt__, __ge__ = _binary(np.greater), _binary(np.greater_equal)
    __eq__, __ne__ = _binary(np.equal), _binary(np.not_equal)
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)
    __hash__ = None  # type: ignore[assignment]
    __pandas_priority__ = 5000
    """Above a Series', which would otherwise take `column + array` to the host."""

    def __pow__(self, other: Any) -> Any:
        __tracebackhide__ = True
        if type(other) in (int, float) and self.dtype.kind == "f" and other in _POWERS:
            return apply(_POWERS[other], self)
        return NotImplemented if _is_foreign(other) else apply(np.power, self, other)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        if method == "__call__" and not options:
            return apply(ufunc, *inputs)
        if method == "__call__" and options.keys() <= {"out", "dtype"}:
            return _generally(ufunc, inputs, **options)
        if name := _METHODS.get((ufunc, method)):
            from kernelbook.arrays._creation import as_array

            (options["out"],) = options.get("out", [None])
            if options.get("dtype") is None:
                options.pop("dtype", None)
            return getattr(as_array(inputs[0], device=self.device), name)(**{"axis": 0} | options)
        what = f"{min(options.keys() - {'out', 'dtype'})}=" if method == "__call__" else method
        raise TypeError(
            f"np.{ufunc.__name__} has no `{what}` on device arrays; use `np.where`, `kb.reduce`, "
            "`kb.scan`, or `.numpy()`"
        )

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        """The rest of NumPy calls a method of the same name, or works on a copy on the host."""
        __tracebackhide__ = True
        if function is np.where and len(args) == 3:
            return apply("where", *args)
        if function is np.sort and args and kwargs.keys() <= {"axis", "kind", "stable"}:
            from kernelbook.arrays._sort import sort

            return sort(args[0], axis=args[1] if args[1:] else kwargs.get("axis", -1))
        implementation = getattr(function, "_implementation", None)
        return NotImplemented if implementation is None else implementation(*args, **kwargs)
