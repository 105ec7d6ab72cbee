"""`accel.trace`: rays from the host."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbook.arrays._array import Array
from kernelbook.raytrace._accel import Accel
from kernelbook.raytrace._arguments import trace_rays
from kernelbook.raytrace._hit import Hit
from kernelbook.runtime._scope import scoped, state

_RAYS_AT_ONCE = 1 << 20


def trace(accel: Accel, origins: Any, directions: Any, t_min: Any, t_max: Any) -> NDArray[Any]:
    devices = [each.device for each in (origins, directions) if isinstance(each, Array)]
    vectors = _numbers(origins, "origins", 3), _numbers(directions, "directions", 3)
    limits = _numbers(t_min, "t_min"), _numbers(t_max, "t_max")
    shapes = [each.shape[:-1] for each in vectors] + [each.shape for each in limits]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        given = ", ".join(str(each.shape) for each in (*vectors, *limits))
        raise ValueError(
            f"origins, directions, t_min and t_max have the shapes {given}, which do not broadcast"
        ) from None
    columns: list[NDArray[Any]] = [
        np.broadcast_to(each, (*shape, 3)).reshape(-1, 3) for each in vectors
    ]
    columns += [np.broadcast_to(each, shape).reshape(-1) for each in limits]
    hits = np.zeros(len(columns[0]), Hit.dtype)  # type: ignore[attr-defined]
    with scoped(device=state.scope.device or next(iter(devices), None)):
        for first in range(0, len(hits), _RAYS_AT_ONCE):
            rays = [np.ascontiguousarray(each[first : first + _RAYS_AT_ONCE]) for each in columns]
            trace_rays[len(rays[0])](accel, *rays, hits[first : first + _RAYS_AT_ONCE])
    return hits.reshape(shape)


def _numbers(given: Any, name: str, width: int | None = None) -> NDArray[np.float32]:
    numbers = np.asarray(given)
    if numbers.dtype.kind not in "iuf":
        raise TypeError(f"`{name}` must be numbers, not {numbers.dtype}")
    if width and numbers.shape[-1:] != (width,):
        raise ValueError(f"`{name}` must have the shape (…, {width}), not {numbers.shape}")
    with np.errstate(over="ignore"):
        return numbers.astype(np.float32, copy=False)
