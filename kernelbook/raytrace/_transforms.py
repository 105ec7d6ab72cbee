"""Affine transforms, as 4 × 4 NumPy matrices that multiply column vectors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
FARTHEST = 1e12
"""The cubes of lengths have to fit an f32."""
_FLATTEST = 1e-7


def triple(given: Any, what: str) -> NDArray[np.float64]:
    """Three finite numbers, or one that stands for all three."""
    try:
        numbers = np.broadcast_to(np.asarray(given, np.float64), 3)
    except (TypeError, ValueError):
        raise TypeError(f"{what} must be a number or three, not {given!r}") from None
    if not np.isfinite(numbers).all():
        raise ValueError(f"{what} must be finite, not {given!r}")
    return np.array(numbers)


def translate(*offset: Any) -> Matrix:
    """`translate(x, y, z)`, or of a vector. `translate(…) @ scale(…)` scales first."""
    matrix = np.eye(4)
    matrix[:3, 3] = triple(offset[0] if len(offset) == 1 else offset, "an offset")
    return matrix


def scale(*factors: Any) -> Matrix:
    """`scale(s)`, `scale(x, y, z)`, or of a vector."""
    return np.diag([*triple(factors[0] if len(factors) == 1 else factors, "a scale"), 1.0])


def rotate(degrees: float, axis: Any = (0, 1, 0)) -> Matrix:
    """Anticlockwise, as seen from the tip of `axis`."""
    direction = triple(axis, "an axis")
    if not direction.any():
        raise ValueError("the axis of a rotation cannot be zero")
    direction /= np.linalg.norm(direction)
    sine, cosine = math.sin(math.radians(degrees)), math.cos(math.radians(degrees))
    matrix = np.eye(4)
    matrix[:3, :3] = cosine * np.eye(3) + (1 - cosine) * np.outer(direction, direction)
    matrix[:3, :3] += sine * np.cross(np.eye(3), direction)
    return matrix


def checked_transform(given: Any) -> Matrix:
    """A read-only copy of a 4 × 4 or 3 × 4 matrix that can be inverted. None is the identity."""
    matrix = np.eye(4)
    if given is not None:
        try:
            rows = np.asarray(given, np.float64)
        except (TypeError, ValueError):
            raise TypeError(f"a transform is a 4 × 4 matrix, not {given!r}") from None
        if rows.shape not in ((4, 4), (3, 4)):
            raise ValueError(f"a transform is a 4 × 4 matrix, not of shape {rows.shape}")
        matrix[: len(rows)] = rows
    if not (np.abs(matrix) <= FARTHEST).all():
        raise ValueError(
            f"a transform's numbers must be finite and at most {FARTHEST:g}:\n{matrix}"
        )
    if np.abs(matrix[3] - (0, 0, 0, 1)).max() > 1e-6:
        raise ValueError(
            f"a transform's last row must be 0 0 0 1, not {matrix[3]}\n"
            "The translation goes in the last column; the matrix may need `.T`."
        )
    stretches = np.linalg.svd(matrix[:3, :3], compute_uv=False)
    if not stretches[2] > max(_FLATTEST * stretches[0], 1 / FARTHEST):
        raise ValueError(f"this transform flattens space, so rays cannot go through it:\n{matrix}")
    matrix[3] = 0, 0, 0, 1
    matrix.flags.writeable = False
    return matrix


def transformed(matrix: Matrix, points: Any) -> NDArray[np.float64]:
    moved: NDArray[np.float64] = np.asarray(points) @ matrix[:3, :3].T + matrix[:3, 3]
    return moved


def transformed_bounds(matrices: Matrix, bounds: Any) -> NDArray[np.float64]:
    """The boxes, `(…, 2, 3)`, around boxes that `(…, 4, 4)` matrices have moved."""
    low, high = np.moveaxis(np.asarray(bounds, np.float64), -2, 0)[..., None]
    linear = matrices[..., :3, :3]
    centre = (linear @ ((low + high) / 2))[..., 0] + matrices[..., :3, 3]
    reach = (np.abs(linear) @ ((high - low) / 2))[..., 0]
    return np.stack([centre - reach, centre + reach], -2)
