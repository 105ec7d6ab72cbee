"""The hot path of a launch with device arrays: a generated function that does one look-up.

It only repeats launches that the general path has made. Anything unfamiliar, or any complaint on
the way, sends the launch back there to be made or explained.
"""

from __future__ import annotations

import itertools
import struct
import sys
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from kernelbook.frontends.python._dependencies import Dependency
from kernelbook.frontends.python._signature import ArrayForm, Form, StaticForm, TupleForm
from kernelbook.ir._types import F32, F64, I32, I64, U32, U64
from kernelbook.runtime._binding import static_key
from kernelbook.runtime._host_data import numbers_of
from kernelbook.runtime._scope import state
from kernelbook.runtime._session import MOST_IN_FLIGHT
from kernelbook.runtime._specialisation import Plan, remember

Launcher = Callable[..., None]
_PACKED_AS_THEY_ARE = (I32, U32, I64, U64, F32, F64)

_TEMPLATE = """
def key_of(grid, {parameters}):
    {prelude}
    return {key}

def launch(grid, /, *args, **kwargs):
    __tracebackhide__ = True
    try:
        [{parameters}] = args
        {prelude}
        plan = plans[{key}]
        connection = plan.connection
        if not kwargs and plan.loop_budget == connection.loop_budget{unchanged}:
            with connection.lock:
                session = connection.local.session
                pending = session.pending
                if len(pending) < {most_in_flight}:
                    caller = getframe(1)
                    pending.append((plan, caller.f_code, caller.f_lasti))
                    try:
                        return plan.run(session.mailbox.handle, {handles}, len(pending), {scalars})
                    except KeyboardInterrupt:
                        connection.interrupt()
                        raise
                    except unfamiliar:
                        pending.pop()
    except unfamiliar:
        pass
    return otherwise(grid, args, kwargs, getframe(1))
"""


class FastPath:
    """Serves the launches of one specialisation."""

    def __init__(
        self,
        forms: Sequence[Form],
        watched: Sequence[int],
        dependencies: Sequence[Dependency],
        otherwise: Callable[..., None],
    ) -> None:
        self._plans: dict[Hashable, Plan] = {}
        self._names: dict[str, Any] = {
            "plans": self._plans, "state": state, "getframe": sys._getframe, "otherwise": otherwise,
            "static_key": static_key, "unfamiliar": _UNFAMILIAR,
        }  # fmt: skip
        self._prelude = ["pass"]
        self._key = ["grid", "state.scope"]
        self._arrays: list[tuple[str, int]] = []
        self._scalars: list[str] = []
        parameters = [f"a{number}" for number in range(len(forms))]
        for parameter, form in zip(parameters, forms, strict=True):
            self._take(parameter, form)
        self._key += [self._scalars[number] for number in watched]
        self._key += [f"{a} is {b}" for (a, _), (b, _) in itertools.combinations(self._arrays, 2)]
        buffers = dict(sorted((buffer, array) for array, buffer in self._arrays))
        text = _TEMPLATE.format(
            parameters=", ".join(parameters),
            prelude="; ".join(self._prelude),
            key=", ".join(self._key),
            unchanged="".join(map(self._unchanged, dependencies)),
            handles=", ".join(f"{array}._memory.handle" for array in buffers.values()),
            scalars=", ".join(self._scalars),
            most_in_flight=MOST_IN_FLIGHT,
        )
        exec(compile(text, "<kernelbook launch>", "exec"), self._names)
        self.launch: Launcher = self._names["launch"]

    def learn(self, grid: Any, values: Sequence[Any], plan: Plan) -> None:
        remember(self._plans, self._names["key_of"](grid, *values), plan)

    def _constant(self, value: Any) -> str:
        name = f"c{len(self._names)}"
        self._names[name] = value
        return name

    def _unchanged(self, dependency: Dependency) -> str:
        test = "==" if isinstance(dependency.value, bytes) else "is"
        return f" and {self._constant(dependency.read)}() {test} {self._constant(dependency.value)}"

    def _take(self, argument: str, form: Form) -> None:
        if isinstance(form, ArrayForm):
            self._key.append(f"{argument}._layout")
            self._arrays.append((argument, form.buffer))
            return
        self._key.append(f"{argument}.__class__")
        if isinstance(form, TupleForm):
            if form.owner is None:
                self._key.append(f"len({argument})")
            for number, item in enumerate(form.items):
                self._take(
                    f"{argument}.{form.names[number]}" if form.owner else f"{argument}[{number}]",
                    item,
                )
        elif isinstance(form, StaticForm) and form.type is None:
            self._key.append(f"static_key({argument})")
        elif not isinstance(form, StaticForm) and form.type in _PACKED_AS_THEY_ARE:
            self._scalars.append(argument)
        else:
            assert form.type is not None
            numbers = f"n{len(self._prelude)}"
            convert = self._constant(partial(numbers_of, type_=form.type, name=""))
            self._prelude.append(f"{numbers} = {convert}({argument})")
            if isinstance(form, StaticForm):
                self._key.append(f"repr({numbers})")
            else:
                self._scalars += [f"{numbers}[{n}]" for n in range(len(form.type.leaves))]


_UNFAMILIAR = (LookupError, AttributeError, TypeError, ValueError, OverflowError, struct.error)
