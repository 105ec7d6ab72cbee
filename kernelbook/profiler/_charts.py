"""The charts of a profile, as plotly's plain dictionaries. Their size does not grow with it."""

from __future__ import annotations

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernelbook.profiler._data import NOTEBOOK, MemorySample, ProfileData, process_name
from kernelbook.profiler._evidence import grouped
from kernelbook.profiler._finding import size_text, time_text
from kernelbook.profiler._ranks import USES, rank_totals
from kernelbook.profiler._spans import colour_of, readable
from kernelbook.profiler._totals import Total

MOST_ROWS = 12
GREY = "#7d838c"
"""Readable on white and on black, since a figure cannot know the theme."""
DEVICE_COLOURS = (GREY, "#3f8fd6", "#d9822b", "#3aa676", "#b36ad1")
_LONGEST_NAME = 32
_MEMORY_SAMPLES = 900
_MOST_RANKS = 32
_USE_COLOURS = (
    "#6cb0f0", colour_of("upload", ""), colour_of("compile", ""), colour_of("communication", ""),
    colour_of("host", ""),
)  # fmt: skip
_NO_LAUNCH = "No kernel was launched in this profile."

Settings = dict[str, Any]


@dataclass
class Chart:
    title: str
    traces: list[Settings] = field(default_factory=list)
    x: Settings = field(default_factory=dict)
    y: Settings = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """Plain text. They stand in place of a chart without traces."""
    height: int = 260


def as_text(text: str) -> str:
    """plotly reads tags and entities in a label, and `$…$` as TeX."""
    return html.escape(" ".join(readable(text).split()), quote=False).replace("$", "&#36;")


def short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"


def label_of(row: Total, rows: Sequence[Total]) -> str:
    elsewhere = any(other.device != row.device for other in rows)
    return as_text(short(row.name) + f" on {short(row.device)}" * elsewhere)


def _rows(title: str, labels: Sequence[str], trace: Settings, x: Settings) -> Chart:
    """Rows are numbered, as plotly would merge equal names and read `2024` as a number."""
    places = list(range(len(labels)))
    y = {"tickvals": places, "ticktext": list(labels), "range": [len(labels) - 0.5, -0.5]}
    y |= {"showgrid": False, "fixedrange": True}
    return Chart(title, [trace], x, y, height=max(90, 28 * len(labels)))


def _bars(lengths: list[float], colours: list[str], texts: list[str], tips: list[str]) -> Settings:
    return {
        "type": "bar", "orientation": "h", "x": lengths, "y": list(range(len(lengths))),
        "marker": {"color": colours}, "width": 0.7, "text": texts, "textposition": "outside",
        "cliponaxis": False, "constraintext": "none", "hovertext": tips, "hoverinfo": "text",
    }  # fmt: skip


def _room_for_text(title: str, lengths: list[float]) -> Settings:
    return {"title": title, "range": [0, 1.45 * max(lengths) or 1]}


def _rest(rows: Sequence[Total], what: str) -> list[str]:
    rest = rows[MOST_ROWS:]
    time = time_text(sum(row.total_us for row in rest))
    return [f"Not shown: {len(rest):,} more {what}, which took {time}."] if rest else []


def _summed(rows: Sequence[Total]) -> list[str]:
    return ["Times are summed over the ranks."] * any(row.ranks > 1 for row in rows)


def kernels(_: ProfileData, totals: Sequence[Total]) -> Chart:
    title, launched = "Time by kernel", [row for row in totals if row.kind == "launch"]
    if not (rows := launched[:MOST_ROWS]):
        return Chart(title, notes=[_NO_LAUNCH])
    labels, lengths = [label_of(row, rows) for row in rows], [row.total_us / 1e3 for row in rows]
    trace = _bars(
        lengths,
        [colour_of(row.kind, row.name) for row in rows],
        [f"{row.calls:,} × {time_text(row.mean_us)}" for row in rows],
        [f"{label}<br>{time_text(row.total_us)}" for label, row in zip(labels, rows, strict=True)],
    )
    chart = _rows(title, labels, trace, _room_for_text("ms in all", lengths))
    chart.notes = _summed(rows) + _rest(launched, "kernels")
    return chart


def distribution(data: ProfileData, totals: Sequence[Total]) -> Chart:
    title, launched = "Time of one launch", [row for row in totals if row.kind == "launch"]
    if not (rows := launched[:MOST_ROWS]):
        return Chart(title, notes=[_NO_LAUNCH])
    launches = grouped(data.events, lambda event: event[:3])
    boxes = []
    least, most = min(row.min_us for row in rows), max(row.max_us for row in rows)
    for place, row in enumerate(rows):
        # A logarithmic axis has no place for a launch that was too short for its clock.
        times = np.maximum([event.duration_us for event in launches[row[:3]]], 0.01)
        figures = np.percentile(times, [0, 25, 50, 75, 100])
        names = "lowerfence", "q1", "median", "q3", "upperfence"
        boxes.append(
            {name: [float(figure)] for name, figure in zip(names, figures, strict=True)}
            | {"type": "box", "orientation": "h", "y": [place], "width": 0.6, "hoverinfo": "x"}
            | {"marker": {"color": colour_of(row.kind, row.name)}}
        )
    x: Settings = {"title": "µs: least, quartiles and most", "type": "log", "hoverformat": ",.1f"}
    # Within one decade plotly would tick evenly, and the labels would run into each other.
    x["range"] = [math.log10(max(least, 0.01) / 4), math.log10(max(most, 0.01) * 4)]
    chart = _rows(title, [label_of(row, rows) for row in rows], {}, x)
    chart.traces, chart.notes = boxes, _rest(launched, "kernels")
    return chart


def transfers(_: ProfileData, totals: Sequence[Total]) -> Chart:
    title, moves = "Transfers", [row for row in totals if row.kind in ("upload", "download")]
    if not (rows := moves[:MOST_ROWS]):
        return Chart(title, notes=["Nothing was copied to or from a device in this profile."])
    lengths = [row.total_us / 1e3 for row in rows]
    trace = _bars(
        lengths,
        [colour_of(row.kind, row.name) for row in rows],
        [f"{row.calls:,} × {size_text(row.bytes / row.calls)}" for row in rows],
        [
            f"{size_text(row.bytes)} in {time_text(row.total_us)}"
            + f"<br>{row.gb_per_s:.3g} GB/s" * math.isfinite(row.gb_per_s)
            for row in rows
        ],
    )
    labels = [f"{row.kind} {label_of(row, rows)}" for row in rows]
    chart = _rows(title, labels, trace, _room_for_text("ms in all", lengths))
    chart.notes = _summed(rows) + _rest(moves, "transfers")
    return chart


def memory(data: ProfileData, _: Sequence[Total]) -> Chart:
    title = "Device memory"
    by_device = _memory_series(data)
    if not any(sample.bytes for samples in by_device.values() for sample in samples):
        return Chart(title, notes=["No device array existed in this profile."])
    traces, notes = [], []
    if data.ranks and (more := len(by_device) - MOST_ROWS) > 0:
        peaks = {key: max(sample.bytes for sample in each) for key, each in by_device.items()}
        lowest = set(sorted(peaks, key=lambda key: -peaks[key])[MOST_ROWS:])
        by_device = {key: each for key, each in by_device.items() if key not in lowest}
        notes.append(f"Not shown: {more:,} more, whose peaks are no higher.")
    for number, (device, samples) in enumerate(by_device.items()):
        kept = _thinned(samples, max(_MEMORY_SAMPLES // len(by_device), 3))
        kept.append(kept[-1]._replace(time_us=max(data.duration_us, kept[-1].time_us)))
        traces.append({
            "type": "scatter", "mode": "lines", "name": as_text(f"memory of {short(device)}"),
            "x": [round(sample.time_us / 1e3, 3) for sample in kept],
            "y": [sample.bytes for sample in kept],
            "line": {"shape": "hv", "color": DEVICE_COLOURS[(number + 1) % len(DEVICE_COLOURS)]},
            "showlegend": len(by_device) > 1,
            "hovertemplate": "%{y:,} bytes at %{x:,.1f} ms<extra></extra>",
        })  # fmt: skip
    y = {"rangemode": "tozero", "tickformat": "~s", "ticksuffix": "B"}
    return Chart(title, traces, {"title": "ms", "rangemode": "tozero"}, y, notes, height=200)


def _memory_series(data: ProfileData) -> dict[str, list[MemorySample]]:
    if not data.ranks:
        return grouped(data.memory, lambda sample: sample.device)
    processes = {NOTEBOOK: data.memory} | {facts.rank: facts.memory for facts in data.ranks}
    return {
        f"{process_name(rank)}'s {device}": samples
        for rank, memory in processes.items()
        for device, samples in grouped(memory, lambda sample: sample.device).items()
        if any(sample.bytes for sample in samples)
    }


def ranks(data: ProfileData, _: Sequence[Total]) -> Chart:
    title, everyone = "Time by rank", rank_totals(data)
    if not everyone:
        return Chart(title, notes=["No job of a cluster was recorded in this profile."])
    rows = sorted(sorted(everyone, key=lambda row: -row.kernels_us)[:_MOST_RANKS])
    labels = [process_name(row.rank) for row in rows]
    chart = _rows(title, labels, {}, {"title": "ms", "rangemode": "tozero"})
    chart.traces = [
        {
            "type": "bar", "orientation": "h", "name": use, "showlegend": True,
            "x": [row.uses[place] / 1e3 for row in rows], "y": list(range(len(rows))),
            "base": [sum(row.uses[:place]) / 1e3 for row in rows], "width": 0.7, "offset": -0.35,
            "marker": {"color": colour}, "hoverinfo": "text",
            "hovertext": [f"{use}: {time_text(row.uses[place])}" for row in rows],
        }
        for place, (use, colour) in enumerate(zip(USES, _USE_COLOURS, strict=True))
    ]  # fmt: skip
    chart.notes = ["Communication includes waiting for other ranks."]
    if more := len(everyone) - len(rows):
        chart.notes.append(f"Not shown: {more:,} more ranks, with less time in kernels.")
    return chart


def _thinned(samples: list[MemorySample], most: int) -> list[MemorySample]:
    """The lowest, the highest and the last of each stretch of time, so that no peak is lost."""
    if len(samples) <= most:
        return list(samples)
    first = samples[0].time_us
    width = (samples[-1].time_us - first) / (most // 3) or 1
    kept = [samples[0]]
    for part in grouped(samples, lambda sample: (sample.time_us - first) // width).values():
        sizes = [sample.bytes for sample in part]
        places = {sizes.index(min(sizes)), sizes.index(max(sizes)), len(part) - 1}
        kept += [part[place] for place in sorted(places)]
    return kept
