"""Matches a launch's arguments with a kernel's parameters."""

from __future__ import annotations

import inspect
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from kernelbook._errors import kind_of
from kernelbook.frontends.python._signature import (
    ArrayForm,
    Form,
    Parameter,
    StaticForm,
    TupleForm,
    ValueForm,
)
from kernelbook.ir._nodes import Number
from kernelbook.ir._types import I32, Scalar, Struct, Type
from kernelbook.lang._annotations import (
    MOST_AXES,
    ArrayType,
    Bundle,
    Declared,
    Provided,
    definition_of,
    owner_of,
    struct_type,
    type_of_dtype,
)
from kernelbook.runtime._device import Device
from kernelbook.runtime._host_data import (
    Host,
    as_host_array,
    check_kinds,
    default_dtype,
    numbers_of,
    type_of_value,
)
from kernelbook.runtime._resident import Resident, UnfitView

if TYPE_CHECKING:
    from kernelbook.runtime._specialisation import Specialisation

MOST_EXTENT = I32.max


@dataclass(eq=False)
class ArrayArgument:
    path: str
    name: str
    """Says which parameter of which kernel, for messages."""
    given: Any
    data: Host | Resident
    element: Type
    ndim: int
    is_provided: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape[: self.ndim])


class Arguments:
    """What a launch was given, as arrays and numbers."""

    def __init__(self) -> None:
        self.arrays: list[ArrayArgument] = []
        self.scalars: list[Number] = []

    def written_by(self, specialisation: Specialisation) -> list[ArrayArgument]:
        return [self.arrays[number] for number in specialisation.written_arrays]

    def is_current(self) -> bool:
        return True


class Binding(Arguments):
    """Each `ArrayForm` here numbers its array; `forms_with` says which buffer that is in."""

    def __init__(
        self,
        kernel: str,
        parameters: Sequence[Parameter],
        values: Sequence[Any],
        device: Device | None = None,
    ) -> None:
        """If it turns out to `need_device` and had none, it is good only for choosing one."""
        super().__init__()
        self._kernel, self._device = kernel, device
        self.needs_device = False
        self._provisions: list[tuple[Any, Any]] = []
        self.forms = [
            self._static(value, p.declared, p.name)
            if p.is_const
            else self._form(value, p.declared, p.name)
            for p, value in zip(parameters, values, strict=True)
        ]

    def forms_with(self, placed: Sequence[ArrayForm]) -> tuple[Form, ...]:
        def settled(form: Form) -> Form:
            if isinstance(form, TupleForm):
                return replace(form, items=tuple(map(settled, form.items)))
            return placed[form.buffer] if isinstance(form, ArrayForm) else form

        return tuple(map(settled, self.forms))

    def is_current(self) -> bool:
        """Whether what was provided still would be; another thread may have changed its owner."""
        return all(owner._ready.get(self._device) is given for owner, given in self._provisions)

    def _name(self, path: str) -> str:
        return f"argument `{path}` of kernel `{self._kernel}`"

    def _form(self, value: Any, declared: Declared | None, path: str) -> Form:
        if isinstance(declared, Provided) and not isinstance(value, declared.owner):
            fix = "; pass its `.accel`" * isinstance(getattr(value, "accel", None), declared.owner)
            raise TypeError(f"{self._name(path)} needs a kb.{declared}, not {value!r}{fix}")
        if isinstance(declared, Provided | None) and hasattr(type(value), "_kernel_argument"):
            return self._provided(value, path)
        if declared is None:
            declared = (
                struct_type(type(value)) if definition_of(type(value)) else type_of_value(value)
            )
        if isinstance(declared, Bundle):
            names = tuple(name for name, _ in declared.fields)
            if missing := [name for name in names if not hasattr(value, name)]:
                raise TypeError(f"{self._name(path)} needs a {declared}; it has no `{missing[0]}`")
            parts = (self._form(getattr(value, n), t, f"{path}.{n}") for n, t in declared.fields)
            return TupleForm(tuple(parts), declared.owner, names)
        if isinstance(declared, ArrayType):
            return self._array(value, declared, path)
        if declared is not None:
            self.scalars += numbers_of(value, declared, self._name(path))
            return ValueForm(declared)
        if isinstance(value, tuple):
            items = (self._form(item, None, f"{path}[{n}]") for n, item in enumerate(value))
            return TupleForm(tuple(items), names=getattr(value, "_fields", ()))
        if value is None or callable(value):
            return self._static(value, None, path)
        if isinstance(value, np.ndarray) and value.ndim == 0:
            return self._form(value[()], None, path)
        return self._array(value, None, path)

    def _provided(self, value: Any, path: str) -> Form:
        self.needs_device, first = True, len(self.arrays)
        argument = value._kernel_argument(self._device)
        self._provisions.append((value, argument))
        form = self._form(argument, None, path)
        for array in self.arrays[first:]:
            array.is_provided, array.given = True, argument  # Which keeps all that it refers to.
        assert isinstance(form, TupleForm)
        return replace(form, is_provided=True)

    def _static(self, value: Any, declared: Declared | None, path: str) -> Form:
        if isinstance(declared, ArrayType | Bundle):
            raise TypeError(f"{self._name(path)} cannot be Const, as it holds an array")
        if declared is not None:
            numbers = numbers_of(value, declared, self._name(path))
            return StaticForm(repr(numbers), tuple(numbers), declared)
        if not isinstance(value, Hashable):
            raise TypeError(
                f"{self._name(path)} is fixed at compile time, so it must be a number, a string, a "
                f"function or a tuple, not {kind_of(value)}"
            )
        return StaticForm(static_key(value), value)

    def _array(self, value: Any, declared: ArrayType | None, path: str) -> Form:
        name = self._name(path)
        data: Host | Resident
        if isinstance(value, Resident):
            value._live(name)
            data, dtype = value, value.dtype
        else:
            data = as_host_array(value, name)
            dtype = default_dtype(data.dtype) if declared is None else data.dtype
        shape = data.shape
        if declared is None and isinstance(data, Resident):
            element = data._layout.element
            declared = ArrayType(element, max(len(shape) - element.dtype.ndim, 1))
        declared = declared or ArrayType(type_of_dtype(dtype), min(max(len(shape), 1), MOST_AXES))
        wanted, components = declared.element.dtype.base, declared.element.dtype.shape
        if isinstance(value, list | tuple) and not value:
            data = np.empty((0,) * declared.ndim + components, wanted)
        elif len(shape) < declared.ndim or shape[declared.ndim :] != components:
            axes = ", ".join([*"nmkl"[: declared.ndim], *map(str, components)])
            got = f"an array of shape {shape}" if shape else f"the number {value!r}"
            raise TypeError(f"{name} is {declared}, which takes the shape ({axes}), not {got}")
        if max(data.shape) > MOST_EXTENT:
            raise ValueError(f"{name} has the shape {shape}; one axis can have at most 2**31 - 1")
        if not isinstance(data, Resident):
            check_kinds(data.dtype, wanted, name)
        elif dtype == wanted and data.nbytes and not data._layout.has_whole(declared.element):
            raise UnfitView(data, name)
        elif dtype != wanted:
            what = declared.element if isinstance(declared.element, Scalar | Struct) else wanted
            held = (
                f"an earlier {owner.__name__}"
                if (owner := owner_of(dtype)) and owner.__name__ == str(what)
                else type_of_dtype(dtype)
            )
            raise TypeError(
                f"{name} is {declared}, but the device array holds {held}, and device arrays are "
                f"not converted; create it with `dtype={what}`"
            )
        self.arrays.append(ArrayArgument(path, name, value, data, declared.element, declared.ndim))
        return ArrayForm(declared.element, declared.ndim, len(self.arrays) - 1)


def static_key(value: Any) -> Hashable:
    """Tells apart what `==` does not: 1, 1.0 and True."""
    if isinstance(value, tuple):
        return tuple(map(static_key, value))
    return repr(value) if isinstance(value, int | float | np.generic) else value


def placeholder(parameter: Parameter, default: Any, kernel: str) -> Any:
    """An argument of the annotated type, for showing code without a launch."""
    if default is not inspect.Parameter.empty:
        return default
    if parameter.declared is None or parameter.is_const:
        raise TypeError(
            f"the code of kernel `{kernel}` depends on `{parameter.name}`; pass arguments"
        )
    return _zero(parameter.declared)


def _zero(declared: Declared) -> Any:
    if isinstance(declared, Provided):
        return declared.owner()
    if isinstance(declared, Bundle):
        return SimpleNamespace(**{name: _zero(member) for name, member in declared.fields})
    if isinstance(declared, ArrayType):
        return np.zeros((1,) * declared.ndim, declared.element.dtype)
    return np.zeros((), declared.dtype)[()]
