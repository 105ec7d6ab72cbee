"""What `kb.wgsl` and `kb.cuda` return."""

from __future__ import annotations

import itertools
import keyword
import sys
import unicodedata
from collections.abc import Container, Iterator, Mapping
from typing import Any

from kernelbook._errors import kind_of
from kernelbook.frontends._complaints import suggestion
from kernelbook.frontends._places import read_source
from kernelbook.ir._source import Source
from kernelbook.runtime._kernel import Kernel

_numbers = itertools.count(1)


class Module:
    """The kernels of a WGSL or CUDA C++ text, as attributes. Iterating gives them in its order."""

    def __init__(self, kernels: Mapping[str, Kernel]) -> None:
        vars(self).update({python_name(name, kernels): each for name, each in kernels.items()})

    def __getattr__(self, name: str) -> Any:
        fix = suggestion(name, vars(self), f"It has {', '.join(vars(self)) or 'none'}.")
        raise AttributeError(f"this module has no kernel `{name}`. {fix}")

    def __iter__(self) -> Iterator[Kernel]:
        return iter(vars(self).values())

    def __repr__(self) -> str:
        return f"<module of kernels: {', '.join(vars(self)) or 'none'}>"


def python_name(name: str, taken: Container[str] = ()) -> str:
    """As Python's parser would read it, and with a `_` after a keyword such as `in`."""
    spelled = unicodedata.normalize("NFKC", name)
    while keyword.iskeyword(spelled) or (spelled != name and spelled in taken):
        spelled += "_"
    return spelled


def source_of(text: Any, function: str, language: str) -> Source:
    """Of the text that the caller's caller passed to `kb.{function}`."""
    if not isinstance(text, str):
        fix = "; read it with `.read_text()`" * hasattr(text, "read_text")
        fix += "; decode it first" * isinstance(text, bytes)
        raise TypeError(f"`kb.{function}` takes {language} as a str, not {kind_of(text)}{fix}")
    caller = sys._getframe(2)
    around = read_source(caller.f_code.co_filename, caller.f_globals)
    written = "".join(around.lines)
    if text.strip() and written.count(text) == 1:
        return text_in(around, text, written.count("\n", 0, written.index(text)))
    return Source(f"{language} text {next(_numbers)}", _lines_of(text))


def text_in(whole: Source, text: str, lines_above: int) -> Source:
    return Source(whole.label, _lines_of(text), whole.line_offset + lines_above, whole)


def _lines_of(text: str) -> list[str]:
    return [line + "\n" for line in text.split("\n")]
