"""What a profile's display says around its timeline, in the widget, the page and the still.

`profiler_ui/src/profile/report.ts` reads what this writes.
"""

from __future__ import annotations

import ast
import math
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kernelbook.profiler._advice import Advice, advice
from kernelbook.profiler._data import ProfileData, shown_kind
from kernelbook.profiler._finding import size_text, time_text
from kernelbook.profiler._ranks import USES, RankTotal, rank_totals
from kernelbook.profiler._spans import Spans, colour_of, lay_out, readable
from kernelbook.profiler._totals import Total, totals

HEADINGS = ("name", "kind", "device", "calls", "total", "median", "share", "GB/s", "GFLOP/s")
RANK_HEADINGS = ("rank", "machine", "device", "total", *USES, "exchanged")
TEXT_COLUMNS = 3
ABOUT_COUNTS = (
    "These are counts, not times: how often a line ran, the bytes it loaded and stored, and the "
    "share of lanes that were active. All times come from the uninstrumented run."
)
_MOST_TOTALS = 8
_MAGIC = re.compile(r"get_ipython\(\)\.(run_line_magic|system|getoutput)\((['\"].*['\"])\)$")


class Heat(NamedTuple):
    """One line of source, summed over all kernels."""

    cell: str
    line: int
    executions: int
    bytes: int
    lanes: float | None

    @property
    def texts(self) -> tuple[str, str, str]:
        lanes = "" if self.lanes is None else f"{self.lanes:.0%}"
        return _short(self.executions), size_text(self.bytes) if self.bytes else "", lanes


@dataclass(frozen=True)
class Report:
    data: ProfileData
    spans: Spans
    sources: dict[str, list[str]]
    """First the cell whose calls took the most time."""
    heat: list[Heat]
    """Hottest first."""
    summary: list[tuple[str, ...]]
    advice: list[Advice]
    notes: list[str]
    ranks: list[tuple[str, ...]]

    def text_at(self, cell: str, line: int) -> str | None:
        lines = self.sources.get(cell, [])
        return lines[line - 1] if 0 < line <= len(lines) else None

    def warmth(self) -> dict[Heat, tuple[float, float, float]]:
        """From 0 to 1, for each of a line's figures. Idle lanes are what is hot about lanes."""
        runs = max((each.executions for each in self.heat), default=0) or 1
        moved = max((each.bytes for each in self.heat), default=0) or 1
        return {
            each: (each.executions / runs, each.bytes / moved, 1 - (each.lanes or 1))
            for each in self.heat
        }

    def pack(self) -> tuple[dict[str, Any], bytes]:
        """A header for JSON, and the spans' columns."""
        spans, columns = self.spans.pack()
        header = {
            "sources": list(self.sources.items()),
            "kernels": [(k.name, k.cell, k.first_line, k.last_line) for k in self.data.kernels],
            "heat": [
                (each.cell, each.line, each.texts, (each.executions, each.bytes), warmth)
                for each, warmth in self.warmth().items()
            ],
            "aboutCounts": ABOUT_COUNTS,
            "headings": HEADINGS,
            "summary": [(colour_of(row[1], row[0]), row) for row in self.summary],
            "advice": [(a.finding, a.fix, a.cell, a.line) for a in self.advice],
            "notes": self.notes,
        }
        if self.ranks:
            header["ranks"] = [RANK_HEADINGS, *self.ranks]
        return _for_json(header) | {"spans": spans}, columns


def report_of(data: ProfileData) -> Report:
    spans, rows = lay_out(data), totals(data)
    notes = list(data.notes)
    if data.dropped:
        lost = "1 event was" if data.dropped == 1 else f"{data.dropped:,} events were"
        notes.insert(0, f"{lost} dropped at the limit. `kb.profile(limit=...)` keeps more.")
    if len(rows) > _MOST_TOTALS:
        notes.append(
            f"The table has the {_MOST_TOTALS} longest of {len(rows):,} rows; the profile's "
            "`summary()` has them all."
        )
    if any(total.ranks > 1 for total in rows[:_MOST_TOTALS]):
        notes.append(
            "A name's calls and total are of all ranks; its share and speed are their mean."
        )
    summary = [_row(total) for total in rows[:_MOST_TOTALS]]
    ranks = [_rank_row(total) for total in rank_totals(data)]
    sources = _sources(data, spans)
    return Report(data, spans, sources, _heat(data), summary, advice(data), notes, ranks)


def _sources(data: ProfileData, spans: Spans) -> dict[str, list[str]]:
    times: dict[str, float] = dict.fromkeys(data.sources, 0.0)
    for label, time in zip(spans.labels, np.bincount(spans.label, spans.duration), strict=True):
        if label.cell in times and label.kind != "compile":
            times[label.cell] += time
    # Not `splitlines`, which also breaks at characters that Python's source does not.
    return {
        cell: [
            _MAGIC.sub(_as_typed, line) if cell.startswith("In[") else line
            for line in re.split(r"\r\n?|\n", data.sources[cell].rstrip("\r\n"))
        ]
        for cell in sorted(times, key=lambda cell: -times[cell])
    }


def _as_typed(call: re.Match[str]) -> str:
    """IPython keeps a cell's source with its magics already turned into calls."""
    with suppress(SyntaxError, ValueError, TypeError, RecursionError):
        words = " ".join(ast.literal_eval(f"[{call[2]}]")).rstrip()
        if words.isprintable():
            return ("%" if call[1] == "run_line_magic" else "!") + words
    return call[0]


def _heat(data: ProfileData) -> list[Heat]:
    sums: dict[tuple[str, int], Counter[str]] = {}
    for each in data.lines or ():
        told = each.executions if each.lane_slots else 0
        sums.setdefault((each.cell, each.line), Counter()).update(
            runs=each.executions, moved=each.bytes, told=told, slots=each.lane_slots
        )
    heat = [
        Heat(*place, n["runs"], n["moved"], n["told"] / n["slots"] if n["slots"] else None)
        for place, n in sums.items()
    ]
    return sorted(heat, key=lambda each: (-each.executions, -each.bytes))


def _row(total: Total) -> tuple[str, ...]:
    bound = "≤ " if total.flops_basis == "at most" else ""
    return (
        total.name,
        shown_kind(total.kind, total.device),
        total.device,
        f"{total.calls:,}",
        time_text(total.total_us),
        time_text(total.median_us),
        "" if math.isnan(total.share) else f"{total.share:.1%}",
        _rate(total.gb_per_s),
        _rate(total.gflop_per_s, bound),
    )


def _rank_row(total: RankTotal) -> tuple[str, ...]:
    times = (time_text(time) if time else "" for time in (total.total_us, *total.uses))
    moved = size_text(total.communication_bytes) if total.communication_bytes else ""
    return str(total.rank), total.machine, total.device, *times, moved


def _rate(value: float, prefix: str = "") -> str:
    if not value > 0:
        return ""
    return f"{prefix}{value:,.0f}" if value >= 100 else f"{prefix}{value:.3g}"


def _short(count: float) -> str:
    for unit in ("", "k", "M", "G"):
        if count < 999.5:
            return f"{count:.3g}{unit}"
        count /= 1000
    return f"{count:.3g}T"


def _for_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _for_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(each) for each in value]
    return readable(value) if isinstance(value, str) else value
