"""How fast each gauge rises, once the first compilations and imports are over."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import linear_regression

from benchmarks.row import Figure, Row

Reading = tuple[int, dict[str, float]]
"""The edits so far, and the gauges."""

_WARMING_SHARE, _STRETCHES = 0.4, 5
_MOST = {
    "threads": (1, "threads"),
    "open files": (2, "files"),  # One more in the last stretch alone makes a slope of 1.6.
    "memory maps": (50, "maps"),
    "resident memory": (20, "MB"),
    "C heap in use": (20, "MB"),
    "device memory": (1, "MB"),
    "GPU memory in use": (20, "MB"),
    "widgets": (1, "widgets"),
    "Python objects": (None, "objects"),
}
"""In 1,000 edits. Python's objects are a clue to the memory, which is what is judged."""
_KEPT_BY_IPYTHON = "resident memory", "C heap in use", "Python objects"


def _lows(readings: Sequence[Reading], gauge: str) -> list[tuple[int, float]]:
    """The lowest of each stretch. A leak raises those, but a frame or a compiler under way, or the
    sockets that ipykernel keeps for some seconds after a view's threads have ended, do not."""
    warm = [(edits, each[gauge]) for edits, each in readings[int(len(readings) * _WARMING_SHARE) :]]
    ends = [len(warm) * n // _STRETCHES for n in range(_STRETCHES + 1)]
    stretches = (warm[start:end] for start, end in pairwise(ends))
    return [(each[len(each) // 2][0], min(value for _, value in each)) for each in stretches]


def _slope(lows: Sequence[tuple[int, float]]) -> float:
    return 1000 * linear_regression(*zip(*lows, strict=True)).slope


def rows_of_growth(
    readings: Sequence[Reading], control: Sequence[Reading], *, is_judged: bool
) -> Iterator[Row]:
    for gauge in readings[0][1]:
        (most, unit), lows = _MOST[gauge], _lows(readings, gauge)
        row = Row("soak", gauge, "1,000 edits")
        row.figure = Figure(_slope(lows), f"{unit} more", at_most=most if is_judged else None)
        row.notes.append(" → ".join(f"{round(value, 1):,}" for _, value in lows))
        if gauge in _KEPT_BY_IPYTHON:
            row.notes.append(f"IPython alone {_slope(_lows(control, gauge)):,.1f} more")
        yield row
