"""The picture that stands in for a live view in a saved, exported or reopened notebook."""

from __future__ import annotations

import base64
import io
from html import escape
from typing import Any

from IPython import display

from kernelbook.notebook._static_twin import still_html

_LARGEST_PNG = 256 * 1024
"""A larger one becomes a JPEG, as the notebook holds each still twice."""
_SMALLEST_SIDE = 384


def displayed_width(size: tuple[int, int]) -> int:
    """A small view is enlarged by a whole factor, so that its pixels stay square."""
    return size[0] * max(1, _SMALLEST_SIDE // max(size))


def publish_still(
    data: bytes, mime: str, size: tuple[int, int], text: str, key: str, *, is_update: bool = False
) -> None:
    """`key` names the output, for later updates and for the viewer, which hides it."""
    if mime == "image/png" and len(data) > _LARGEST_PNG:
        data, mime = _as_jpeg(data), "image/jpeg"
    encoded = base64.b64encode(data).decode()
    width = displayed_width(size)
    sharp = ";image-rendering:pixelated" if width > size[0] else ""
    image = (
        f'<img src="data:{mime};base64,{encoded}" '
        f'alt="{escape(text)}" width="{width}" style="max-width:100%;margin:0{sharp}">'
    )
    publish: Any = display.display
    publish(
        {"text/plain": text, "text/html": still_html(key, image), mime: encoded},
        raw=True,
        metadata={"kernelbook": {"still": key}},
        display_id=key,
        update=is_update,
    )


def _as_jpeg(png: bytes) -> bytes:
    from PIL import Image

    file = io.BytesIO()
    Image.open(io.BytesIO(png)).convert("RGB").save(file, "JPEG", quality=92)
    return file.getvalue()
