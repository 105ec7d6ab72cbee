"""`kb.show`: a still picture, handed to whatever can display it."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelbook.display._colour_maps import ColourMap
from kernelbook.display._pixels import NAN_COLOUR, Look, Pixels, pixels_of

_LONGEST_SIDE = 2048
"""More would not fit on a screen, and would add tens of megabytes to a notebook."""


@dataclass(frozen=True)
class Still:
    png: bytes
    size: tuple[int, int]
    description: str


viewers: list[Callable[[Still], None]] = []
"""The latest one displays stills. A notebook adds itself."""


def show(
    array: Any,
    cmap: ColourMap | None = None,
    range: tuple[float, float] | None = None,
    tonemap: bool = False,
) -> None:
    """Displays a host or device array of shape (h, w), (h, w, 3) or (h, w, 4). Row 0 is the top.

    Floats are clipped to 0..1, uint8 runs to 255, and NaN is magenta. Outside a notebook the
    picture goes to a temporary PNG file, whose path is printed.

    `cmap` colours an (h, w) array: "viridis", "magma", "inferno", "plasma", "coolwarm" or "grey".
    `range` is the values at the two ends of the scale. With `cmap`, and for (h, w) integers other
    than uint8, it defaults to the least and greatest finite values.
    `tonemap=True` takes linear radiance through a film curve to sRGB.
    """
    still = still_of(pixels_of(array, Look(cmap, range, tonemap)))
    (viewers[-1] if viewers else _save)(still)


def still_of(pixels: Pixels) -> Still:
    from PIL import Image  # Not at the top: headless machines may lack it, and it is slow to load.

    image = Image.fromarray(np.ascontiguousarray(pixels.colours))
    description = f"a picture of {image.width} × {image.height} pixels"
    if nans := int(pixels.is_nan.sum()):
        description += f", {nans:,} of them NaN (magenta)"
    if (factor := -(-max(image.size) // _LONGEST_SIDE)) > 1:
        # Averaging would wash out a lone NaN, which is the one that needs finding.
        reduced = np.array(image.reduce(factor))
        rows, columns = np.nonzero(pixels.is_nan)
        reduced[rows // factor, columns // factor] = NAN_COLOUR[: reduced.shape[2]]
        image = Image.fromarray(reduced)
        description += f", at 1/{factor} of its size"
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=3)
    return Still(file.getvalue(), image.size, description)


def _save(still: Still) -> None:
    with tempfile.NamedTemporaryFile(prefix="kernelbook-", suffix=".png", delete=False) as file:
        file.write(still.png)
    print(f"Saved {still.description}: {file.name}")
