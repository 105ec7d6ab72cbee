"""Makes functions, classes, kernels and arrays again in the process that they were sent to.

What arrives twice is one object, so that nothing is compiled anew and `isinstance` holds.
"""

from __future__ import annotations

import builtins
import functools
import linecache
import marshal
import sys
import uuid
from collections import deque
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.arrays._creation import element_of
from kernelbook.frontends._places import cell_namers
from kernelbook.ir._source import Source
from kernelbook.lang._annotations import StructDefinition
from kernelbook.runtime._discovery import find_device
from kernelbook.runtime._kernel import Kernel
from kernelbook.runtime._scope import device as current_device
from kernelbook.runtime._scope import scoped

_tokens: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
_objects: WeakValueDictionary[str, Any] = WeakValueDictionary()
_recent_kernels: deque[Kernel] = deque(maxlen=32)
"""Those that came as arguments have no variable to keep them."""
_places: dict[str, Source] = {}


def main_namespace() -> dict[str, Any]:
    """The notebook's variables, the script's, or the rank's."""
    return vars(sys.modules["__main__"])


def token_of(thing: Any) -> str:
    if (token := _tokens.get(thing)) is None:
        token = _tokens[thing] = uuid.uuid4().hex
        _objects[token] = thing
    return token


def _once(token: str, make: Callable[[], Any]) -> Any:
    if (thing := _objects.get(token)) is None:
        thing = _objects[token] = make()
        _tokens[thing] = token
        _copies[thing] = True
    return thing


_copies: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()
"""Only these take the state that comes with them: an original that comes home stays as it is."""


def _name_of_place(filename: str) -> tuple[str, int] | None:
    source = _places.get(filename)
    return None if source is None else (source.label, source.line_offset)


def note_source(filename: str, source: Source) -> None:
    """So that compilers and tracebacks read the cell as they would where it was written."""
    if _name_of_place not in cell_namers:
        cell_namers.insert(0, _name_of_place)
    _places[filename] = source
    linecache.cache[filename] = sum(map(len, source.lines)), None, list(source.lines), filename


def function(token: str, code: bytes, source: Source, module: dict[str, Any] | None) -> Any:
    """`module` stands in for its globals, unless those are the main ones."""

    def make() -> FunctionType:
        loaded = marshal.loads(code)
        if source.lines and not (source.label.startswith("File") and _is_here(loaded, source)):
            note_source(loaded.co_filename, source)
        names = main_namespace() if module is None else module
        names.setdefault("__builtins__", builtins)
        cells = tuple(CellType() for _ in loaded.co_freevars)
        return FunctionType(loaded, names, closure=cells)

    return _once(token, make)


def _is_here(code: Any, source: Source) -> bool:
    return linecache.getlines(code.co_filename) == list(source.lines)


def fill_function(made: FunctionType, state: tuple[Any, ...]) -> None:
    if made not in _copies:
        return
    members, attributes, cells, names, absent = state
    for name, value in members.items():
        setattr(made, name, value)
    vars(made).update(attributes)
    for number, value in cells.items():
        (made.__closure__ or ())[number].cell_contents = value
    own = main_namespace()
    made.__globals__.update({name: own[name] for name in absent if name in own} | names)


def cached(wrapped: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(wrapped)


def class_(token: str, make: Callable[..., type], arguments: tuple[Any, ...]) -> Any:
    return _once(token, lambda: make(*arguments))


_attributes: WeakKeyDictionary[type, set[str]] = WeakKeyDictionary()
"""Those that each class last came with."""


def fill_class(made: type, state: tuple[Callable[..., Any], Any]) -> None:
    if made in _copies:
        fill, members = state
        attributes = set(members[0])
        for name in (_attributes.get(made, attributes) - attributes) & vars(made).keys():
            delattr(made, name)
        fill(made, members)
        _attributes[made] = attributes


def struct_definition(annotations: Any, defaults: Any, is_main: bool) -> StructDefinition:
    return StructDefinition(annotations, defaults, main_namespace() if is_main else {})


def kernel(token: str, backend: str | None, make: Callable[..., Kernel], arguments: Any) -> Any:
    """`backend` is that of the cell that defined it."""

    def make_in_cell() -> Kernel:
        with scoped(cell_device=backend and find_device(backend)):
            _recent_kernels.append(made := make(*arguments))
        return made

    return _once(token, make_in_cell)


def array(host: np.ndarray[Any, Any], dtype: np.dtype[Any]) -> Array:
    return Array._holding(host, element_of(dtype), current_device())
