"""Tables, code and pictures as HTML, each with a plain-text form.

Colours are JupyterLab's variables or translucent greys, so that they suit any theme.
"""

from __future__ import annotations

import base64
from collections.abc import Callable, Collection, Sequence
from html import escape
from typing import Any

from IPython import display

from kernelbook.display._show import Still
from kernelbook.profiler._finding import marked_up

_SMALLEST_SIDE = 256
_TOKEN_COLOURS = {
    "Comment": "comment", "Keyword": "keyword", "Literal": "number", "Name.Builtin": "builtin",
    "Name.Decorator": "meta",
}  # fmt: skip
_CODE_STYLE = (
    "max-height:28em;overflow:auto;margin:0.4em 0;padding:0.6em;white-space:pre;"
    "background:rgba(128,128,128,0.1)"
)
_NOTE_STYLE = "opacity:0.75;font-size:90%"
# Each class stops one generation of MathJax from reading `$…$` in a user's text as a formula.
NO_FORMULAS = '<div class="tex2jax_ignore mathjax_ignore">{}</div>'


show_object: Any = display.display


def _publish(bundle: dict[str, str]) -> None:
    show_object(bundle, raw=True)


def text_table(rows: Sequence[Sequence[str]], right: Sequence[bool]) -> str:
    """`right` says of each column whether it is aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = [">" if each else "<" for each in right]
    return "\n".join("  ".join(map("{:{}{}}".format, row, sides, widths)).rstrip() for row in rows)


def html_table(
    headings: Sequence[str],
    rows: Sequence[Sequence[str]],
    right: Sequence[bool],
    markup: Callable[[str], str] = escape,
) -> str:
    def line(row: Sequence[str], tag: str) -> str:
        cells = (
            f'<{tag} style="text-align:{"right" if r else "left"}">{markup(cell)}</{tag}>'
            for cell, r in zip(row, right, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    return (
        '<table style="margin:0.3em 0 0.6em;table-layout:auto">'
        f"<thead>{line(headings, 'th')}</thead>"
        f"<tbody>{''.join(line(row, 'td') for row in rows)}</tbody></table>"
    )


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
    table = html_table(headings, rows, right, marked_up)
    text = "\n".join(filter(None, [title, text_table([headings, *rows], right), note]))
    html = f'<b>{escape(title)}</b>{table}<div style="{_NOTE_STYLE}">{marked_up(note)}</div>'
    _publish({"text/plain": text, "text/html": NO_FORMULAS.format(html)})


def show_code(title: str, code: str, language: str) -> None:
    html = (
        f'<details open><summary style="cursor:pointer"><b>{escape(title)}</b></summary>'
        f'<pre style="{_CODE_STYLE}">{_highlighted(code, language)}</pre></details>'
    )
    _publish({"text/plain": f"{title}\n{code}", "text/html": NO_FORMULAS.format(html)})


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
