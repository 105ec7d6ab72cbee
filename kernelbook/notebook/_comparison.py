"""`--compare`: repeats each launch on other devices, and tabulates how the results differ."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbook._errors import CompileError, KernelError, Unsupported
from kernelbook.notebook._output import duration, show_table
from kernelbook.notebook._reports import identity_of, place_of
from kernelbook.runtime._device import Device
from kernelbook.runtime._rehearsal import Observed, rehearse
from kernelbook.runtime._session import shown

_WORTH_REPEATING_SECONDS = 0.1
_MOST_ROWS = 100


@dataclass
class Difference:
    """Between the results for one array, over the launches that share a row."""

    largest: float = 0
    first: str = ""
    """The first index that differs, in the first launch where any does."""

    def add(self, ours: NDArray[Any], theirs: NDArray[Any], launch_number: int) -> None:
        found = []
        for a, b in zip(_fields(ours), _fields(theirs), strict=True):
            differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
            if differs.any():
                self.largest = max(self.largest, _largest_gap(a[differs], b[differs]))
                index = np.unravel_index(differs.argmax(), differs.shape)[: ours.ndim]
                found.append([int(n) for n in index])
        if found and not self.first:
            self.first = str(min(found)) + (f" in launch {launch_number}" * (launch_number > 1))


def _fields(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    if array.dtype.names is None:
        yield array
    for name in array.dtype.names or ():
        yield from _fields(array[name])


def _largest_gap(a: NDArray[Any], b: NDArray[Any]) -> float:
    if a.dtype.kind != "f":
        # Unsigned, where the larger less the smaller is exact even for 64-bit integers.
        return int((np.maximum(a, b).astype(np.uint64) - np.minimum(a, b).astype(np.uint64)).max())
    with np.errstate(over="ignore"):
        gap = float(np.abs(a.astype(np.float64) - b).max())
    return math.inf if math.isnan(gap) else gap


@dataclass
class _Outcome:
    """Of one place's launches on one device."""

    seconds: float = math.inf
    differences: dict[str, Difference] = field(default_factory=dict)
    has_failed: bool = False

    def run(self, launch: Observed, device: Device) -> dict[str, NDArray[Any]]:
        outputs, seconds = rehearse(launch, device)
        if self.seconds == math.inf and seconds < _WORTH_REPEATING_SECONDS:
            seconds = min(seconds, rehearse(launch, device)[1])  # A first run is cold.
        self.seconds = min(self.seconds, seconds)
        return outputs


@dataclass
class _Place:
    labels: list[str]
    others: list[tuple[Device, _Outcome]]
    reference: _Outcome = field(default_factory=_Outcome)
    launches: int = 0


class Comparison:
    def __init__(self, others: Sequence[Device]) -> None:
        self._others = others
        self._places: dict[Hashable, _Place] = {}
        self.failure: Exception | None = None
        """The first error on another device. It waits until the cell's own work is done."""

    def observe(self, launch: Observed) -> None:
        if (identity := identity_of(launch)) not in self._places:
            labels = [launch.name, place_of(launch), shown(launch.grid), launch.device.backend]
            self._places[identity] = _Place(labels, [(d, _Outcome()) for d in self._others])
        place = self._places[identity]
        expected = place.reference.run(launch, launch.device)
        place.launches += 1
        for device, outcome in place.others:
            if outcome.has_failed:
                continue
            try:
                outputs = outcome.run(launch, device)
            except (KernelError, Unsupported, CompileError) as error:
                outcome.has_failed = True
                self.failure = self.failure or type(error)(f"on {device.backend}, {error}")
                continue
            for name, array in outputs.items():
                difference = outcome.differences.setdefault(name, Difference())
                difference.add(expected[name], array, place.launches)

    def show(self) -> None:
        rows = [row for place in self._places.values() for row in _rows(place)]
        if not rows:
            print("Nothing was compared: this cell made no launch outside a graph.")
            return
        headings = [
            "kernel", "launched from", "grid", "launches", "array", "backends",
            "largest difference", "first at", "times",
        ]  # fmt: skip
        note = "Each launch was repeated from the same inputs. Times are those of the fastest run."
        if len(rows) > _MOST_ROWS:
            rows.sort(key=lambda row: row[headings.index("largest difference")] == "0")
            note += f" {len(rows) - _MOST_ROWS:,} more rows are left out; differences come first."
        numeric = ("launches", "largest difference")
        show_table("Comparison", headings, rows[:_MOST_ROWS], numeric=numeric, note=note)


def _rows(place: _Place) -> Iterator[list[str]]:
    *labels, backend = place.labels
    labels.append(f"{place.launches:,}")
    for device, outcome in place.others:
        pair, ours = f"{backend} / {device.backend}", duration(place.reference.seconds)
        if outcome.has_failed:
            yield [*labels, "", pair, "failed", "", ours]
            continue
        times = f"{ours} / {duration(outcome.seconds)}"
        for name, each in outcome.differences.items():
            largest = f"{each.largest:,}" if type(each.largest) is int else f"{each.largest:.3g}"
            yield [*labels, name, pair, largest, each.first, times]
        if not outcome.differences:
            yield [*labels, "(none written)", pair, "", "", times]
