"""The roofline: each kernel's speed against the most that its device allows."""

from __future__ import annotations

import math
from collections.abc import Sequence

from kernelbook.profiler._ceilings import add_ceilings
from kernelbook.profiler._charts import (
    DEVICE_COLOURS,
    MOST_ROWS,
    Chart,
    Settings,
    as_text,
    label_of,
    short,
)
from kernelbook.profiler._data import ProfileData
from kernelbook.profiler._spans import colour_of
from kernelbook.profiler._totals import Total

_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "star")


def roofline(data: ProfileData, totals: Sequence[Total]) -> Chart:
    chart = Chart("Roofline", height=320)
    launched = [row for row in totals if row.kind == "launch"]
    placed = [row for row in launched if row.gflop_per_s > 0 and row.bytes > 0]
    unknown = [row for row in launched if math.isnan(row.flops)]
    shown, explained = placed[:MOST_ROWS], {row[:3] for row in placed + unknown}
    if not launched:
        chart.notes.append("No kernel was launched in this profile.")
    if unknown:
        chart.notes.append(
            f"The data decides how much is computed by {_names(unknown)}: count it with "
            "--profile-lines or kb.profile(lines=True)."
        )
    if others := [row for row in launched if row[:3] not in explained]:
        chart.notes.append(f"No floating-point work on arrays was timed in {_names(others)}.")
    if placed[MOST_ROWS:]:
        chart.notes.append(f"Not shown: {_names(placed[MOST_ROWS:])}.")
    if not shown:
        return chart

    roofs: dict[str, tuple[float, float]] = {}
    for device in dict.fromkeys(row.device for row in shown):
        if reason := add_ceilings(data, device):
            chart.notes.append(f"No ceilings for {short(device)}: {reason[:200].rstrip('.')}.")
        else:
            facts = data.devices[device]
            assert facts.peak_gflops and facts.peak_gb_per_s
            roofs[device] = facts.peak_gflops, facts.peak_gb_per_s
    marks = [row.flops / row.bytes for row in shown] + [
        top / slope for top, slope in roofs.values()
    ]
    left, right = min(marks) / 4, max(marks) * 4
    for number, (device, (top, slope)) in enumerate(roofs.items()):
        name = f"{as_text(short(device))}<br>{_rounded(slope)} GB/s<br>{_rounded(top)} GFLOP/s"
        chart.traces.append({
            "type": "scatter", "mode": "lines", "name": name, "showlegend": True,
            "x": [left, top / slope, right], "y": [left * slope, top, top],
            "line": {"color": DEVICE_COLOURS[number % len(DEVICE_COLOURS)]},
            "hovertext": name, "hoverinfo": "text",
        })  # fmt: skip
    chart.traces += [_point(n, row, shown, roofs.get(row.device)) for n, row in enumerate(shown)]
    if any(row.flops_basis == "at most" for row in shown):
        chart.notes.append("A hollow mark is an upper bound, as some work lies behind branches.")
    if data.ranks:
        chart.notes.append("A mark is one rank's speed. Ranks on one device share its ceilings.")
    if any(row.device in roofs and row.gb_per_s > roofs[row.device][1] for row in shown):
        chart.notes.append("A kernel above the slope finds its data in a cache.")
    chart.x = {"title": "FLOP for each byte of its arrays", "type": "log"}
    chart.y = {"title": "GFLOP/s", "type": "log"}
    return chart


def _point(
    number: int, row: Total, rows: Sequence[Total], roof: tuple[float, float] | None
) -> Settings:
    label, intensity = label_of(row, rows), row.flops / row.bytes
    tip = f"{label}<br>{_rounded(row.gflop_per_s)} GFLOP/s, {_rounded(row.gb_per_s)} GB/s"
    if roof:
        top, slope = roof
        most, limit = min((top, "arithmetic"), (slope * intensity, "memory"))
        tip += f"<br>{row.gflop_per_s / most:.0%} of what {limit} allows"
    symbol = _SYMBOLS[number % len(_SYMBOLS)] + "-open" * (row.flops_basis == "at most")
    colour = colour_of(row.kind, row.name)
    return {
        "type": "scatter", "mode": "markers", "name": label, "showlegend": True,
        "x": [intensity], "y": [row.gflop_per_s], "hovertext": tip, "hoverinfo": "text",
        "marker": {
            "size": 11, "symbol": symbol, "color": colour, "line": {"width": 2, "color": colour}
        },
    }  # fmt: skip


def _rounded(number: float) -> str:
    return f"{number:.3g}" if number < 999 else f"{number:,.0f}"


def _names(rows: Sequence[Total]) -> str:
    names = list(dict.fromkeys(short(row.name) for row in rows))
    return ", ".join(names[:3]) + f" and {len(names) - 3:,} more" * (len(names) > 3)
