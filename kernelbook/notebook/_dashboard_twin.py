"""What stands in for the dashboard in a saved, exported or reopened notebook."""

from __future__ import annotations

from html import escape

from kernelbook.notebook._dashboard_figures import LIVE_VIEWS, Figures, Row, Table
from kernelbook.notebook._output import NO_FORMULAS, html_table, text_table
from kernelbook.notebook._static_twin import still_html
from kernelbook.profiler._spans import readable

_MOST_ROWS = 10
_OF_THE_MOMENT = ("launches/s", "copies/s")


def twin_of(figures: Figures, key: str, *, is_stopped: bool, problem: str = "") -> dict[str, str]:
    """An output's data. `key` names it for the live dashboard, which hides it."""
    rows = [Row([each.device, each.name, each.in_use, each.peak]) for each in figures.devices]
    memory = Table("Memory", ["device", "name", "in use", "peak"], 2, rows)
    totals = [table for table in figures.tables if table.title != LIVE_VIEWS]
    tables = [_abridged(table) for table in (*totals, memory) if table.rows]
    title = f"GPU dashboard, {'stopped after' if is_stopped else 'totals of'} {figures.span}"
    notes = [note for note in (readable(problem), figures.warning, *figures.notes) if note]
    if not totals:
        notes.insert(0, "Nothing was launched, copied or compiled.")
    text = "\n\n".join([title, *map(_as_text, tables), *notes])
    html = NO_FORMULAS.format(
        f"<b>{escape(title)}</b>"
        + "".join(map(_as_html, tables))
        + "".join(f'<div style="opacity:0.75">{escape(note)}</div>' for note in notes)
    )
    return {"text/plain": text, "text/html": still_html(key, html)}


def _abridged(table: Table) -> Table:
    kept = [n for n, heading in enumerate(table.headings) if heading not in _OF_THE_MOMENT]
    rows = [Row([row.cells[n] for n in kept]) for row in table.rows[:_MOST_ROWS]]
    left_out = table.left_out + len(table.rows) - len(rows)
    title = f"{table.title} ({left_out:,} more are left out)" if left_out else table.title
    return Table(title, [table.headings[n] for n in kept], table.texts, rows)


def _right(table: Table) -> list[bool]:
    return [n >= table.texts for n in range(len(table.headings))]


def _as_text(table: Table) -> str:
    lines = [table.headings, *(row.cells for row in table.rows)]
    return f"{table.title}\n{text_table(lines, _right(table))}"


def _as_html(table: Table) -> str:
    body = html_table(table.headings, [row.cells for row in table.rows], _right(table))
    return f'<div style="margin-top:0.6em">{escape(table.title)}</div>{body}'
