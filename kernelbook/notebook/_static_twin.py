"""The output that stands in for a widget in a saved, exported or reopened notebook.

It is an output of its own, because updating the output that holds a widget rebuilds the widget.
The widget hides it once the kernel has answered.
"""

from __future__ import annotations

from typing import Any

from kernelbook.notebook._output import show_object

# Without its model, the widget's output above holds only JupyterLab's complaint, as bare text.
_STYLE = (
    "<style>.jp-OutputArea-child:has(>.jp-OutputArea-output.lm-Panel):has(+* .kb-still)"
    ":not(:has(>.jp-OutputArea-output>*)){display:none}</style>"
)


def still_html(key: str, html: str) -> str:
    return f'<div class="kb-still kb-still-{key}">{_STYLE}{html}</div>'


def show_widget(widget: Any) -> None:
    """Where widgets are not shown, the still speaks for both outputs."""
    bundle = widget._repr_mimebundle_()
    data = bundle[0] if isinstance(bundle, tuple) else bundle  # anywidget's comes with metadata.
    show_object(data | {"text/plain": ""}, raw=True)


def show_with_still(
    widget: Any, key: str, text: str, html: str, metadata: dict[str, Any] | None = None
) -> None:
    show_widget(widget)
    bundle = {"text/plain": text, "text/html": still_html(key, html)}
    show_object(bundle, raw=True, metadata=metadata)
