"""A profile's timeline as SVG, which stretches to any width and suits a light or a dark page."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from html import escape

import numpy as np
from numpy.typing import NDArray

from kernelbook.profiler._finding import time_text
from kernelbook.profiler._spans import Label, Spans, colour_of

_AXIS, _TITLE, _ROW, _BAR = 18, 20, 19, 17
_THIN_ROW = 9
_MOST_ROWS, _MOST_THIN_ROWS = 20, 64
_COLUMNS = 800
_MOST_STROKES, _MOST_STROKES_OF_RANKS = 2500, 5000
_MOST_NAMES = 30
_NAMED_SHARE = 0.05
_GREY = "#808488"


def clipped(text: str, most: int) -> str:
    """One line, with no character that XML or a terminal would not take as text."""
    text = text if len(text) <= most else text[: most - 1] + "…"
    return "".join(each if each.isprintable() else " " for each in text.expandtabs(4)[: most + 24])


def timeline_svg(spans: Spans) -> str:
    height, content = _by_rank(spans) if any(lane.group for lane in spans.lanes) else _plain(spans)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{height}" fill="{_GREY}" '
        f'font-family="system-ui,sans-serif" font-size="11">{content}</svg>'
    )


def _plain(spans: Spans) -> tuple[int, str]:
    """Each lane lies under its title."""
    parts: list[str] = []
    rows: list[tuple[int, slice]] = []
    top, first = _AXIS, 0
    for lane in spans.lanes:
        is_full = len(rows) >= _MOST_ROWS
        title = "More lanes are left out here." if is_full else clipped(lane.title, 50)
        parts.append(
            f'<rect y="{top}" width="100%" height="1" opacity=".3"/>'
            f'<text x="2" y="{top + 14}">{escape(title)}</text>'
        )
        top += _TITLE
        if is_full:
            break
        for count in lane.rows:
            rows.append((top, slice(first, first + count)))
            top, first = top + _ROW, first + count
        top += 3
    bars = _bars(spans, rows, top, _BAR, _MOST_STROKES)
    return top, _axis(spans) + "".join(parts) + bars + _names(spans, rows)


def _by_rank(spans: Spans) -> tuple[int, str]:
    """Titles stand beside the lanes. Many rows are too thin for text."""
    is_roomy = sum(len(lane.rows) for lane in spans.lanes) <= _MOST_ROWS
    pitch = _ROW if is_roomy else _THIN_ROW
    rules, titles = [], []
    rows: list[tuple[int, slice]] = []
    top, first = _AXIS, 0
    for group, lanes in itertools.groupby(spans.lanes, lambda lane: lane.group):
        rules.append(f'<rect y="{top}" width="100%" height="1" opacity=".3"/>')
        titles.append(f'<text x="2" y="{top + (15 if is_roomy else 12)}">{group}</text>')
        least, top = top + 15, top + 3
        for lane in lanes:
            if is_roomy:
                titles.append(
                    f'<text x="62" y="{top + 12}">{escape(clipped(lane.title, 30))}</text>'
                )
            for count in lane.rows[: _MOST_THIN_ROWS - len(rows)]:
                rows.append((top, slice(first, first + count)))
                top, first = top + pitch, first + count
        top = max(top + 1, least)
        if len(rows) >= _MOST_THIN_ROWS and first < len(spans.start):
            rules.append(f'<text x="2" y="{top + 14}">More ranks are left out here.</text>')
            top += _TITLE
            break
    margin = 20 if is_roomy else 12
    plot = _axis(spans) + _bars(spans, rows, top, pitch - 2, _MOST_STROKES_OF_RANKS)
    plot += _names(spans, rows) if is_roomy else ""
    return top, (
        f'{"".join(rules)}<svg width="{margin - 1}%">{"".join(titles)}</svg>'
        f'<svg x="{margin}%" width="{100 - margin}%">{plot}</svg>'
    )


def _axis(spans: Spans) -> str:
    power = 10 ** math.floor(math.log10(spans.end_us / 7))
    step = next(each * power for each in (1, 2, 5, 10) if 7 * each * power >= spans.end_us)
    return "".join(
        f'<svg x="{time / spans.end_us:.2%}"><rect width="1" height="100%" opacity=".18"/>'
        f'<text x="4" y="12">{time_text(time) if time < 0.9 * spans.end_us else ""}</text></svg>'
        for time in (tick * step for tick in range(int(spans.end_us / step) + 1))
    )


def _bars(spans: Spans, rows: list[tuple[int, slice]], height: int, bar: int, most: int) -> str:
    """Coarser and coarser, until they are few enough."""
    colours = [colour_of(label.kind, label.name) for label in spans.labels]
    palette, shades = np.unique(colours, return_inverse=True)
    columns = _COLUMNS
    while True:
        strokes = defaultdict(list)
        for top, row in rows:
            left = 0
            for shade, run in itertools.groupby(_owners(spans, row, shades, columns)):
                length = len(list(run))
                if shade >= 0:
                    strokes[palette[shade]].append(f"M{left} {top}h{length}")
                left += length
        if sum(map(len, strokes.values())) <= most:
            break
        columns //= 2
    paths = "".join(f'<path stroke="{key}" d="{"".join(each)}"/>' for key, each in strokes.items())
    return (
        f'<svg viewBox="0 {-bar / 2} {columns} {height}" preserveAspectRatio="none" '
        f'stroke-width="{bar}">{paths}</svg>'
    )


def _owners(spans: Spans, row: slice, shades: NDArray[np.intp], columns: int) -> list[int]:
    """For each column, the shade of the span at its middle, else of one starting in it, or -1."""
    scale = columns / spans.end_us
    left, shade = spans.start[row] * scale, shades[spans.label[row]]
    right = left + spans.duration[row] * scale
    owners = np.full(columns, -1)
    owners[np.clip(left, 0, columns - 1).astype(int)] = shade
    middles = np.arange(columns) + 0.5
    latest = np.searchsorted(left, middles, side="right") - 1
    is_covered = (latest >= 0) & (right[latest] > middles)
    return list(np.where(is_covered, shade[latest], owners).tolist())


def _caption(label: Label) -> str:
    """These kinds are named after a kernel or an array, so the name alone would mislead."""
    kind = f"{label.kind} " if label.kind in ("compile", "counting", "upload") else ""
    return clipped(kind + label.name, 30)


def _names(spans: Spans, rows: list[tuple[int, slice]]) -> str:
    wide = (
        (top, row.start + int(place))
        for top, row in rows
        for place in np.flatnonzero(spans.duration[row] >= _NAMED_SHARE * spans.end_us)
    )
    return "".join(
        f'<svg x="{spans.start[span] / spans.end_us:.2%}" y="{top}" height="{_BAR}" '
        f'width="{spans.duration[span] / spans.end_us:.2%}"><text x="3" y="12" fill="#14181d">'
        f"{escape(_caption(spans.labels[spans.label[span]]), quote=False)}</text></svg>"
        for top, span in itertools.islice(wide, _MOST_NAMES)
    )
