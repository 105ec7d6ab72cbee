"""Names the instance of a CUDA C++ template that a launch needs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from kernelbook.frontends.cuda._kernels import Function, TemplateParameter
from kernelbook.ir._types import Scalar, Type, Vector
from kernelbook.lang._annotations import declared_type, type_of_dtype
from kernelbook.runtime._host_data import as_host_array, default_dtype, type_of_value
from kernelbook.runtime._resident import Resident

_NAMES = {
    "bool": "bool", "i8": "signed char", "u8": "unsigned char", "i16": "short",
    "u16": "unsigned short", "i32": "int", "u32": "unsigned int", "i64": "long long",
    "u64": "unsigned long long", "f16": "__half", "f32": "float", "f64": "double",
}  # fmt: skip
_CPP = re.compile(r"[\w:<>,*+\-(). ]+")


def instance_of(function: Function, given: Mapping[str, Any]) -> str:
    """`given` has the template's and the function's arguments, by their names in the text."""
    if not function.template:
        return ""
    chosen: dict[str, str] = {}
    for each in function.template:
        name = f"template parameter `{each.name}` of kernel `{function.name}`"
        if (value := given.get(each.name)) is not None:
            chosen[each.name] = _spelled(value, each, name)
        elif each.is_type and (deduced := _deduced(function, each.name, given)):
            chosen[each.name] = _type_name(deduced, name, each.name)
        elif each.default:
            chosen[each.name] = re.sub(r"\w+", lambda w: chosen.get(w[0], w[0]), each.default)
        else:
            example = f"{each.name}={'kb.f32' if each.is_type else 4}"
            raise TypeError(f"{name} needs a value; give it by name, as in `{example}`")
    arguments = ", ".join(f"({v})" if ">>" in v and "<" not in v else v for v in chosen.values())
    return f"{'::'.join([*function.scope, function.name])}<{arguments}>"


def _spelled(value: Any, parameter: TemplateParameter, name: str) -> str:
    if isinstance(value, str) and _CPP.fullmatch(value):
        return value
    if parameter.is_type:
        with suppress(TypeError):
            if isinstance(type_ := declared_type(value), Type):
                return _type_name(type_, name, parameter.name)
        raise TypeError(f"{name} needs a type, such as `kb.f32` or 'float4', not {value!r}")
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | np.integer):
        return str(int(value))
    raise TypeError(f"{name} needs an integer, a bool or the name of a constant, not {value!r}")


def _deduced(function: Function, name: str, given: Mapping[str, Any]) -> Type | None:
    """The first device array decides, as it is not converted; then a host array; then a number."""

    def values(*patterns: tuple[str, ...]) -> list[Any]:
        found = (given.get(p.name) for p in function.parameters if p.type_words in patterns)
        return [value for value in found if value is not None]

    arrays = values((name, "*"), (name, "[", "]"))
    for array in arrays:
        if isinstance(array, Resident):
            return array._layout.element
    for array in arrays:
        dtype = as_host_array(array, f"an argument of kernel `{function.name}`").dtype
        return type_of_dtype(default_dtype(dtype))
    return next(filter(None, map(type_of_value, values((name,)))), None)


def _type_name(type_: Type, name: str, keyword: str) -> str:
    if isinstance(type_, Scalar):
        return _NAMES[type_.name]
    if isinstance(type_, Vector) and type_.item.name not in ("bool", "f16"):
        words = _NAMES[type_.item.name].replace("unsigned", "u").replace("signed", "")
        return f"{words.replace(' ', '')}{type_.length}"
    raise TypeError(f"{name} cannot be {type_}; name its type in C++, as in `{keyword}='Point'`")
