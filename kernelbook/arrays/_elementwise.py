"""Writes and launches the kernel that applies one formula to each element of some arrays."""

from __future__ import annotations

import hashlib
import linecache
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

from kernelbook.arrays._unloading import unloaded_later
from kernelbook.backends._contract import Shape
from kernelbook.ir._types import Type
from kernelbook.runtime._binding import MOST_EXTENT
from kernelbook.runtime._kernel import Kernel
from kernelbook.runtime._layout import Layout
from kernelbook.runtime._python_kernel import kernel
from kernelbook.runtime._resident import Resident
from kernelbook.runtime._scope import entered, own_scope, scoped, state

Operand = Layout | Type
"""An array, or the type of a value that is the same for all elements."""
Sweep = Callable[..., Any]
"""Takes the user's frame, the outputs unless it makes them, and the inputs; gives the outputs."""

# Generated, as calls with `*` would add a fifth to the cost of an operator on a small array.
_SWEEP = """
def sweep(caller, {parameters}):
    {allocations}
    chosen, path = state.scope.device, compiled._fast_path
    if is_plain and path and (chosen is None or chosen is device):
        path.launch(grid, {arguments}, __caller=caller)
    elif launches:
        launch_parts(caller, {operands})
    return {results}
"""


class Formula(NamedTuple):
    name: str
    expression: str
    """Of `x0`, `x1` and so on. With several outputs it gives a tuple."""
    names: tuple[tuple[str, Any], ...] = ()
    """What else it mentions. Such a formula may fault, and is not kept on disk."""
    is_own: bool = False
    """A copy, which a cell's flags and its choice of device do not concern."""
    is_users: bool = False


def outer_shape(layout: Layout) -> Shape:
    """Without the axes of its element."""
    return layout.shape[: len(layout.shape) - layout.element.dtype.ndim]


def sweep(
    formula: Formula,
    outputs: Sequence[Layout],
    inputs: Sequence[Operand],
    given: Sequence[Operand] = (),
    makes: type[Resident] | None = None,
) -> Sweep:
    """The inputs broadcast to the outputs. `given` is what calls will pass, if not just these."""
    operands, device = [*outputs, *inputs], outputs[0].connection.device
    compiled, launches = _launches(formula, len(outputs), operands)
    grid, views = launches[0] if launches else ((), {})

    def launch_parts(caller: FrameType, *values: Any) -> None:
        __tracebackhide__ = True
        chosen = state.scope.device and device
        with entered(own_scope(device)) if formula.is_own else scoped(device=chosen):
            for grid, views in launches:
                arguments = [
                    Resident._over(value._memory, views[n]) if n in views else value
                    for n, value in enumerate(values)
                ]
                compiled._route(None)(grid, arguments, {}, caller)

    given = given or operands
    names, made = [f"v{n}" for n in range(len(operands))], len(outputs) if makes else 0
    text = _SWEEP.format(
        parameters=", ".join(names[made:]),
        allocations="; ".join(f"v{n} = new(given{n})" for n in range(made)),
        arguments=", ".join(
            name if views.get(n, given[n]) is given[n] else f"over({name}._memory, view{n})"
            for n, name in enumerate(names)
        ),
        operands=", ".join(names),
        results=", ".join(names[: len(outputs)]),
    )
    namespace: dict[str, Any] = {
        "__name__": __name__, "__tracebackhide__": True, "state": state, "compiled": compiled,
        "device": device, "grid": grid, "launches": launches, "launch_parts": launch_parts,
        "is_plain": len(launches) == 1 and not formula.is_own,
        "new": makes and makes._new, "over": Resident._over,
    }  # fmt: skip
    namespace |= {f"view{n}": view for n, view in views.items()}
    namespace |= {f"given{n}": given[n] for n in range(made)}
    exec(_code(text), namespace)
    made_sweep: Sweep = namespace["sweep"]
    return made_sweep


@lru_cache(maxsize=256)
def _code(text: str) -> CodeType:
    return compile(text, "<kernelbook sweep>", "exec")


def _launches(
    formula: Formula, outputs: int, operands: Sequence[Operand]
) -> tuple[Kernel, list[tuple[Shape, dict[int, Layout]]]]:
    """Each one's grid, and how it sees the arrays among the operands."""
    arrays = {n: each for n, each in enumerate(operands) if isinstance(each, Layout)}
    whole = outer_shape(arrays[0])
    shape, strides = _collapsed(whole, [_broadcast(each, whole) for each in arrays.values()])
    types = tuple(None if isinstance(each, Layout) else each for each in operands)
    compiled = _kernel(formula, len(shape), outputs, types, *(a.element for a in arrays.values()))
    launches = []
    for origin, extents in _parts((0,) * len(shape), shape) if all(whole) else ():
        views = {}
        for (number, layout), steps in zip(arrays.items(), strides, strict=True):
            components = layout.element.dtype.shape
            offset = layout.offset + sum(map(math.prod, zip(origin, steps, strict=True)))
            inner = layout.strides[len(layout.shape) - len(components) :]
            views[number] = layout.viewed(extents + components, offset, steps + inner)
        launches.append((_grid(extents), views))
    return compiled, launches


def _broadcast(layout: Layout, shape: Shape) -> Shape:
    own = outer_shape(layout)
    strides = [0 if n == 1 else stride for n, stride in zip(own, layout.strides, strict=False)]
    return (*[0] * (len(shape) - len(own)), *strides)


def _collapsed(shape: Shape, strides: Sequence[Shape]) -> tuple[Shape, list[Shape]]:
    """As few axes as will do, in the order of the first array's memory."""
    axes = [axis for axis, extent in enumerate(shape) if extent > 1]
    extents: list[int] = []
    steps: list[Shape] = []
    for axis in sorted(axes, key=lambda axis: -abs(strides[0][axis])):
        along = tuple(each[axis] for each in strides)
        if steps and steps[-1] == tuple(stride * shape[axis] for stride in along):
            extents[-1], steps[-1] = extents[-1] * shape[axis], along
        else:
            extents.append(shape[axis])
            steps.append(along)
    return (
        (tuple(extents), list(zip(*steps, strict=True))) if axes else ((1,), [(1,)] * len(strides))
    )


def _grid(shape: Shape) -> Shape:
    return shape if len(shape) <= 3 else (math.prod(shape[:-2]), *shape[-2:])


def _parts(origin: Shape, shape: Shape) -> list[tuple[Shape, Shape]]:
    """Halves it until a thread's index fits."""
    if max(_grid(shape)) <= MOST_EXTENT:
        return [(origin, shape)]
    axis = shape.index(max(shape) if max(shape) > MOST_EXTENT else max(shape[:-2]))
    half = shape[axis] // 2

    def along(whole: Shape, number: int) -> Shape:
        return (*whole[:axis], number, *whole[axis + 1 :])

    second = along(origin, origin[axis] + half), along(shape, shape[axis] - half)
    return _parts(origin, along(shape, half)) + _parts(*second)


@lru_cache(maxsize=512)
def _kernel(
    formula: Formula, rank: int, outputs: int, types: tuple[Type | None, ...], *_elements: Type
) -> Kernel:
    """There is one for each set of elements too, as changing between them costs a launch time."""
    names = [f"y{n}" for n in range(outputs)] + [f"a{n}" for n in range(len(types) - outputs)]
    parameters = [n if t is None else f"{n}: _{n}" for n, t in zip(names, types, strict=True)]
    indices = [f"i{axis}" for axis in range(rank)]
    at = ", ".join(indices)
    lines = [f"def sweep({', '.join(parameters)}):"]
    lines.append(f"{', '.join(indices[-3:] if rank <= 3 else ['rest', *indices[-2:]])} = index()")
    if rank > 3:
        lines += [f"rest, i{n} = divmod(rest, y0.shape[{n}])" for n in reversed(range(rank - 2))]
    for number, type_ in enumerate(types[outputs:]):
        lines.append(f"x{number} = a{number}{f'[{at}]' * (type_ is None)}")
    lines.append(f"{', '.join(f'{name}[{at}]' for name in names[:outputs])} = {formula.expression}")
    text = "\n    ".join(lines) + "\n"
    label = hashlib.sha256(f"{formula.name} {text}".encode()).hexdigest()[:16]
    path = str(Path(__file__).with_name(f"<sweep {label}>"))
    linecache.cache[path] = len(text), None, text.splitlines(keepends=True), path
    namespace: dict[str, Any] = dict(formula.names)
    namespace |= {f"_{n}": t.dtype for n, t in zip(names, types, strict=True) if t}
    namespace |= {"__name__": __name__, "__trusted__": True, "np": np}
    exec(compile(text, path, "exec", dont_inherit=True), namespace)
    function: Any = namespace["sweep"]
    function.__name__, function.__qualname__ = formula.name, f"{'<' * bool(formula.names)}{label}"
    return unloaded_later(kernel(function)) if formula.is_users else kernel(function)
