"""Comparing results with NumPy's."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class WrongResultError(Exception):
    """A contender computed something else than the reference."""


def poisoned(*shape: int) -> NDArray[np.float32]:
    """An output in which `require_written` finds any element that a kernel skipped."""
    return np.full(shape, np.nan, np.float32)


def require_written(result: NDArray[Any]) -> None:
    if missing := np.count_nonzero(np.isnan(result)):
        raise WrongResultError(f"{missing} of {result.size} elements are unwritten or NaN")


def require_close(
    result: NDArray[Any], expected: NDArray[Any], tolerance: float, outliers: float = 0.0
) -> None:
    """Require an absolute error within `tolerance` of all but the fraction `outliers`."""
    if result.shape != expected.shape:
        raise WrongResultError(f"the shape is {result.shape}, not {expected.shape}")
    error = np.abs(result - expected)
    # Counting the good ones makes NaN bad.
    wrong = error.size - np.count_nonzero(error <= tolerance)
    if wrong > outliers * error.size:
        raise WrongResultError(
            f"{wrong} of {error.size} elements are off by over {tolerance:.2g}, "
            f"the worst by {error.max():.2g}"
        )
