"""Stores into arrays: copies, conversions, and results that go where the user says."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from kernelbook.arrays._elementwise import Formula, Operand, Sweep, outer_shape, sweep
from kernelbook.backends._contract import Shape
from kernelbook.ir._types import Scalar, Type
from kernelbook.lang._annotations import type_of_dtype
from kernelbook.runtime._layout import Layout, dense_strides, layout_of
from kernelbook.runtime._recording import callers_frame
from kernelbook.runtime._resident import Resident
from kernelbook.runtime._specialisation import remember
from kernelbook.runtime._transfers import copy_bytes

_sweeps: dict[Hashable, Sweep] = {}


def items_of(layout: Layout) -> Layout:
    """With a vector's components as an axis like any other."""
    if not layout.element.dtype.ndim:
        return layout
    return layout.viewed(layout.shape, layout.offset, layout.strides, type_of_dtype(layout.dtype))


def common_shape(shapes: Sequence[Shape]) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise ValueError(
            f"the shapes {listed} do not broadcast together: from the last axis on, sizes have to "
            "be equal or 1. `a[:, None]` adds an axis."
        ) from None


def check_together(arrays: Sequence[Resident]) -> None:
    for array in arrays:
        array._live()
        if array.device is not arrays[0].device:
            raise ValueError(
                f"one array lives on {arrays[0].device}, and another on {array.device}\n"
                f'Move it with `.to("{arrays[0].device.backend}")`.'
            )


def result_layout(inputs: Sequence[Operand], shape: Shape, element: Type) -> Layout:
    """Like NumPy's, it is transposed if the inputs all are, as that keeps accesses in a row."""
    arrays = [each for each in inputs if isinstance(each, Layout)]
    connection, components = arrays[0].connection, element.dtype.shape
    orders = {
        tuple(sorted(range(len(shape)), key=lambda axis: -abs(each.strides[axis])))
        for each in arrays
        if outer_shape(each) == shape
    }
    plain = layout_of(connection, element, shape + components)
    if len(orders) != 1 or components or 1 in shape:
        return plain
    (order,) = orders
    strides = dict(zip(order, dense_strides([shape[axis] for axis in order]), strict=True))
    return plain.viewed(shape, 0, [strides[axis] for axis in range(len(shape))])


def store(
    formula: Formula,
    outputs: Sequence[Resident],
    inputs: Sequence[Any],
    layouts: Sequence[Operand],
) -> None:
    """`layouts` says how to take the outputs, and then the inputs."""
    taken = list(layouts)
    arguments = [*outputs, *inputs]
    for number in range(len(outputs), len(arguments)):
        each, layout = arguments[number], taken[number]
        if isinstance(layout, Layout) and any(_is_in_the_way(each, out) for out in outputs):
            copy = arguments[number] = each.copy()
            taken[number] = layout_of(layout.connection, layout.element, copy.shape)
    key = formula, *taken
    run = _sweeps.get(key)
    if run is None:
        run = remember(_sweeps, key, sweep(formula, taken[: len(outputs)], taken[len(outputs) :]))  # type: ignore[arg-type]
    run(
        callers_frame(), *(_as(each, layout) for each, layout in zip(arguments, taken, strict=True))
    )


def _as(argument: Any, layout: Operand) -> Any:
    return Resident._over(argument._memory, layout) if isinstance(layout, Layout) else argument


def _is_in_the_way(source: Resident, to: Resident) -> bool:
    """Whether a thread could read what another has already overwritten."""
    if source._memory is to._memory:
        if items_of(source._layout) is items_of(to._layout):
            return False
        if source.dtype != to.dtype:
            return True
    return source._may_overlap(to)


def conversion(to: Type, text: str = "x0") -> str:
    return f"{to}({text})" if isinstance(to, Scalar) else text


def assign(to: Resident, source: Resident) -> None:
    """Broadcasts, and converts as a kernel's cast does."""
    check_together([to, source])
    to._check_writable()
    into, given = items_of(to._layout), items_of(source._layout)
    if into is given and to._memory is source._memory:
        return
    while len(given.shape) > len(into.shape) and given.shape[0] == 1:
        given = given.viewed(given.shape[1:], given.offset, given.strides[1:])
    if common_shape([into.shape, given.shape]) != into.shape:
        raise ValueError(f"values of shape {source.shape} do not fit the shape {to.shape}")
    if into.element != given.element and (to.dtype.names or source.dtype.names):
        raise TypeError(f"{given.element} cannot be converted to {into.element}; use `kb.map`")
    size = to.dtype.itemsize
    starts, end = (into.offset * size, given.offset * size), (into.offset + into.size) * size
    if (
        (into.shape, into.element) == (given.shape, given.element)
        and into.is_contiguous
        and given.is_contiguous
        and not (to._memory is source._memory or to._may_overlap(source))
        and starts[0] % 4 == starts[1] % 4 == 0
        and (end % 4 == 0 or end == to._memory.nbytes)
    ):
        copy_bytes(into.connection, to._memory, source._memory, to.nbytes, *starts)
    else:
        formula = Formula("copy", conversion(into.element), is_own=True)
        store(formula, [to], [type(source)._over(source._memory, given)], [into, given])


def fill(to: Resident, value: Any) -> None:
    """With one item."""
    to._live()
    into = items_of(to._layout)
    store(Formula("fill", "x0", is_own=True), [to], [value], [into, into.element])
