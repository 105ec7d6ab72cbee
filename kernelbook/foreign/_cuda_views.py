"""A CUDA C++ kernel's parameters as a live view sees them."""

from __future__ import annotations

from typing import Any

from kernelbook.arrays._creation import array
from kernelbook.foreign._kernel import Slot
from kernelbook.frontends.cuda._interface import ParameterType, Record
from kernelbook.ir._types import Scalar, Vector
from kernelbook.runtime._binding import ArrayArgument
from kernelbook.runtime._device import Device
from kernelbook.runtime._resident import Resident


def slot_of(parameter: ParameterType, default: Any) -> Slot:
    type_, is_output = parameter.type, parameter.is_pointer and not parameter.is_const
    if isinstance(type_, Record) and type_.is_vector:
        type_ = type_.as_row
    if isinstance(type_, Vector):
        return Slot(type_.item, type_.length, is_output, default=default)
    if isinstance(type_, Scalar):
        return Slot(type_, 1, is_output, default=default)
    return Slot(default=default)


def uploaded(given: ArrayArgument, device: Device, kept: Any) -> Resident:
    if isinstance(kept, Resident) and kept.dtype == given.element.dtype.base:
        return kept
    return array(given.data, given.element.dtype, device)
