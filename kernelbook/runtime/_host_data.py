"""Converts host data to a kernel's types and back, by value."""

from __future__ import annotations

import operator
import sys
from typing import Any

import numpy as np

from kernelbook._errors import kind_of
from kernelbook.ir._nodes import Number
from kernelbook.ir._ops import wrap
from kernelbook.ir._types import BOOL, Matrix, Scalar, Struct, Type, Vector
from kernelbook.lang._annotations import definition_of, owner_of, type_of_dtype

Host = np.ndarray[Any, Any]
_OVERLAP_EFFORT: Any = 10_000
_RARE_NAN = -75
"""As bits, at any width."""


def as_host_array(data: Any, name: str) -> Host:
    # Importing `numpy.ma` takes 10 ms.
    if "numpy.ma" in sys.modules and isinstance(data, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array; choose its values with `.filled(…)`")
    if isinstance(data, list | tuple) and data and definition_of(type(data[0])):
        dtype = type(data[0]).dtype
        return np.array([_record(item, dtype) for item in data], dtype)
    try:
        array = np.asarray(data)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(f"{name} cannot be read as an array: {error}") from None
    if array.dtype.kind not in "biuf" and not array.dtype.names:
        what = f"holds {array.dtype}" if array.ndim else f"is {kind_of(data)}"
        hint = (
            "; for a class, use @kb.struct" if hasattr(data, "__dict__") and not array.ndim else ""
        )
        raise TypeError(f"{name} {what}; it needs booleans, integers or real numbers{hint}")
    return array


def _record(instance: Any, dtype: np.dtype[Any]) -> Any:
    if not dtype.names:
        return instance
    return tuple(_record(getattr(instance, name), dtype[name]) for name in dtype.names)


def default_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type that data takes when none is named: 64-bit numbers become 32-bit."""
    if dtype.names and not owner_of(dtype):
        fields = [
            (name, default_dtype(dtype[name].base), dtype[name].shape) for name in dtype.names
        ]
        dtype = np.dtype(fields)
    elif not dtype.names and dtype.itemsize > 4:
        dtype = np.dtype(f"{dtype.kind}4")
    return type_of_dtype(dtype).dtype


def check_kinds(source: np.dtype[Any], to: np.dtype[Any], name: str) -> None:
    """Refuses the conversions that would need a decision: floats to integers, other fields."""
    if source.names or to.names:
        if set(source.names or ()) != set(to.names or ()):
            raise TypeError(f"{name} has {_fields(source)}, but needs {_fields(to)}")
        for field in to.names or ():
            if source[field].shape != to[field].shape:
                raise TypeError(f"field `{field}` of {name} needs the shape {to[field].shape}")
            check_kinds(source[field].base, to[field].base, f"field `{field}` of {name}")
    elif source.kind == "f" and to.kind != "f":
        raise TypeError(
            f"{name} holds {source.name}, which cannot become {to.name} without rounding; "
            "convert it with `.astype(…)`, or use a float type"
        )


def _fields(dtype: np.dtype[Any]) -> str:
    return f"the fields {', '.join(dtype.names)}" if dtype.names else f"plain {dtype.name}"


def copy_values(to: Host, source: Host, name: str, where: Host | bool = True) -> None:
    if to.dtype.names:
        for field in to.dtype.names:
            copy_values(to[field], source[field], f"field `{field}` of {name}", where)
        return
    check_range(source if where is True else source[where], to.dtype, name)
    with np.errstate(over="ignore", invalid="ignore"):
        np.copyto(to, source, casting="unsafe", where=where)


def check_range(source: Host, to: np.dtype[Any], name: str, fix: str = "use a wider type") -> None:
    if to.kind == "f" or not source.size or np.can_cast(source.dtype, to):
        return
    low, high = (0, 1) if to.kind == "b" else (np.iinfo(to).min, np.iinfo(to).max)
    for extreme in (source.min().item(), source.max().item()):
        if not low <= extreme <= high:
            raise OutOfRange(f"{name} holds {extreme}, which does not fit {to.name}; {fix}")


def without_misfits(source: Host, to: np.dtype[Any]) -> Host:
    """An output may hold what `np.empty` left; what does not fit becomes a rare value.

    A float would become 0 or infinity, and a kernel that stores that would seem to change nothing.
    """
    if to.names or to.kind == "b" or np.can_cast(source.dtype, to):
        return source
    if to.kind == "f":
        with np.errstate(all="ignore"):
            rounded = source.astype(to)
        is_lost = ((rounded == 0) & (source != 0)) | (np.isinf(rounded) & np.isfinite(source))
        rounded.view(f"i{to.itemsize}")[is_lost] = _RARE_NAN
        return rounded
    limits = np.iinfo(to)
    fit = (limits.min <= source) & (source <= limits.max)
    return np.where(fit, source.astype(to), to.type(limits.max // 7 * 5))


class OutOfRange(OverflowError, ValueError):
    pass


def store_changes(to: Host, before: Host, after: Host, name: str) -> None:
    """Only what the kernel changed, so that the rest keeps the precision it had."""
    if to.dtype.names:
        for field in to.dtype.names:
            store_changes(to[field], before[field], after[field], f"field `{field}` of {name}")
        return
    bits = f"u{after.dtype.itemsize}"
    copy_values(to, after, f"the result for {name}", before.view(bits) != after.view(bits))


def shares_bytes(a: Host, b: Host) -> bool:
    try:
        return np.shares_memory(a, b, max_work=_OVERLAP_EFFORT)
    except np.exceptions.TooHardError:
        return True


def integers_of(given: Any) -> tuple[int, ...] | None:
    """A shape or a grid, written as one integer or as several; None if it is neither."""
    try:
        return tuple(map(operator.index, given if isinstance(given, tuple | list) else (given,)))
    except TypeError:
        return None


def type_of_value(value: Any) -> Type | None:
    """The type that a number or record takes when its parameter has no annotation."""
    if hasattr(type(value), "_ir_type"):
        return type(value)._ir_type  # type: ignore[no-any-return]
    if isinstance(value, bool | int | float | np.generic) and not isinstance(value, str):
        dtype = np.asarray(0 if type(value) is int else value).dtype
        return type_of_dtype(default_dtype(dtype)) if dtype.kind in "biuf" or dtype.names else None
    return None


def numbers_of(value: Any, type_: Type, name: str) -> list[Number]:
    """The leaves of an argument that is not an array."""
    if isinstance(type_, Scalar):
        return [_number(value, type_, name)]
    if getattr(type(value), "_ir_type", None) is type_ and _is_intact(value, type_.dtype):
        return list(value.ravel().tolist())
    if isinstance(type_, Struct):
        numbers = []
        for field, member in type_.fields:
            try:
                part = value[field] if isinstance(value, np.void | dict) else getattr(value, field)
            except (AttributeError, LookupError, ValueError):
                is_old = type(value).__name__ == str(type_)
                given = "one of its earlier definition" if is_old else kind_of(value)
                raise TypeError(f"{name} needs a {type_}, not {given} with no `{field}`") from None
            numbers += numbers_of(part, member, f"field `{field}` of {name}")
        return numbers
    array = as_host_array(value, name)
    if array.shape != type_.dtype.shape:
        hint = f", such as `{type_}(…)`" if isinstance(type_, Vector | Matrix) else ""
        raise TypeError(f"{name} needs the shape {type_.dtype.shape}{hint}, not {array.shape}")
    numbers = array.ravel().tolist()
    if array.dtype == type_.dtype.base and not array.dtype.names:
        return numbers
    if type_.dtype.base == np.float32 and not array.dtype.names and max(map(abs, numbers)) < 1e38:
        return list(array.astype(np.float32).ravel().tolist())
    return [n for item in array for n in numbers_of(item, type_.item, name)]


def _is_intact(value: Any, dtype: np.dtype[Any]) -> bool:
    """NumPy's methods can give a vector another shape or type, and keep its class."""
    return isinstance(value, np.ndarray) and (value.dtype, value.shape) == dtype.subdtype


def _number(value: Any, scalar: Scalar, name: str) -> Number:
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, int | float):
        hint = "; annotate it as `Array[…]` to pass one" if hasattr(value, "shape") else ""
        raise TypeError(f"{name} needs a number ({scalar}), not {kind_of(value)}{hint}")
    if scalar.is_float:
        rounded: float = wrap(scalar, value)
        if abs(rounded) == np.inf and abs(value) != np.inf:
            raise OutOfRange(f"{name} is {value}, which does not fit {scalar}; use a wider type")
        return rounded
    if isinstance(value, float):
        raise TypeError(f"{name} is {scalar}, but got the float {value}; convert it with `int(…)`")
    if not scalar.min <= value <= scalar.max:
        fix = "pass True or False" if scalar is BOOL else "use a wider type"
        raise OutOfRange(f"{name} is {value}, which does not fit {scalar}; {fix}")
    return operator.index(value)
