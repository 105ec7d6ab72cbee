"""The hot path of a draw by the device's own rasteriser: a generated function with one look-up.

As with launches, it only repeats what the general path has done, and leaves all complaints to that.
"""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from struct import Struct
from types import FunctionType
from typing import Any, NamedTuple, cast

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.backends._drawing import DrawRun
from kernelbook.frontends.python._dependencies import Dependency
from kernelbook.lang._annotations import Bundle, definition_of, struct_type
from kernelbook.lang._types import Composite
from kernelbook.raster._draw import Launched
from kernelbook.raster._framebuffer import Framebuffer
from kernelbook.runtime._fast_path import UNFAMILIAR, constant_in, unchanged
from kernelbook.runtime._host_data import numbers_of, type_of_value
from kernelbook.runtime._recording import PACKAGE, hooks
from kernelbook.runtime._scope import state
from kernelbook.runtime._session import MOST_IN_FLIGHT
from kernelbook.runtime._specialisation import Plan, remember

_FEW_CORNERS, _MOST_SMALL_IN_FLIGHT = 1 << 14, 4096
"""A wait after every few frames of small draws would leave the device idle."""
_MOST_REPEATS = 4096
_are_plain = frozenset((int, float)).issuperset

_TEMPLATE = """
def key_of(target, arrays, faces, instances, uniforms):
    {prelude}
    return ({key}), {{{handles}}}

def repeat(target, arrays, faces, instances, uniforms):
    try:
        {prelude}
        launched, loop_budget, most, send, notes, claim = repeats[{key}]
        if hooks or not (len(uniforms) == {count} and loop_budget == on.loop_budget{tests}):
            return False
        try:
            on.lock.acquire()
            if claim not in notes:
                return False
            if len(pending := session.pending) >= most:
                on.collect(is_full=True)
            numbers = pack(len(pending) + 1, {numbers})
            caller = frame(2)
            pending.append((launched, caller.f_code, caller.f_lasti))
            try:
                send(numbers)
                return True
            except KeyboardInterrupt:
                on.interrupt()
                raise
            except unfamiliar:
                pending.pop()
            except Exception:
                on.check_presence()
                raise
        finally:
            try:
                on.lock.release()
            except RuntimeError:  # The wait for it was interrupted.
                pass
    except unfamiliar:
        pass
    return False
"""


class Call(NamedTuple):
    """The arguments of `Rasterizer.draw`."""

    target: Framebuffer
    arrays: Sequence[Any]
    faces: Any
    instances: Any
    uniforms: Mapping[str, Any]


class Uniform(NamedTuple):
    source: str
    """An expression for what was given."""
    given: Any
    convert: Callable[[Any, Framebuffer], Any] | None
    value: Any


class Unrepeatable(Exception):
    """A uniform is neither an array on the device nor made of numbers alone."""


class FastDraws:
    """Serves the calls that have the same names and classes of arguments."""

    def __init__(
        self,
        call: Call,
        uniforms: Sequence[Uniform],
        plan: Plan,
        dependencies: Sequence[Dependency],
    ) -> None:
        self._repeats: dict[Hashable, tuple[Any, ...]] = {}
        self._names: dict[str, Any] = {
            "repeats": self._repeats, "state": state, "hooks": hooks, "frame": sys._getframe,
            "unfamiliar": UNFAMILIAR, "numbers_of": numbers_of, "plain": _are_plain,
            "__tracebackhide__": True,
        }  # fmt: skip
        self._constant = partial(constant_in, self._names)
        arrays = [f"a{n}" for n in range(len(call.arrays))]
        self._prelude = ["on = target._color._layout.connection", "session = on.local.session"]
        self._prelude.append(f"{', '.join(arrays)}, = arrays")
        self._key = ["state.scope", "session.mailbox.handle", "instances", "type(instances)"]
        self._key.append("target._samples")
        self._handles = ["target._depth._memory.handle"]
        self._tests = [f"type(target) is {self._constant(type(call.target))}"]
        self._tests += ["faces is None"] * (call.faces is None)
        for array in ("target._color", *arrays, *["faces"] * (call.faces is not None)):
            self._take_array(array)
        self._watched, self._numbers, self._count = plan.watched, list[str](), 0
        ticket, *self._formats = re.findall(r"x*[^x=]", cast(DrawRun, plan.run).format)
        for uniform in uniforms:
            self._take(uniform)
        self._names["pack"] = Struct("".join(["=", ticket, *self._formats])).pack
        text = _TEMPLATE.format(
            prelude="; ".join(self._prelude),
            key=", ".join(self._key + self._handles),
            handles=", ".join(self._handles),
            count=len(call.uniforms),
            tests="".join(f" and {test}" for test in self._tests)
            + "".join(unchanged(each, self._constant) for each in _of_the_user(dependencies)),
            numbers=", ".join(self._numbers),
        )
        exec(compile(text, "<kernelbook draw>", "exec"), self._names)
        self.repeat: Callable[..., bool] = self._names["repeat"]
        """Takes the fields of a `Call`, from the method that the user called. True if it drew."""

    def learn(self, call: Call, launched: Launched) -> None:
        """Unless the launch had a copy in an array's place."""
        _, _, plan, handles, trust = launched
        with suppress(*UNFAMILIAR):
            key, given = self._names["key_of"](*call)
            if set(handles) <= given:
                send = cast(DrawRun, plan.run).bound(
                    [plan.connection.session.mailbox.handle, *handles]
                )
                is_small = math.prod(plan.launched.grid) <= _FEW_CORNERS
                most = _MOST_SMALL_IN_FLIGHT if is_small else MOST_IN_FLIGHT
                repeat = plan.launched, plan.loop_budget, most, send, *trust
                remember(self._repeats, key, repeat, _MOST_REPEATS)

    def _take_array(self, array: str) -> None:
        self._key.append(f"{array}._layout")
        self._handles.append(f"{array}._memory.handle")

    def _let(self, expression: str) -> str:
        name = f"v{len(self._prelude)}"
        self._prelude.append(f"{name} = {expression}")
        return name

    def _take(self, uniform: Uniform) -> None:
        source, given, convert, value = uniform
        name = self._let(source)
        self._tests.append(f"type({name}) is {self._constant(type(given))}")
        if isinstance(given, Array | Framebuffer) and isinstance(value, Array):
            return self._take_array(name if isinstance(given, Array) else f"{name}._color")
        kind = struct_type(type(value)) if definition_of(type(value)) else type_of_value(value)
        if kind is None or isinstance(kind, Bundle):
            raise Unrepeatable
        first, self._count = self._count, self._count + len(kind.leaves)
        watched = [n - first for n in self._watched if first <= n < self._count]
        if convert is None and type(given) in (float, int):
            self._numbers.append(name)
            self._key += [name] * len(watched)
        elif isinstance(value, Composite) and _is_of_floats(given, value):
            self._take_floats(name, given, first)
        else:
            if convert is not None:
                name = self._let(f"{self._constant(convert)}({name}, target)")
                self._tests.append(f"type({name}) is {self._constant(type(value))}")
            numbers = self._let(f"numbers_of({name}, {self._constant(kind)}, '')")
            self._numbers.append(f"*{numbers}")
            self._key += [f"{numbers}[{n}]" for n in watched]

    def _take_floats(self, name: str, given: Any, first: int) -> None:
        """A vector or a matrix. Packing refuses what is too large, as the general path does."""
        if type(given) is tuple:
            self._tests += [f"len({name}) == {len(given)}", f"plain(map(type, {name}))"]
            return self._numbers.append(f"*{name}")
        self._tests.append(f"{name}.dtype is {self._constant(given.dtype)}")
        self._tests.append(f"{name}.shape == {given.shape}")
        if given.dtype != np.float32:
            return self._numbers.append(f"*{name}.ravel().tolist()")
        self._numbers.append(f"{name}.tobytes()")
        whole = f"{self._formats[first][:-1]}{given.nbytes}s"
        self._formats[first : self._count] = [whole] + [""] * (given.size - 1)


def _of_the_user(dependencies: Sequence[Dependency]) -> Iterable[Dependency]:
    """Each once. Those within kernelbook would take as long to test as all the rest."""

    def is_ours(owner: Any) -> bool:
        namespace = owner.__globals__ if isinstance(owner, FunctionType) else owner
        return type(namespace) is dict and str(namespace.get("__file__")).startswith(PACKAGE)

    theirs = (each for each in dependencies if not is_ours(each.owner))
    return {(id(each.owner), each.name, id(each.value)): each for each in theirs}.values()


def _is_of_floats(given: Any, value: Composite) -> bool:
    """Whether it has floats, and they were given as plain numbers."""
    if value._ir_type.dtype.base != np.float32:
        return False
    if type(given) is tuple:
        return _are_plain(map(type, given))
    return type(given) in (np.ndarray, type(value)) and given.dtype in (np.float32, np.float64)
