"""From a place in a buffer back to the way that the user would write it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from kernelbook.ir._nodes import Address, Const, Value
from kernelbook.ir._types import Scalar, Struct, Type, unit_of


def unravel(flat: int, shape: Sequence[int]) -> tuple[int, ...]:
    index = []
    for extent in reversed(shape):
        flat, last = divmod(flat, extent)
        index.append(last)
    return tuple(reversed(index))


def array_name(at: Address) -> str:
    return getattr(at.through, "name", at.buffer.name)


def element_name(at: Address, offset: int, geometry: Mapping[Value, int]) -> str:
    """Such as `tile[3, 4]` or `bodies[7].velocity[0]`, for the scalar at a byte offset."""

    def numbers(values: Sequence[Value]) -> list[int]:
        return [value.value if isinstance(value, Const) else geometry[value] for value in values]

    array = at.through
    if spelled := getattr(array, "spelled", None):
        return str(spelled(offset))
    element: Type = getattr(array, "element", at.buffer.element)
    shape = numbers(getattr(array, "shape", ())) or at.buffer.shape
    if (first := getattr(array, "offset", None)) is not None:
        steps = numbers([first, *getattr(array, "strides", ())])
        start, *strides = (step * unit_of(element) for step in steps)
        index, within = _strided_index(offset - start, shape, strides)
    else:
        flat, within = divmod(offset, element.size)
        index = list(unravel(flat, shape)) or [flat]
    return f"{array_name(at)}{index}{_part(element, within)}"


def _strided_index(
    offset: int, shape: Sequence[int], strides: Sequence[int]
) -> tuple[list[int], int]:
    """The index, and the bytes that are left over."""
    index = [0] * len(shape)
    # Counted from the lowest address, every axis runs upwards.
    offset -= sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True) if stride < 0)
    for axis in sorted(range(len(shape)), key=lambda axis: -abs(strides[axis])):
        last, stride = shape[axis] - 1, strides[axis]
        steps = min(offset // abs(stride), last) if stride else 0
        offset -= steps * abs(stride)
        index[axis] = last - steps if stride < 0 else steps
    return index, offset


def _part(whole: Type, offset: int) -> str:
    if isinstance(whole, Scalar):
        return ""
    number = max(n for n, (start, _) in enumerate(whole.members) if start <= offset)
    start, member = whole.members[number]
    step = f".{whole.fields[number][0]}" if isinstance(whole, Struct) else f"[{number}]"
    return step + _part(member, offset - start)
