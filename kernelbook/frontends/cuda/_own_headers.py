"""The headers of the user's own that a text includes, whose host code has to be left out too."""

from __future__ import annotations

import re
from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path

from kernelbook._errors import CompileError
from kernelbook.frontends.cuda._text import Text
from kernelbook.ir._source import Source

_FOLDER = re.compile(r"^(?:-I|--include-path)[=\n]?(.+)", re.MULTILINE)
_MOST = 100


def own_headers(text: Text, options: Sequence[str], replaced: Container[str]) -> dict[str, Text]:
    """By the names that they are included by. Any that cannot be read is left to the compiler."""
    folders = [".", *_FOLDER.findall("\n".join(options))]
    found: dict[str, Text] = {}
    waiting = list(text.includes)
    while waiting and len(found) < _MOST:
        if (name := waiting.pop()) in found or name in replaced:
            continue
        with suppress(OSError, StopIteration, CompileError):
            path = next(each for folder in folders if (each := Path(folder, name)).is_file())
            found[name] = Text(path.read_text("utf-8", "replace"), Source(str(path), []))
            waiting += found[name].includes
    return found
