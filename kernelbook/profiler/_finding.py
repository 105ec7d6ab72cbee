"""One piece of advice, and how a list of them is shown."""

from __future__ import annotations

import html
import re
import textwrap
from dataclasses import dataclass

_NOTHING = "Nothing in this profile stands out as worth fixing."


@dataclass(frozen=True)
class Advice:
    """Something that a profile shows to be slow, and what to do about it."""

    kind: str
    """`upload`, `wait`, `launches`, `compile`, `group`, `divergence`, `stride`, `software` or
    `imbalance`."""
    finding: str
    fix: str
    cell: str
    line: int
    cost_us: float
    """An estimate of the most that the fix can save."""

    def __str__(self) -> str:
        return f"{_heading(self)}: {self.finding} {self.fix}"


class AdviceList(list[Advice]):
    """Advice, the costliest first."""

    def __repr__(self) -> str:
        paragraphs = (
            textwrap.fill(f"{number}. {each}", 100, subsequent_indent="   ", break_on_hyphens=False)
            for number, each in enumerate(self, 1)
        )
        return "\n\n".join(paragraphs) or _NOTHING

    def _repr_pretty_(self, printer: object, cycle: bool) -> None:
        printer.text(repr(self))  # type: ignore[attr-defined]

    def _repr_html_(self) -> str:
        items = "".join(
            f'<li style="margin-bottom: 0.7em"><b>{html.escape(_heading(each))}</b><br>'
            f"{marked_up(each.finding)}<br><i>Fix:</i> {marked_up(each.fix)}</li>"
            for each in self
        )
        body = f"<ol>{items}</ol>" if self else _NOTHING
        return f'<div class="tex2jax_ignore mathjax_ignore" style="max-width: 60em">{body}</div>'


def _heading(advice: Advice) -> str:
    line = f"line {advice.line}" if advice.line else ""
    place = ", ".join(filter(None, (advice.cell, line)))
    return f"Could save up to {time_text(advice.cost_us)}" + f" at {place}" * bool(place)


def marked_up(text: str) -> str:
    return re.sub("`([^`]+)`", r"<code>\1</code>", html.escape(text))


def time_text(microseconds: float) -> str:
    return _scaled(microseconds, ("µs", "ms", "s"))


def size_text(nbytes: float) -> str:
    return _scaled(nbytes, ("B", "kB", "MB", "GB", "TB"))


def _scaled(amount: float, units: tuple[str, ...]) -> str:
    for unit in units[:-1]:
        if amount < 999.5:
            return f"{amount:.3g} {unit}"
        amount /= 1000
    return f"{amount:.3g} {units[-1]}" if amount < 999.5 else f"{amount:,.0f} {units[-1]}"
