"""GPU kernels in Jupyter cells: written once in Python, run on any backend.

The names here and in `kernelbook.lang` are public. Everything else is private.
"""

from kernelbook._errors import BackendUnavailable, CompileError, KernelError, Unsupported
from kernelbook.arrays._array import Array
from kernelbook.arrays._creation import (
    arange,
    array,
    empty,
    empty_like,
    full,
    full_like,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from kernelbook.lang import (
    Const,
    Image,
    Rng,
    f16,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    ivec2,
    ivec3,
    ivec4,
    mat2,
    mat3,
    mat4,
    u8,
    u16,
    u32,
    u64,
    uvec2,
    uvec3,
    uvec4,
    vec2,
    vec3,
    vec4,
)
from kernelbook.lang._struct import struct
from kernelbook.runtime._device import Device
from kernelbook.runtime._discovery import devices
from kernelbook.runtime._kernel import Kernel, kernel
from kernelbook.runtime._scope import device, use

__version__ = "0.1.0"
__all__ = [
    "Array", "BackendUnavailable", "CompileError", "Const", "Device", "Image", "Kernel",
    "KernelError", "Rng", "Unsupported", "arange", "array", "device", "devices", "empty",
    "empty_like", "f16", "f32", "f64", "full", "full_like", "i8", "i16", "i32", "i64", "ivec2",
    "ivec3", "ivec4", "kernel", "mat2", "mat3", "mat4", "ones", "ones_like", "struct", "u8", "u16",
    "u32", "u64", "use", "uvec2", "uvec3", "uvec4", "vec2", "vec3", "vec4", "zeros", "zeros_like",
]  # fmt: skip
