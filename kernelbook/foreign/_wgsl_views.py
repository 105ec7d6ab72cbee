"""An entry point's parameters as a live view sees them."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from kernelbook.arrays._creation import array
from kernelbook.foreign._kernel import Slot
from kernelbook.foreign._wgsl_buffers import Packed, pack
from kernelbook.foreign._wgsl_parameters import Parameters
from kernelbook.foreign._wgsl_textures import picture_of
from kernelbook.foreign._wgsl_uniforms import is_small_uniform
from kernelbook.frontends.wgsl._interface import Entry, Override, Resource
from kernelbook.frontends.wgsl._types import (
    TEXEL_FORMATS,
    Array,
    Atomic,
    Sampler,
    Texture,
    Type,
    Vec,
)
from kernelbook.ir._types import Scalar
from kernelbook.runtime._device import Device
from kernelbook.runtime._resident import Resident


def slots_of(entry: Entry, parameters: Parameters, given: Container[str]) -> dict[str, Slot]:
    slots: dict[str, Slot] = {}
    for name, each in parameters.used.items():
        type_, is_written = each.type, each in entry.written
        if name not in given and name != "mouse" and (members := parameters.members_of(name)):
            slots |= {member: _slot(of) for member, of in members.items() if member not in slots}
        elif isinstance(type_, Texture) and type_.format and type_.dimension == "2d":
            channels = TEXEL_FORMATS[type_.format].channels
            slots[name] = Slot(type_.scalar, channels, is_written, is_texture=True)
        elif isinstance(type_, Array) and (item := _slot(type_.item)).scalar:
            slots[name] = item._replace(is_output=is_written)
        else:
            default = parameters.signature.parameters[name].default
            slots[name] = _slot(type_)._replace(default=default)
    return slots


def _slot(type_: Type) -> Slot:
    if isinstance(type_, Vec | Atomic):
        return _slot(type_.item)._replace(components=getattr(type_, "length", 1))
    return Slot(type_ if isinstance(type_, Scalar) else None)


def uploaded(
    each: Resource | Override | None, value: Any, kernel: str, device: Device, kept: Any
) -> Any:
    if (
        not isinstance(each, Resource)
        or isinstance(each.type, Sampler)
        or isinstance(value, Resident)
        or is_small_uniform(each, value)
    ):
        return value
    if isinstance(each.type, Texture):
        texels = picture_of(each, value, kernel, written=False, copied=False).array
        fits = isinstance(kept, Resident) and kept.dtype == texels.element.dtype
        return kept if fits else array(texels.data, texels.element.dtype, device)
    packed = pack(each, value, kernel, written=False, copied=False)
    if isinstance(kept, Packed) and kept.resident and packed.is_laid_out_as(kept):
        return packed.held_by(kept.resident)
    return packed.uploaded(device)
