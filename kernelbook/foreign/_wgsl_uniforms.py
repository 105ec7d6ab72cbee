"""A small uniform, as numbers that travel with the launch."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from kernelbook.foreign._wgsl_buffers import Packed, pack
from kernelbook.frontends.wgsl._interface import Resource
from kernelbook.frontends.wgsl._types import Struct, leaves_of, size_of
from kernelbook.ir._nodes import Number
from kernelbook.ir._types import Scalar
from kernelbook.runtime._host_data import numbers_of
from kernelbook.runtime._resident import Resident

_MOST_BYTES = 256
_FORMATS = {"i32": "i", "u32": "I", "i64": "q", "u64": "Q", "f16": "e", "f32": "f", "f64": "d"}


def is_small_uniform(resource: Resource, value: Any) -> bool:
    return (
        resource.space == "uniform"
        and size_of(resource.type) <= _MOST_BYTES
        and not isinstance(value, Resident | Packed)
    )


@lru_cache(maxsize=256)
def converter(resource: Resource, kernel: str) -> Callable[[Any], Sequence[Number]]:
    """Gives the leaves of a value."""
    type_, layout, size = resource.type, "=", 0
    for offset, scalar in leaves_of(type_):
        layout += "x" * (offset - size) + _FORMATS[scalar.name]
        size = offset + scalar.size
    members = type_.members if isinstance(type_, Struct) else ()
    scalars = {name: member for name, member, _ in members if isinstance(member, Scalar)}
    is_plain = 0 < len(scalars) == len(members)

    def convert(value: Any) -> Sequence[Number]:
        try:
            if isinstance(type_, Scalar):
                return numbers_of(value, type_, "")
            if is_plain and type(value) is dict and value.keys() == scalars.keys():
                return [numbers_of(value[name], each, "")[0] for name, each in scalars.items()]
        except (TypeError, OverflowError):
            pass  # The long way takes more, and explains what it does not.
        packed = pack(resource, value, kernel, written=False, copied=False)
        return struct.unpack_from(layout, packed.gather(in_place=True, read=True).data)

    return convert
