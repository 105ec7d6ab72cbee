"""Rows as Markdown and as JSON."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict

from benchmarks.row import OURS, Figure, Row

_COLUMNS = {
    "suite": "---",
    "benchmark": "---",
    "size": "--:",
    OURS: "--:",
    "fastest peer": "---",
    "its time": "--:",
    "ratio": "--:",
    "target": "--:",
    "verdict": "---",
    "other peers, notes": "---",
}


def as_markdown(facts: Mapping[str, str], rows: Sequence[Row]) -> str:
    return "\n".join(
        [
            *(f"- {name}: {value}" for name, value in facts.items()),
            "",
            "Times are medians. The ratio is kernelbook's time over the peer's: lower is better.",
            "",
            _line(_COLUMNS),
            _line(_COLUMNS.values()),
            *(_line(_cells(row)) for row in rows),
        ]
    )


def as_json(facts: Mapping[str, str], rows: Sequence[Row]) -> str:
    records = [
        asdict(row) | {"seconds": row.seconds, "ratio": row.ratio, "verdict": row.verdict}
        for row in rows
    ]
    return json.dumps({"machine": facts, "rows": records}, indent=2) + "\n"


def progress(row: Row) -> str:
    times = ", ".join(f"{name} {_duration(time)}" for name, time in row.seconds.items())
    figure = f"{_amount(row.figure)}. " if row.figure else ""
    return f"{row.suite} {row.name}: {row.verdict}. {figure}{times}"


def _cells(row: Row) -> list[str]:
    times = {name: _duration(time) for name, time in row.seconds.items()}
    ours = times.pop(OURS, "")
    peer = row.fastest_peer or ""
    theirs = times.pop(peer, "")
    others = [f"{name} {time}" for name, time in times.items()]
    return [
        row.suite,
        row.name,
        row.size,
        _amount(row.figure) if row.figure else ours,
        peer,
        theirs,
        "" if row.ratio is None else f"{row.ratio:.3f}",
        _target(row),
        f"**{row.verdict}**" if row.verdict in ("missed", "failed") else row.verdict,
        "; ".join([*others, *row.notes, *row.errors]),
    ]


def _amount(figure: Figure) -> str:
    digits = 2 if abs(figure.value) < 3 else 1
    return f"{round(figure.value, digits) or 0:,.10g} {figure.unit}"


def _target(row: Row) -> str:
    if row.figure and row.figure.at_least is not None:
        return f">= {row.figure.at_least:g}"
    if row.figure and row.figure.at_most is not None:
        return f"<= {row.figure.at_most:g}"
    return "" if row.target is None else f"<= {row.target:.3f}"


def _line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _duration(seconds: float) -> str:
    value, unit = (seconds * 1e6, "µs") if seconds < 1e-3 else (seconds * 1e3, "ms")
    decimals = 2 if value < 10 else 1 if value < 100 else 0
    return f"{value:.{decimals}f} {unit}"
