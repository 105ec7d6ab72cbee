"""The layouts that slicing, reshaping and transposing give, by NumPy's rules."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from kernelbook._errors import kind_of
from kernelbook.backends._contract import Shape
from kernelbook.ir._types import Struct
from kernelbook.runtime._host_data import integers_of
from kernelbook.runtime._layout import Layout, dense_strides


def sliced(layout: Layout, key: Sequence[Any]) -> Layout:
    """By integers, slices, None and one ellipsis."""
    used = sum(part is not None and part is not ... for part in key)
    if used > len(layout.shape):
        raise IndexError(f"{used} indices are too many for an array of shape {layout.shape}")
    dots = [number for number, part in enumerate(key) if part is ...] or [len(key)]
    if len(dots) > 1:
        raise IndexError("an index can have only one `...`")
    rest = [slice(None)] * (len(layout.shape) - used)
    axes = iter(enumerate(zip(layout.shape, layout.strides, strict=True)))
    offset, shape, strides = layout.offset, [], []
    for part in (*key[: dots[0]], *rest, *key[dots[0] + 1 :]):
        if part is None:
            shape.append(1)
            strides.append(0)
            continue
        axis, (extent, stride) = next(axes)
        if isinstance(part, slice):
            taken = range(extent)[part]
            shape.append(len(taken))
            strides.append(stride * taken.step)
            offset += stride * taken.start
        else:
            offset += stride * _position(part, axis, extent)
    return layout.viewed(tuple(shape), offset, strides)


def _position(part: Any, axis: int, extent: int) -> int:
    if isinstance(part, bool | np.bool_) or not isinstance(part, int | np.integer):
        raise IndexError(
            f"{kind_of(part)} is no index here. A device array takes integers, slices, "
            "`...` and None; or, first or alone, one array of integers or booleans."
        )
    if not -extent <= part < extent:
        raise IndexError(f"index {part} is out of range for axis {axis}, of size {extent}")
    return operator.index(part) % extent


def field(layout: Layout, name: str) -> Layout:
    if not isinstance(layout.element, Struct) or name not in (layout.dtype.names or ()):
        fields = ", ".join(layout.dtype.names or ["none"])
        raise KeyError(f"the array has no field {name!r}; its fields are: {fields}")
    member, start = dict(layout.element.fields)[name], layout.dtype.fields[name][1]  # type: ignore[index]
    size, components = member.dtype.base.itemsize, member.dtype.shape
    if start % size or layout.dtype.itemsize % size:
        raise TypeError(f"the field {name!r} cannot be a view; copy it out with `kb.map`")
    scale = layout.dtype.itemsize // size
    strides = [*(scale * stride for stride in layout.strides), *dense_strides(components)]
    offset = scale * layout.offset + start // size
    return layout.viewed(layout.shape + components, offset, strides, member)


def transposed(layout: Layout, axes: Any) -> Layout:
    ndim = len(layout.shape)
    order = range(ndim)[::-1] if axes is None else normalize_axis_tuple(axes, ndim, "axes")
    if len(order) != ndim:
        raise ValueError(f"the axes {axes} are not those of an array of shape {layout.shape}")
    shape = tuple(layout.shape[axis] for axis in order)
    return layout.viewed(shape, layout.offset, [layout.strides[axis] for axis in order])


def settled_shape(layout: Layout, wanted: Any) -> Shape:
    """With its -1 worked out."""
    if (shape := integers_of(wanted)) is None:
        raise TypeError(f"a shape is an integer or a tuple of them, not {wanted!r}")
    if shape.count(-1) == 1 and (known := -math.prod(shape)) > 0:
        shape = tuple(layout.size // known if extent == -1 else extent for extent in shape)
    if math.prod(shape) != layout.size or min(shape, default=0) < 0:
        raise ValueError(f"an array of shape {layout.shape} cannot take the shape {wanted}")
    return shape


@lru_cache(maxsize=256)
def reshaped(layout: Layout, shape: Shape) -> Layout | None:
    """None if no strides give that order."""
    runs: list[list[int]] = []
    for extent, stride in zip(layout.shape, layout.strides, strict=True):
        if runs and runs[-1][1] == extent * stride:
            runs[-1] = [runs[-1][0] * extent, stride]
        elif extent != 1:
            runs.append([extent, stride])
    strides = []
    for extent in reversed(shape):
        if extent == 1 or not layout.size:
            strides.append(0)
            continue
        left, stride = runs.pop()
        if left % extent:
            return None
        strides.append(stride)
        runs += [[left // extent, stride * extent]] * (left > extent)
    return layout.viewed(shape, layout.offset, strides[::-1])
