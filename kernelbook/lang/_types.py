"""The type names that users write. On the host, values of these types are NumPy's."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np

from kernelbook.ir._types import F32, I32, U32, Matrix, Scalar, Vector, matrix, scalar_of

i8, i16, i32, i64 = np.int8, np.int16, np.int32, np.int64
u8, u16, u32, u64 = np.uint8, np.uint16, np.uint32, np.uint64
f16, f32, f64 = np.float16, np.float32, np.float64

_SWIZZLE_LETTERS = ("xyzw", "rgba")


def swizzle(name: str, length: int) -> list[int] | None:
    """The components that `v.name` picks from a vector, if it is a swizzle."""
    for letters in _SWIZZLE_LETTERS:
        picks = [letters[:length].find(letter) for letter in name]
        if 1 <= len(picks) <= 4 and min(picks) >= 0:
            return picks
    return None


class Composite(np.ndarray):
    """A vector or matrix on the host: an argument, a constant, or a value in a plain helper."""

    _ir_type: ClassVar[Vector | Matrix]

    def __new__(cls, *parts: Any) -> Any:
        dtype = cls._ir_type.dtype
        flat = np.concatenate([np.ravel(part) for part in parts or (0,)])
        if flat.size == 1:
            diagonal = isinstance(cls._ir_type, Matrix)
            flat = flat * (np.eye(dtype.shape[0]) if diagonal else np.ones(dtype.shape, flat.dtype))
        if flat.size != len(cls._ir_type.leaves):
            count = len(cls._ir_type.leaves)
            raise TypeError(f"{cls.__name__}() takes 1 or {count} components, not {flat.size}")
        return flat.astype(dtype.base).reshape(dtype.shape).view(cls)

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if result.shape == ():
            return result[()]
        return result.view(type(self) if result.shape == self.shape else np.ndarray)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(str, np.asarray(self).flat))})"

    def __getitem__(self, key: Any) -> Any:
        part = np.asarray(self)[key]
        is_row = self.ndim == 2 and isinstance(key, int | np.integer)
        return part.view(_VECTORS[F32, len(part)]) if is_row else part

    def __getattr__(self, name: str) -> Any:
        picks = swizzle(name, len(self)) if self.ndim == 1 else None
        if picks is None:
            raise AttributeError(f"{type(self).__name__} has no attribute '{name}'")
        if len(picks) == 1:
            return self[picks[0]]
        return np.asarray(self)[picks].view(_VECTORS[self._ir_type.leaves[0].type, len(picks)])

    def __setattr__(self, name: str, value: Any) -> None:
        picks = swizzle(name, len(self)) if self.ndim == 1 else None
        if picks is None:
            super().__setattr__(name, value)
        else:
            self[picks] = value


@cache
def composite_of(ir_type: Vector | Matrix) -> Any:
    members = {"_ir_type": ir_type, "__module__": "kernelbook", "__doc__": Composite.__doc__}
    return type(repr(ir_type), (Composite,), members)


_VECTORS: dict[tuple[Scalar, int], Any] = {
    (scalar, n): composite_of(Vector(scalar, n)) for scalar in (F32, I32, U32) for n in (2, 3, 4)
}
vec2, vec3, vec4, ivec2, ivec3, ivec4, uvec2, uvec3, uvec4 = _VECTORS.values()
mat2, mat3, mat4 = (composite_of(matrix(n)) for n in (2, 3, 4))


def _name(annotation: Any) -> str:
    if isinstance(annotation, type) and issubclass(annotation, np.generic):
        return str(scalar_of(np.dtype(annotation)) or annotation.__name__)
    return str(getattr(annotation, "__name__", annotation))


@dataclass(frozen=True, repr=False)
class ArrayOf:
    """What `Array[T]` and `Array[T, n]` evaluate to. It is checked when a kernel is compiled."""

    _element: Any
    _axes: Any = 1

    def __repr__(self) -> str:
        axes = "" if self._axes == 1 else f", {self._axes}"
        return f"Array[{_name(self._element)}{axes}]"


class ArrayAnnotation:
    """Lets a class be written as `Array[T]` or `Array[T, ndim]`."""

    def __class_getitem__(cls, parameters: Any) -> Any:
        if not isinstance(parameters, tuple):
            return ArrayOf(parameters)
        if len(parameters) != 2:
            raise TypeError("write Array[T] or Array[T, ndim], such as Array[f32, 2]")
        return ArrayOf(*parameters)


@dataclass(frozen=True)
class Const:
    """`n: Const[i32]` fixes an argument at compile time; each value gets its own code."""

    _of: Any = None

    def __class_getitem__(cls, of: Any) -> Any:
        return cls(of)


Image: Any = ArrayOf(vec4, 2)

TYPE_NAMES: dict[str, Any] = {
    "i8": i8, "i16": i16, "i32": i32, "i64": i64, "u8": u8, "u16": u16, "u32": u32, "u64": u64,
    "f16": f16, "f32": f32, "f64": f64,
    **{kind.__name__: kind for kind in (*_VECTORS.values(), mat2, mat3, mat4)},
    "Array": ArrayAnnotation, "Const": Const, "Image": Image,
}  # fmt: skip
