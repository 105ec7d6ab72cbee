"""What the dashboard says, as text. The page and the static twin both lay this out.

`profiler_ui/src/dashboard/protocol.ts` has the same fields.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from kernelbook.notebook._dashboard_activity import Activity, Key, Tally
from kernelbook.notebook._output import duration, size_in_bytes
from kernelbook.profiler._spans import colour_of, readable

LIVE_VIEWS = "Live views"
_MOST_ROWS = 50
_LONGEST_TEXT = 120
_NOTHING = "–"
_TRANSFERS = ("upload", "download")


@dataclass(frozen=True)
class Row:
    cells: list[str]
    colour: str = ""
    share: float | None = None


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    texts: int
    """So many columns hold text, and the rest figures."""
    rows: list[Row]
    left_out: int = 0


@dataclass(frozen=True)
class DeviceCard:
    device: str
    name: str
    busy: str
    in_use: str
    peak: str
    peaks: list[int]


@dataclass(frozen=True)
class Figures:
    span: str
    """How long the totals have been running."""
    is_idle: bool
    devices: list[DeviceCard]
    tables: list[Table]
    notes: list[str]
    warning: str


def figures_of(activity: Activity, views: Table) -> Figures:
    rates = activity.rates()
    tables = [*_tables(activity.totals, rates), views]
    warning = (
        f"{activity.dropped:,} events came too fast and were dropped. The figures leave them out."
    )
    return Figures(
        span=_elapsed((activity.now_us - activity.begin_us) / 1e6),
        is_idle=activity.is_idle,
        devices=_devices(activity, rates),
        tables=[table for table in tables if table.rows],
        notes=[readable(note) for note in activity.notes],
        warning=warning if activity.dropped else "",
    )


def open_views() -> Table:
    """A notebook with none never imports their modules."""
    module = sys.modules.get("kernelbook.display._playback")
    rows = []
    for view in _listed(getattr(getattr(module, "Playback", None), "everyone", ())):
        if view.is_closed:
            continue
        about, status, fps = view.description, view.status, view.fps
        state = "playing" if status.playing else "paused"
        if status.error is not None:
            state = "failed"
        elif status.playing and not fps:
            state = "at rest" if view.is_visible else "out of sight"
        backend, size = about.device.partition(" ")[0], "{}×{}".format(*about.size)
        cells = [_short(about.title), backend, state, size]
        rows.append(Row([*cells, _rate(fps), _time(status.kernel_seconds * 1e6)]))
    rows.sort(key=lambda row: row.cells[:2])
    headings = ["view", "device", "state", "size", "frames/s", "a frame"]
    return Table(LIVE_VIEWS, headings, 3, rows[:_MOST_ROWS], len(rows[_MOST_ROWS:]))


def _listed(views: Iterable[Any]) -> list[Any]:
    while True:
        with suppress(RuntimeError):  # Another thread made a view meanwhile.
            return list(views)


def _tables(totals: dict[Key, Tally], rates: dict[Key, Tally]) -> list[Table]:
    worked_us = _work_by_device(totals)

    def often(key: Key) -> str:
        return _rate(rates[key].calls if key in rates else 0)

    def kernel(key: Key, total: Tally) -> tuple[list[str], float | None]:
        share = total.us / (worked_us[key.device] or 1)
        counts = [often(key), f"{total.calls:,}"]
        times = [_time(total.us / total.calls), _speed(total), _time(total.us)]
        return [*counts, _percent(share), *times], share

    def transfer(key: Key, total: Tally) -> tuple[list[str], float | None]:
        counts = [often(key), f"{total.calls:,}", size_in_bytes(int(total.bytes))]
        return [key.kind, *counts, _speed(total), _time(total.us)], None

    def compile_(key: Key, total: Tally) -> tuple[list[str], float | None]:
        return [_short(total.detail), f"{total.calls:,}", _time(total.us)], None

    def table(
        title: str,
        kinds: tuple[str, ...],
        texts: list[str],
        numbers: list[str],
        describe: Callable[[Key, Tally], tuple[list[str], float | None]],
    ) -> Table:
        keys = [key for key in totals if key.kind in kinds]
        # What is running now is never among those left out.
        kept = sorted(keys, key=lambda key: (key not in rates, -totals[key].us))[:_MOST_ROWS]
        rows = []
        for key in sorted(kept, key=lambda key: -totals[key].us):
            cells, share = describe(key, totals[key])
            rows.append(Row([_short(key.name), key.device, *cells], colour_of(*key[:2]), share))
        return Table(title, texts + numbers, len(texts), rows, len(keys) - len(kept))

    launched = ["launches/s", "launches", "share", "mean", "GB/s", "total"]
    copied = ["copies/s", "copies", "size", "GB/s", "total"]
    compiled = ["compiles", "total"]
    return [
        table("Kernels", ("launch",), ["kernel", "device"], launched, kernel),
        table("Transfers", _TRANSFERS, ["array", "device", "direction"], copied, transfer),
        table("Compiles", ("compile",), ["kernel", "device", "latest reason"], compiled, compile_),
    ]


def _work_by_device(tallies: dict[Key, Tally]) -> dict[str, float]:
    us: dict[str, float] = defaultdict(float)
    for key, tally in tallies.items():
        if key.kind in ("launch", *_TRANSFERS):
            us[key.device] += tally.us
    return us


def _devices(activity: Activity, rates: dict[Key, Tally]) -> list[DeviceCard]:
    busy_us = _work_by_device(rates)
    return [
        DeviceCard(
            device=device,
            name=_short(activity.devices[device].name) if device in activity.devices else "",
            # Streams overlap, and a long launch is counted all at once when it ends.
            busy=_percent(min(busy_us[device] / 1e6, 1)),
            in_use=size_in_bytes(history.in_use),
            peak=size_in_bytes(max(history.peaks)),
            peaks=list(history.peaks),
        )
        for device, history in sorted(activity.memory.items())
    ]


def _short(text: str) -> str:
    return readable(text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…")


def _time(us: float) -> str:
    return duration(us / 1e6)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.3g}" if value >= 0.01 else "<0.01"


def _rate(value: float) -> str:
    return _figure(value) if value else _NOTHING


def _speed(total: Tally) -> str:
    return _figure(total.bytes / total.us / 1e3) if total.bytes and total.us else _NOTHING


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def _elapsed(seconds: float) -> str:
    hours, minutes = divmod(int(seconds // 60), 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {int(seconds % 60)} s" if minutes else f"{seconds:.0f} s"
