"""Matches a launch's arguments with the types that the compiler found."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelbook._errors import Unsupported, kind_of
from kernelbook.frontends._complaints import complaint
from kernelbook.frontends.cuda._interface import Entry, ParameterType, Record
from kernelbook.frontends.cuda._kernels import Function
from kernelbook.frontends.python._signature import Parameter
from kernelbook.ir._types import U16, Scalar, Type
from kernelbook.lang._annotations import ArrayType, Declared, type_of_dtype
from kernelbook.runtime._binding import Binding
from kernelbook.runtime._host_data import as_host_array
from kernelbook.runtime._resident import Resident, UnfitView
from kernelbook.runtime._staging import Placement


def check_parameters(function: Function, entry: Entry) -> None:
    problem, fix = "", ""
    if not function.is_listed_plainly or len(entry.parameters) != len(function.parameters):
        problem = "its parameters come from a macro, an `#if` or a pack"
        fix = "Write them out one by one; their types may still be macros."
    elif not all(each.is_supported for each in entry.parameters):
        pairs = zip(function.parameters, entry.parameters, strict=True)
        written = next(p.declaration for p, type_ in pairs if not type_.is_supported)
        problem = f"the parameter `{written}` cannot be passed from Python"
        fix = (
            "Numbers, vectors and structs of those can be, and pointers to them. A struct's fields "
            "have to be public and declared in this text, and no pointers, unions or bit-fields."
        )
    elif entry.unset_constants:
        problem = f"it reads `__constant__ {entry.unset_constants[0]}`, which Python cannot set"
        fix = "Give that its value in the text, or make it a `const` parameter."
    if problem:
        raise Unsupported(complaint(f"kernel `{function.name}`: {problem}", function.span, fix))


class CudaArguments:
    def __init__(
        self, function: Function, entry: Entry, names: Sequence[str], values: Sequence[Any]
    ) -> None:
        """After the function's `names` and `values` come those of its template."""
        self._function, count = function, len(entry.parameters)
        self.values: dict[int, Type] = {}
        self._pointers: list[int] = []
        """The parameter of each array."""
        parameters = [
            Parameter(names[number], self._declared(number, type_, values[number]))
            for number, type_ in enumerate(entry.parameters)
        ]
        parameters += [Parameter(name, None, is_const=True) for name in names[count:]]
        self.binding = Binding(function.name, parameters, values)
        self.placement = Placement(self.binding.arrays)
        self.forms = self.binding.forms_with(self.placement.forms)
        self.pointers = {number: self._place(n) for n, number in enumerate(self._pointers)}
        """By parameter: its buffer, and its offset in that."""
        self.written_arrays = tuple(
            n for n, number in enumerate(self._pointers) if not entry.parameters[number].is_const
        )

    def _name(self, number: int) -> str:
        written = self._function.parameters[number].declaration
        return f"argument `{written}` of kernel `{self._function.name}`"

    def _declared(self, number: int, type_: ParameterType, value: Any) -> Declared | None:
        if type_.is_pointer and value is None:
            return None
        if type_.is_pointer:
            self._pointers.append(number)
            return self._array_type(self._name(number), type_, value)
        declared = type_.type
        assert declared is not None
        if isinstance(declared, Record):
            has_fields = isinstance(value, dict | np.void) or hasattr(value, declared.fields[0][0])
            declared = declared if has_fields else declared.as_row or declared
        elif isinstance(declared, Scalar) and len(getattr(value, "shape", ())):
            raise TypeError(f"{self._name(number)} needs a number, not an array")
        if type_.holds_bfloat and declared is U16 and not isinstance(value, np.uint16):
            raise TypeError(f"{self._name(number)} {_BFLOAT}; or make the parameter a `float`")
        self.values[number] = declared
        return declared

    def _array_type(self, name: str, type_: ParameterType, value: Any) -> ArrayType:
        data = value if isinstance(value, Resident) else as_host_array(value, name)
        element = type_.type or type_of_dtype(data.dtype)
        if not data.shape:
            raise TypeError(f"{name} needs an array, not the number {value!r}")
        if isinstance(element, Record) and not data.dtype.names:
            element = element.as_row or element
        if type_.holds_bfloat and not data.dtype.names and data.dtype != np.uint16:
            raise TypeError(f"{name} {_BFLOAT}, not {data.dtype}")
        components = element.dtype.shape
        ndim = len(data.shape) - len(components)
        if ndim < 1 or data.shape[ndim:] != components:
            shape = ", ".join(map(str, components))
            raise TypeError(f"{name} takes the shape (…, {shape}), not {data.shape}")
        if isinstance(data, Resident) and data.dtype != element.dtype.base:
            raise TypeError(_not_converted(name, data, element))
        if isinstance(data, Resident) and (layout := data._layout).view:
            if not layout.is_contiguous or layout.offset * data.dtype.itemsize % element.size:
                raise UnfitView(data, name)
        elif not type_.is_const and not isinstance(data, Resident):
            _check_writable(name, value, element)
        return ArrayType(element, ndim)

    def _place(self, index: int) -> tuple[int, int]:
        array, buffer = self.binding.arrays[index], self.placement.forms[index].buffer
        shared = self.placement.buffers[buffer]
        if array not in shared.views:
            return buffer, 0
        offset = shared.views[array][0] * shared.dtype.itemsize
        if isinstance(array.data, Resident):
            return buffer, offset
        if not array.data.flags.c_contiguous or offset % array.element.size:
            raise TypeError(
                f"{array.name} overlaps another argument, and is not a contiguous run of whole "
                "elements in it, as a pointer needs; pass a copy"
            )
        return buffer, offset


_BFLOAT = "is bfloat16, which NumPy lacks, so it takes the bits as `np.uint16`"


def _not_converted(name: str, array: Resident, element: Type) -> str:
    wanted = element.dtype.base
    if wanted.names and wanted.names == array.dtype.names:
        return (
            f"{name} has fields of other types or at other offsets than the device array, and "
            f"device arrays are not converted\nC++ has {wanted}.\nPass a NumPy array, or give "
            "both structs the same fields, with any padding as a field."
        )
    return (
        f"{name} needs {element}, but the device array holds {array._layout.element}, and device "
        "arrays are not converted; create it with that `dtype`"
    )


def _check_writable(name: str, value: Any, element: Type) -> None:
    if not isinstance(value, np.ndarray):
        what = kind_of(value)
    elif not value.flags.writeable:
        what = "a read-only array"
    elif element.dtype.base.kind == "f" and value.dtype.kind in "biu":
        what = f"an array of {value.dtype}"
    else:
        return
    raise TypeError(
        f"{name} is not `const`, so the kernel may write it, but {what} cannot take the result\n"
        f"Declare it `const`, or pass a writable NumPy array of {element.dtype.base}."
    )
