"""Calls the driver through `call.ll`, as `struct` and `ctypes` would add a tenth to a launch."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from string import Template
from typing import Any

from kernelbook.backends._contract import Run
from kernelbook.backends._jit import Library, lend_function
from kernelbook.ir._types import I64, Scalar

_METH_FASTCALL = 0x80


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@cache
def _definition() -> _MethodDef:
    template = Template(Path(__file__).with_name("call.ll").read_text())
    library = Library(
        template.substitute({name: lend_function(name) for name in template.get_identifiers()})
    )
    definition = _MethodDef(b"launch", library.address("pack_and_call"), _METH_FASTCALL, None)
    # The functions made from it may outlive this module, as Python exits.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((library, definition)))
    return definition


_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.py_object
)(("PyCFunction_NewEx", ctypes.pythonapi))


def direct_call(
    function: Any,
    arguments: Sequence[int],
    block: int,
    stream: tuple[int, int],
    fields: Sequence[tuple[int, Scalar]],
    fallback: Run,
) -> Run:
    """Stores its values at their offsets in `block`, then calls `function` with four addresses.

    Before the call, a handle is copied from the first address of `stream` to the second.
    If a value does not plainly fit or the status is not 0, `fallback` gets the values instead.
    The result keeps `fallback`, which has to keep all that those addresses point to.
    """
    address = ctypes.cast(function, ctypes.c_void_p).value
    description = struct.pack("9Pq", address, *arguments, id(fallback), block, *stream, len(fields))
    for offset, scalar in fields:
        limits = (0, 0) if scalar.is_float else (scalar.min, min(scalar.max, I64.max))
        description += struct.pack("5q", offset, scalar.is_float, scalar.bits == 64, *limits)
    run: Run = _new_function(ctypes.addressof(_definition()), description, fallback)
    return run
