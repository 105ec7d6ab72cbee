"""Lays charts out as a plotly figure that suits a light page and a dark one."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

from kernelbook.profiler import _charts, _roofline
from kernelbook.profiler._charts import GREY, Chart, Settings, as_text
from kernelbook.profiler._data import ProfileData
from kernelbook.profiler._totals import totals

_CHARTS = {
    "kernels": _charts.kernels,
    "distribution": _charts.distribution,
    "transfers": _charts.transfers,
    "memory": _charts.memory,
    "roofline": _roofline.roofline,
    "ranks": _charts.ranks,
}
_CLEAR = "rgba(0,0,0,0)"
_AXIS = {
    "gridcolor": "rgba(128,128,128,0.22)", "zeroline": False, "automargin": True,
    "ticks": "outside", "ticklen": 4, "tickcolor": _CLEAR,
}  # fmt: skip
_NOTE_LETTERS = 76
# In pixels.
_TITLE, _NOTE, _BELOW, _TOP, _LEGEND_ROW = 28, 16, 62, 24, 20


def figure(data: ProfileData, kind: str | None = None) -> Any:
    """One chart, or all of them, one under the other."""
    if kind is not None and (not isinstance(kind, str) or kind not in _CHARTS):
        kinds = ", ".join(map(repr, _CHARTS))
        raise ValueError(
            f"there is no figure {kind!r}; choose from {kinds}, or leave it out for all"
        )
    from plotly.graph_objects import Figure

    sums = totals(data)
    names = [kind] if kind else [name for name in _CHARTS if data.ranks or name != "ranks"]
    charts = [_CHARTS[name](data, sums) for name in names]
    if data.dropped:
        charts[0].notes.append(f"{data.dropped:,} events past the profile's limit are missing.")
    return Figure(*_stacked(charts))


def _note_lines(chart: Chart) -> list[str]:
    return [as_text(line) for note in chart.notes for line in textwrap.wrap(note, _NOTE_LETTERS)]


def _heading_height(chart: Chart) -> int:
    return _TITLE + _NOTE * len(_note_lines(chart))


def _body_height(chart: Chart) -> int:
    entries = sum(bool(trace.get("showlegend")) for trace in chart.traces)
    return max(chart.height, _LEGEND_ROW * entries) + _BELOW if chart.traces else _NOTE


def _stacked(charts: Sequence[Chart]) -> tuple[list[Settings], Settings]:
    height = sum(_heading_height(chart) + _body_height(chart) for chart in charts)
    layout: Settings = {
        "template": "none", "paper_bgcolor": _CLEAR, "plot_bgcolor": _CLEAR,
        "font": {"color": GREY, "size": 12}, "hovermode": "closest",
        "modebar": {"bgcolor": _CLEAR, "color": GREY, "activecolor": GREY},
        "height": height + _TOP, "margin": {"t": _TOP, "b": 0, "l": 60, "r": 20},
        "xaxis": {"visible": False}, "yaxis": {"visible": False}, "annotations": [],
    }  # fmt: skip
    traces: list[Settings] = []
    top, drawn = height, 0
    for chart in charts:
        lines = [f"<b>{chart.title}</b>", *_note_lines(chart)]
        layout["annotations"].append({
            "text": "<br>".join(lines), "showarrow": False, "align": "left",
            "x": 0, "xref": "paper", "xanchor": "left",
            "y": top / height, "yref": "paper", "yanchor": "top",
        })  # fmt: skip
        top -= _heading_height(chart)
        bottom = top - _body_height(chart)
        if chart.traces:
            drawn += 1
            n = str(drawn) if drawn > 1 else ""
            domain = [(bottom + _BELOW) / height, top / height]
            layout[f"xaxis{n}"] = _axis(chart.x) | {"anchor": f"y{n}"}
            layout[f"yaxis{n}"] = _axis(chart.y) | {"anchor": f"x{n}", "domain": domain}
            layout[f"legend{n}"] = {"x": 1.01, "y": domain[1], "yanchor": "top"}
            own = {"xaxis": f"x{n}", "yaxis": f"y{n}", "legend": f"legend{n}", "showlegend": False}
            traces += [own | trace for trace in chart.traces]
        top = bottom
    return traces, layout | {"showlegend": True}


def _axis(settings: Settings) -> Settings:
    axis = _AXIS | settings | {"title": {"text": settings.get("title", ""), "standoff": 6}}
    if settings.get("type") == "log":
        axis |= {"tickformat": ",~r", "nticks": 6}
    return axis
