"""Colour maps, as tables of 256 colours."""

from __future__ import annotations

import difflib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

ColourMap = str | Callable[[Any], Any]

# Evenly spaced samples. viridis, magma, inferno and plasma are by Nathaniel Smith, Stéfan van der
# Walt and Eric Firing (CC0); coolwarm is Kenneth Moreland's.
_STOPS = {
    "grey": "000000 ffffff",
    "viridis": "440154 482878 3e4989 31688e 26828e 1f9e89 35b779 6ece58 b5de2b fde725",
    "magma": "000004 180f3d 440f76 721f81 9e2f7f cd4071 f1605d fd9668 feca8d fcfdbf",
    "inferno": "000004 1b0c41 4a0c6b 781c6d a52c60 cf4446 ed6925 fb9b06 f7d13d fcffa4",
    "plasma": "0d0887 46039f 7201a8 9c179e bd3786 d8576b ed7953 fb9f3a fdca26 f0f921",
    "coolwarm": "3b4cc0 6282ea 8db0fe b8d0f9 dddddd f5c4ad f49a7b de604d b40426",
}
_LEVELS = 256


def table_of(cmap: ColourMap) -> NDArray[np.uint8]:
    """From a name, or from a function of 0..1 such as one of Matplotlib's maps."""
    levels = np.linspace(0, 1, _LEVELS)
    if callable(cmap):
        colours = np.asarray(cmap(levels), float)
        if colours.shape not in ((_LEVELS, 3), (_LEVELS, 4)):
            raise ValueError(
                f"`cmap` must turn n values into (n, 3) colours, but {_LEVELS} gave {colours.shape}"
            )
        colours = 255 * colours[:, :3].clip(0, 1)
    else:
        stops = _stops_of(cmap)
        places = np.linspace(0, 1, len(stops))
        colours = np.stack([np.interp(levels, places, channel) for channel in stops.T], axis=1)
    return colours.round().astype(np.uint8)


def _stops_of(given: str) -> NDArray[np.uint8]:
    if not isinstance(given, str):
        raise TypeError(f"`cmap` must be a name, such as 'viridis', not {given!r}")
    name = given.lower().removesuffix("_r").replace("gray", "grey")
    if name not in _STOPS:
        close = difflib.get_close_matches(name, _STOPS, n=1)
        hint = f"Did you mean {close[0]!r}? " if close else ""
        raise ValueError(
            f"there is no colour map {given!r}\n"
            f"{hint}They are {', '.join(_STOPS)}; `_r` after a name reverses it."
        )
    stops = np.frombuffer(bytes.fromhex(_STOPS[name]), np.uint8).reshape(-1, 3)
    return stops[::-1] if given.lower().endswith("_r") else stops
