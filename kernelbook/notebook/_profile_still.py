"""A profile without scripts, as HTML and as text. Its size has a bound, whatever was recorded."""

from __future__ import annotations

import base64
import json
from collections.abc import Sequence
from html import escape
from typing import Any

from kernelbook.notebook._output import NO_FORMULAS, text_table
from kernelbook.notebook._profile_picture import clipped, timeline_svg
from kernelbook.profiler._finding import marked_up, time_text
from kernelbook.profiler._report import ABOUT_COUNTS, HEADINGS, RANK_HEADINGS, TEXT_COLUMNS, Report
from kernelbook.profiler._spans import colour_of, readable

_MOST_SOURCE_LINES = 36
_MOST_HOT_LINES = 5
_MOST_SENTENCES = 6
_MOST_RANKS = 16
_MOST_GUTTER_LINES = 1000
_INDENTS = 90
"""The bytes of white space that a notebook's file spends on one line of the gutter."""
_HEAT_HEADINGS = ("runs", "bytes", "lanes")
_TABLE = '<table style="margin:0;table-layout:auto;font-size:12px">{}</table>'
_FAINT = '<div style="opacity:0.75;margin:4px 0">{}</div>'


def _title(report: Report) -> str:
    count = len(report.data.events)
    events = f"{count:,} event{'s' * (count != 1)}" if count else "nothing was recorded"
    return f"Profile of {time_text(report.data.duration_us)}: {events}"


def _place(cell: str, line: int) -> str:
    name = clipped(cell.replace("\\", "/").rpartition("/")[2], 40)
    return f"{name}, line {line}" if line else name


def _summary(report: Report) -> list[list[str]]:
    return [[clipped(text, 40) for text in row] for row in report.summary]


def _ranks(report: Report) -> list[Sequence[str]]:
    rows = ([clipped(text, 24) for text in row] for row in report.ranks[:_MOST_RANKS])
    return [RANK_HEADINGS, *rows]


def _advice(report: Report) -> list[tuple[str, str, str]]:
    return [
        (_place(each.cell, each.line), clipped(each.finding, 400), clipped(each.fix, 400))
        for each in report.advice[:_MOST_SENTENCES]
    ]


def _notes(report: Report) -> list[str]:
    notes = [clipped(note, 300) for note in report.notes[:_MOST_SENTENCES]]
    if (more := len(report.notes) - _MOST_SENTENCES) > 0:
        notes.append(f"Notes left out here: {more:,}.")
    if (more := len(report.advice) - _MOST_SENTENCES) > 0:
        notes.append(f"The profile's `advice()` has {more:,} more.")
    if (more := len(report.ranks) - _MOST_RANKS) > 0:
        notes.append(f"The profile's `ranks()` has {more:,} more.")
    return notes


def as_text(report: Report) -> str:
    parts = [_title(report)]
    if report.summary:
        parts.append(_aligned([HEADINGS, *_summary(report)], TEXT_COLUMNS))
    if report.ranks:
        parts.append(_aligned(_ranks(report), TEXT_COLUMNS))
    if report.heat:
        rows = [
            (_place(h.cell, h.line), clipped((report.text_at(*h[:2]) or "").strip(), 50), *h.texts)
            for h in report.heat[:_MOST_HOT_LINES]
        ]
        table = _aligned([("hottest lines", "", *_HEAT_HEADINGS), *rows], 2)
        parts.append(f"{table}\n{ABOUT_COUNTS}")
    parts += [f"{at}{': ' * bool(at)}{found}\n  {fix}" for at, found, fix in _advice(report)]
    return "\n\n".join(filter(None, [*parts, "\n".join(_notes(report))]))


def _aligned(rows: Sequence[Sequence[str]], text_columns: int) -> str:
    return text_table(rows, [n >= text_columns for n in range(len(rows[0]))])


def as_html(report: Report) -> str:
    parts = [f"<div><b>{_title(report)}</b></div>"]
    if report.spans.lanes:
        # As an image, because JupyterLab strips <svg> from a notebook that is not yet trusted.
        svg = base64.b64encode(timeline_svg(report.spans).encode()).decode()
        parts.append(
            '<div style="display:flex;flex-wrap:wrap;gap:8px 20px;margin:6px 0">'
            f'<div style="flex:3 1 420px"><img src="data:image/svg+xml;base64,{svg}" '
            'alt="The timeline" style="width:100%;margin:0;background:none"></div>'
            f"{_source(report)}</div>"
        )
    if report.summary:
        rows = [_row([escape(text) for text in HEADINGS], "th")]
        for (name, kind, *_), texts in zip(report.summary, _summary(report), strict=True):
            swatch = f'<span style="color:{colour_of(kind, name)}">■</span> '
            rows.append(_row([swatch + escape(texts[0]), *map(escape, texts[1:])], "td"))
        parts.append(_TABLE.format("".join(rows)))
    if report.ranks:
        head, *body = ([escape(text) for text in row] for row in _ranks(report))
        table = _TABLE.format(_row(head, "th") + "".join(_row(each, "td") for each in body))
        parts.append(f'<div style="margin-top:8px">{table}</div>')
    parts += [
        '<div style="margin:8px 0;padding-left:8px;border-left:3px solid #f2a25c">'
        f"<b>{escape(at)}</b> {marked_up(found)}<br>{marked_up(fix)}</div>"
        for at, found, fix in _advice(report)
    ]
    parts += [_FAINT.format(marked_up(note)) for note in _notes(report)]
    return NO_FORMULAS.format(f'<div style="font-size:12px">{"".join(parts)}</div>')


def _row(cells: Sequence[str], tag: str) -> str:
    sides = ["left"] * TEXT_COLUMNS + ["right"] * (len(cells) - TEXT_COLUMNS)
    cell = f'<{tag} style="text-align:{{}};padding:2px 8px">{{}}</{tag}>'
    return f"<tr>{''.join(map(cell.format, sides, cells))}</tr>"


def _source(report: Report) -> str:
    """The lines that made spans or were counted, and their neighbours as far as there is room."""
    called = [(label.cell, label.line) for label in report.spans.labels]
    hot = [(each.cell, each.line) for each in report.heat]
    wanted = [*hot[: _MOST_SOURCE_LINES * 2 // 3], *called[:1000], *hot]
    wanted += [(cell, line + step) for step in (-1, 1, -2, 2) for cell, line in wanted]
    places = [each for each in dict.fromkeys(wanted) if report.text_at(*each) is not None]
    if not places:
        return ""
    order = {cell: number for number, cell in enumerate(report.sources)}
    heat = {each[:2]: (each.texts, warmth) for each, warmth in report.warmth().items()}
    lines: list[str] = []
    last = None
    for cell, line in sorted(places[:_MOST_SOURCE_LINES], key=lambda p: (order[p[0]], p[1])):
        if cell != last:
            headings = "".join(f"{each:>9}" for each in _HEAT_HEADINGS) + "  " if heat else ""
            lines.append(f"<b>{headings}{escape(_place(last := cell, 0))}</b>")
        texts, warmth = heat.get((cell, line), (("",) * 3, (0, 0, 0)))
        figures = "".join(map(_figure, texts, warmth)) if heat else ""
        code = escape(clipped(report.text_at(cell, line) or "", 90))
        lines.append(f'{figures}<span style="color:#888">{line:>4}</span>  {code}')
    code = "<br>".join(lines)
    return (
        '<div style="flex:2 1 420px;min-width:0"><pre style="margin:0;padding:6px;font-size:12px;'
        f'overflow:auto;white-space:pre;background:rgba(128,128,128,0.1)">{code}</pre>'
        f"{_FAINT.format(ABOUT_COUNTS) if heat else ''}</div>"
    )


def _figure(text: str, warmth: float) -> str:
    if warmth < 0.01:
        return f"{text:>9}"
    return f'<span style="background-color:rgba(255,110,30,{warmth * 0.55:.2f})">{text:>9}</span>'


def gutter_metadata(report: Report, room: int) -> dict[str, Any]:
    """For the editor: the hottest lines that fit in `room` bytes of a notebook's file."""
    lines: list[dict[str, Any]] = []
    for each in report.heat:
        if len(lines) == _MOST_GUTTER_LINES:
            break
        if (text := report.text_at(each.cell, each.line)) is None:
            continue
        lanes = None if each.lanes is None else round(each.lanes, 4)
        entry = each._asdict() | {"cell": readable(each.cell), "text": readable(text)}
        entry["lanes"] = lanes
        if (size := len(json.dumps(entry)) + _INDENTS) <= room:
            room -= size
            lines.append(entry)
    return {"kernelbook": {"lines": lines}}
