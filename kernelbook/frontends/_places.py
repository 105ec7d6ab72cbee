"""Names the places that code comes from: a file, or a cell if a notebook claims it."""

from __future__ import annotations

import linecache
from collections.abc import Callable
from typing import Any

from kernelbook.ir._source import Source

CellNamer = Callable[[str], tuple[str, int] | None]
"""From a code object's file name to a label such as `Cell In[3]`, and the number of lines that
the editor shows above the first one that Python saw. None if it is not a cell."""

cell_namers: list[CellNamer] = []


def read_source(filename: str, module_globals: dict[str, Any] | None = None) -> Source:
    lines = linecache.getlines(filename, module_globals)
    for namer in cell_namers:
        if (named := namer(filename)) is not None:
            return Source(named[0], lines, named[1])
    return Source(f'File "{filename}"', lines)
