"""`@material`: a struct of the kernel language that, on the host, is checked and cannot change."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

from kernelbook.lang import vec3
from kernelbook.lang._struct import fields_given, struct
from kernelbook.render._texture import Texture

T = TypeVar("T", bound=type)
Range = tuple[float, float]


def material(**ranges: Range) -> Callable[[T], T]:
    """Fields lie from 0 to 1, unless they are given another range here. Any may be a texture."""

    def initialise(self: Any, /, *args: Any, **kwargs: Any) -> None:
        kind, definition = type(self), self._definition
        given = definition.defaults | fields_given(kind, args, kwargs)
        for name, annotation in definition.annotations.items():
            what = f"`{name}` of kb.{kind.__name__}"
            vars(self)[name] = _checked(given[name], annotation, ranges.get(name, (0, 1)), what)

    def decorate(cls: T) -> T:
        struct(cls)
        members = {
            "__init__": initialise,
            "__setattr__": _refuse,
            "__delattr__": _refuse,
            # Copies are made anew, as a copied colour would be writable.
            "__reduce__": lambda self: (type(self), tuple(vars(self).values())),
        }
        for name, member in members.items():
            setattr(cls, name, member)
        cls.__module__ = "kernelbook"
        return cls

    return decorate


def _checked(given: Any, annotation: Any, limits: Range, what: str) -> Any:
    if isinstance(given, Texture):
        return given
    is_colour = annotation is vec3
    try:
        numbers = np.asarray(given)
    except ValueError:  # Ragged.
        numbers = np.asarray(None)
    if numbers.dtype.kind not in "biuf" or numbers.shape not in ((), (3,) * is_colour):
        wanted = "a number, three numbers" if is_colour else "a number"
        if numbers.ndim >= 2:
            raise TypeError(f"{what} takes a picture as `kb.Texture(picture)`, not as an array")
        raise TypeError(f"{what} is {wanted} or a kb.Texture, not {given!r}")
    low, high = limits
    if not low <= numbers.min() <= numbers.max() <= high:
        fix = "; colours are linear, and light is `emission=`" if is_colour else ""
        raise ValueError(f"{what} must be from {low:g} to {high:g}, not {given!r}{fix}")
    if not is_colour:
        return float(numbers)
    colour = vec3(numbers)
    colour.flags.writeable = False
    return colour


def _refuse(self: Any, name: str, value: Any = None) -> NoReturn:
    raise AttributeError(
        f"a kb.{type(self).__name__} cannot be changed; make another, and pass it to "
        "`scene.set_material(shape, material)`"
    )
