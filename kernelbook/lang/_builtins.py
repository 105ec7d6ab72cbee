"""The built-ins that the compiler itself provides.

The mathematical ones also work on the host, so a helper can be tried in plain Python.
"""

from __future__ import annotations

import math
from typing import Any, NoReturn

import numpy as np

sin: Any = np.sin
cos: Any = np.cos
tan: Any = np.tan
asin: Any = np.arcsin
acos: Any = np.arccos
atan: Any = np.arctan
atan2: Any = np.arctan2
sinh: Any = np.sinh
cosh: Any = np.cosh
tanh: Any = np.tanh
asinh: Any = np.arcsinh
acosh: Any = np.arccosh
atanh: Any = np.arctanh
exp: Any = np.exp
exp2: Any = np.exp2
expm1: Any = np.expm1
log: Any = np.log
log2: Any = np.log2
log10: Any = np.log10
log1p: Any = np.log1p
pow: Any = np.power
sqrt: Any = np.sqrt
cbrt: Any = np.cbrt
hypot: Any = np.hypot
fmod: Any = np.fmod
floor: Any = np.floor
ceil: Any = np.ceil
trunc: Any = np.trunc
rint: Any = np.rint
copysign: Any = np.copysign
isnan: Any = np.isnan
isinf: Any = np.isinf
sign: Any = np.sign
dot: Any = np.dot
erf: Any = np.vectorize(math.erf)
erfc: Any = np.vectorize(math.erfc)


def clamp(x: Any, low: Any, high: Any) -> Any:
    """`x` limited to `low`..`high`."""
    return np.fmin(np.fmax(x, low), high)


def rsqrt(x: Any) -> Any:
    """`1 / sqrt(x)`, which GPUs compute in one step."""
    return 1 / np.sqrt(x)


def fma(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once in a kernel."""
    return a * b + c


def select(if_false: Any, if_true: Any, condition: Any) -> Any:
    """Chooses by component, with its arguments in WGSL's order. Both choices are evaluated."""
    return np.where(condition, if_true, if_false)[()]


def bitcast(value: Any, to: Any) -> Any:
    """The bits of `value` as another type of the same size: `bitcast(x, u32)`."""
    return np.asarray(value).view(to)[()]


def _kernel_only(name: str) -> NoReturn:
    raise RuntimeError(f"{name}() works only inside a kernel; launch one with kernel[grid](...)")


def index() -> Any:
    """This thread's place in the grid: an i32, or a tuple of them with the last axis fastest."""
    _kernel_only("index")


def grid_shape() -> Any:
    """The launch's grid, in the form that `index()` has."""
    _kernel_only("grid_shape")


def local_index() -> Any:
    """This thread's place in its group."""
    _kernel_only("local_index")


def group_index() -> Any:
    """This group's place among the groups."""
    _kernel_only("group_index")


def group_shape() -> Any:
    """The kernel's `group=`, as constants."""
    _kernel_only("group_shape")


def shared(element: Any, shape: Any) -> Any:
    """An array that a group's threads share. It starts undefined."""
    _kernel_only("shared")


def local(element: Any, shape: Any) -> Any:
    """An array of this thread's own. It starts as zeros."""
    _kernel_only("local")


def barrier() -> None:
    """Waits for every thread of the group, and makes their writes visible to one another."""
    _kernel_only("barrier")


def _declared(name: str, meaning: str) -> Any:
    def built_in(*args: Any) -> Any:
        _kernel_only(name)

    built_in.__name__ = built_in.__qualname__ = name
    built_in.__doc__ = meaning
    return built_in


atomic_add, atomic_sub, atomic_min, atomic_max, atomic_and, atomic_or, atomic_xor = (
    _declared(
        f"atomic_{op}", f"`(a, i, v)`: `a[i] = {op}(a[i], v)` in one step; gives the old value."
    )
    for op in ("add", "sub", "min", "max", "and", "or", "xor")
)
atomic_exchange = _declared("atomic_exchange", "`(a, i, v)`: stores `v`; gives the old value.")
atomic_cas = _declared(
    "atomic_cas", "`(a, i, expected, v)`: stores `v` if `a[i]` is `expected`; gives the old value."
)
subgroup_add, subgroup_min, subgroup_max, subgroup_any, subgroup_all = (
    _declared(f"subgroup_{op}", f"`(v)`: `{op}` over the subgroup's active threads.")
    for op in ("add", "min", "max", "any", "all")
)
subgroup_scan = _declared(
    "subgroup_scan", "`(v)`: the sum over active lanes up to and with this one."
)
subgroup_shuffle = _declared("subgroup_shuffle", "`(v, lane)`: the `v` of that lane.")
subgroup_size = _declared("subgroup_size", "The number of lanes in a subgroup.")
subgroup_lane = _declared("subgroup_lane", "This thread's lane in its subgroup.")


def vertex_index() -> int:
    """In a vertex function: the place of its elements in the arrays."""
    _kernel_only("vertex_index")


def instance_index() -> int:
    """In a vertex function: which of the draw's `instance_count` copies this is."""
    _kernel_only("instance_index")


def point_size(pixels: Any) -> None:
    """In a vertex function: sets the width of this point."""
    _kernel_only("point_size")


def fragment_position() -> Any:
    """In a fragment function: its pixel's centre from the top left, its depth, and 1 / w."""
    _kernel_only("fragment_position")


def front_facing() -> bool:
    """In a fragment function: whether the triangle's corners appear anticlockwise."""
    _kernel_only("front_facing")


def point_uv() -> Any:
    """In a fragment function: from (0, 0) at a point's top left to (1, 1)."""
    _kernel_only("point_uv")


def discard() -> None:
    """In a fragment function: ends it, and leaves the pixel's colour and depth as they were."""
    _kernel_only("discard")
