"""Tables, code and pictures as HTML, each with a plain-text form.

Colours are JupyterLab's variables or translucent greys, so that they suit any theme.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Collection, Sequence
from html import escape
from typing import Any

from IPython import display

from kernelbook.display._show import Still

_SMALLEST_SIDE = 256
_TOKEN_COLOURS = {
    "Comment": "comment", "Keyword": "keyword", "Literal": "number", "Name.Builtin": "builtin",
    "Name.Decorator": "meta",
}  # fmt: skip
_CODE_STYLE = (
    "max-height:28em;overflow:auto;margin:0.4em 0;padding:0.6em;white-space:pre;"
    "background:rgba(128,128,128,0.1)"
)
# Each class stops one generation of MathJax from reading `$…$` in a user's text as a formula.
_FRAME = '<div class="tex2jax_ignore mathjax_ignore">{}</div>'


show_object: Any = display.display


def _publish(bundle: dict[str, str]) -> None:
    show_object(bundle, raw=True)


def _marked_up(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))


def show_table(
    title: str,
    headings: Sequence[str],
    rows: Sequence[Sequence[str]],
    *,
    numeric: Collection[str] = (),
    note: str = "",
) -> None:
    """`numeric` names the columns that are aligned to the right."""
    right = [heading in numeric for heading in headings]
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]

    def as_text(row: Sequence[str]) -> str:
        cells = zip(row, widths, right, strict=True)
        return "  ".join(c.rjust(w) if r else c.ljust(w) for c, w, r in cells).rstrip()

    def as_html(row: Sequence[str], tag: str) -> str:
        cells = (
            f'<{tag} style="text-align:{"right" if r else "left"}">{_marked_up(cell)}</{tag}>'
            for cell, r in zip(row, right, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    text = "\n".join(filter(None, [title, as_text(headings), *map(as_text, rows), note]))
    html = (
        f'<b>{escape(title)}</b><table style="margin:0.3em 0 0.6em;table-layout:auto">'
        f"<thead>{as_html(headings, 'th')}</thead>"
        f"<tbody>{''.join(as_html(row, 'td') for row in rows)}</tbody></table>"
        f'<div style="opacity:0.75;font-size:90%">{_marked_up(note)}</div>'
    )
    _publish({"text/plain": text, "text/html": _FRAME.format(html)})


def show_code(title: str, code: str, language: str) -> None:
    html = (
        f'<details open><summary style="cursor:pointer"><b>{escape(title)}</b></summary>'
        f'<pre style="{_CODE_STYLE}">{_highlighted(code, language)}</pre></details>'
    )
    _publish({"text/plain": f"{title}\n{code}", "text/html": _FRAME.format(html)})


def _highlighted(code: str, language: str) -> str:
    from pygments.lexers import get_lexer_by_name  # type: ignore[import-untyped]

    pieces = []
    for token, text in get_lexer_by_name(language).get_tokens(code):
        kind = ".".join(token)
        colour = next((c for start, c in _TOKEN_COLOURS.items() if kind.startswith(start)), None)
        opening = f'<span style="color:var(--jp-mirror-editor-{colour}-color)">'
        pieces.append(f"{opening}{escape(text)}</span>" if colour else escape(text))
    return "".join(pieces)


def show_still(still: Still) -> None:
    data = base64.b64encode(still.png).decode()
    bundle = {"text/plain": f"<{still.description}>", "image/png": data}
    if (zoom := _SMALLEST_SIDE // max(still.size)) > 1:
        bundle["text/html"] = (
            f'<img src="data:image/png;base64,{data}" alt="{escape(still.description)}" '
            f'width="{zoom * still.size[0]}" style="image-rendering:pixelated">'
        )
    _publish(bundle)


def duration(seconds: float) -> str:
    for unit, size in (("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:,.2f} s"


def size_in_bytes(count: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if count >> shift:
            return f"{count / (1 << shift):,.1f} {unit}"
    return f"{count} B"
