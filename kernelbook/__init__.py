"""GPU kernels in Jupyter cells: written once in Python, run on any backend.

The names here and in `kernelbook.lang` are public. Everything else is private.
"""

import importlib as _importlib
import sys as _sys
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from kernelbook._errors import (
    BackendUnavailable,
    CompileError,
    KernelError,
    KernelIndexError,
    RankError,
    Unsupported,
)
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
from kernelbook.arrays._interop import from_dlpack
from kernelbook.cluster.comm._aborting import guard_if_launched as _guard_if_launched
from kernelbook.display._controls import color, slider
from kernelbook.display._inputs import Mouse
from kernelbook.display._show import show
from kernelbook.display._view import View, live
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
from kernelbook.lang._camera import Camera
from kernelbook.lang._struct import struct
from kernelbook.profiler._environment import profile_if_asked as _profile_if_asked
from kernelbook.profiler._profile import Profile, last_profile, profile, span
from kernelbook.runtime._device import Device
from kernelbook.runtime._discovery import devices
from kernelbook.runtime._kernel import Kernel
from kernelbook.runtime._python_kernel import kernel
from kernelbook.runtime._scope import device, use

if _TYPE_CHECKING:
    from kernelbook.arrays._compact import compact
    from kernelbook.arrays._histogram import histogram
    from kernelbook.arrays._map import map as map  # Not in `__all__`: it would hide Python's.
    from kernelbook.arrays._reduce import mapreduce, reduce
    from kernelbook.arrays._scan import scan
    from kernelbook.arrays._sort import argsort, sort
    from kernelbook.cluster._cluster import Cluster
    from kernelbook.cluster.comm._world import comm
    from kernelbook.foreign._cuda import cuda
    from kernelbook.foreign._wgsl import wgsl
    from kernelbook.notebook._preview import preview
    from kernelbook.raster._framebuffer import Framebuffer
    from kernelbook.raster._rasterizer import Rasterizer
    from kernelbook.raytrace._accel import Accel
    from kernelbook.raytrace._hit import Hit
    from kernelbook.raytrace._mesh import Mesh
    from kernelbook.raytrace._transforms import rotate, scale, translate
    from kernelbook.render._image_files import load_image, save_image
    from kernelbook.render._lights import DistantLight, Environment, PointLight, Sphere
    from kernelbook.render._scene import Scene
    from kernelbook.render._surface import Surface
    from kernelbook.render._texture import Texture
    from kernelbook.render.materials._coated import Coated
    from kernelbook.render.materials._conductor import Conductor
    from kernelbook.render.materials._dielectric import Dielectric
    from kernelbook.render.materials._diffuse import Diffuse
    from kernelbook.render.materials._principled import Principled
    from kernelbook.runtime._graphs import graph
    from kernelbook.runtime._streams import event, stream

_ON_FIRST_USE = {
    "arrays._map": ["map"],
    "arrays._compact": ["compact"],
    "arrays._histogram": ["histogram"],
    "arrays._reduce": ["mapreduce", "reduce"],
    "arrays._scan": ["scan"],
    "arrays._sort": ["argsort", "sort"],
    "cluster.comm._world": ["comm"],
    "cluster._cluster": ["Cluster"],
    "foreign._cuda": ["cuda"],
    "foreign._wgsl": ["wgsl"],
    "notebook._preview": ["preview"],
    "raster._framebuffer": ["Framebuffer"],
    "raster._rasterizer": ["Rasterizer"],
    "raytrace._accel": ["Accel"],
    "raytrace._hit": ["Hit"],
    "raytrace._mesh": ["Mesh"],
    "raytrace._transforms": ["rotate", "scale", "translate"],
    "render._image_files": ["load_image", "save_image"],
    "render._lights": ["DistantLight", "Environment", "PointLight", "Sphere"],
    "render._scene": ["Scene"],
    "render._surface": ["Surface"],
    "render._texture": ["Texture"],
    "render.materials._coated": ["Coated"],
    "render.materials._conductor": ["Conductor"],
    "render.materials._dielectric": ["Dielectric"],
    "render.materials._diffuse": ["Diffuse"],
    "render.materials._principled": ["Principled"],
    "runtime._graphs": ["graph"],
    "runtime._streams": ["event", "stream"],
}

__version__ = "0.1.0"
__all__ = [
    "Accel",
    "Array",
    "BackendUnavailable",
    "Camera",
    "Cluster",
    "Coated",
    "CompileError",
    "Conductor",
    "Const",
    "Device",
    "Dielectric",
    "Diffuse",
    "DistantLight",
    "Environment",
    "Framebuffer",
    "Hit",
    "Image",
    "Kernel",
    "KernelError",
    "KernelIndexError",
    "Mesh",
    "Mouse",
    "PointLight",
    "Principled",
    "Profile",
    "RankError",
    "Rasterizer",
    "Rng",
    "Scene",
    "Sphere",
    "Surface",
    "Texture",
    "Unsupported",
    "View",
    "arange",
    "argsort",
    "array",
    "color",
    "comm",
    "compact",
    "cuda",
    "device",
    "devices",
    "empty",
    "empty_like",
    "event",
    "f16",
    "f32",
    "f64",
    "from_dlpack",
    "full",
    "full_like",
    "graph",
    "histogram",
    "i8",
    "i16",
    "i32",
    "i64",
    "ivec2",
    "ivec3",
    "ivec4",
    "kernel",
    "last_profile",
    "live",
    "load_image",
    "mapreduce",
    "mat2",
    "mat3",
    "mat4",
    "ones",
    "ones_like",
    "preview",
    "profile",
    "reduce",
    "rotate",
    "save_image",
    "scale",
    "scan",
    "show",
    "slider",
    "sort",
    "span",
    "stream",
    "struct",
    "translate",
    "u8",
    "u16",
    "u32",
    "u64",
    "use",
    "uvec2",
    "uvec3",
    "uvec4",
    "vec2",
    "vec3",
    "vec4",
    "wgsl",
    "zeros",
    "zeros_like",
]  # fmt: skip


def __getattr__(name: str) -> _Any:
    for module, names in _ON_FIRST_USE.items():
        if name in names:
            found = globals()[name] = getattr(
                _importlib.import_module(f"{__name__}.{module}"), name
            )
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__", "lang", "map"])


def load_ipython_extension(shell: _Any) -> None:
    """Called by `%load_ext kernelbook`."""
    from kernelbook.notebook import _extension

    _extension.attach(shell)
    _extension.bind_names(shell, _sys.modules[__name__])


def unload_ipython_extension(shell: _Any) -> None:
    """Called by `%unload_ext kernelbook`."""
    from kernelbook.notebook import _extension

    _extension.detach(shell)


def _attach_to_running_ipython() -> None:
    get_ipython = getattr(_sys.modules.get("IPython"), "get_ipython", None)
    if get_ipython is not None and (shell := get_ipython()) is not None:
        from kernelbook.notebook import _extension

        _extension.attach(shell)


_guard_if_launched()
_profile_if_asked()
_attach_to_running_ipython()
