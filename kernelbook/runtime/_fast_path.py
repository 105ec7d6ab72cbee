"""The hot path of a launch with device arrays: a generated function that does one look-up.

It only repeats launches that the general path has made. Anything unfamiliar, or any complaint on
the way, sends the launch back there to be made or explained.
"""

from __future__ import annotations

import itertools
import struct
import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from inspect import Parameter, Signature
from types import FrameType
from typing import Any

from kernelbook.frontends.python._dependencies import MISSING, Dependency
from kernelbook.frontends.python._signature import (
    ArrayForm,
    ConvertedForm,
    Form,
    StaticForm,
    TupleForm,
)
from kernelbook.ir._types import F32, F64, I32, I64, U32, U64
from kernelbook.runtime._binding import Arguments, static_key
from kernelbook.runtime._host_data import numbers_of
from kernelbook.runtime._recording import hooks
from kernelbook.runtime._scope import state
from kernelbook.runtime._session import MOST_IN_FLIGHT
from kernelbook.runtime._specialisation import Plan, remember

Launcher = Callable[..., None]
_PACKED_AS_THEY_ARE = (I32, U32, I64, U64, F32, F64)

UNFAMILIAR = (LookupError, AttributeError, TypeError, ValueError, OverflowError, struct.error)

# The parameters have the kernel's own names, so that Python binds keywords and defaults. Every
# other name starts with two underscores. The lock is taken by hand, as `with` is slower.
_TEMPLATE = """
def key_of(__grid, {parameters}):
    {prelude}
    return {key}

def plan_of(__grid, {parameters}):
    {prelude}
    return __plans[{key}], [{handles}]

def launch(__grid, /, {positional}*__more, {keyword_only}__caller=None, **__others):
    try:
        {prelude}
        __plan = __plans[{key}]
        __on = __plan.connection
        if not (__more or __others) and __plan.loop_budget == __on.loop_budget{unchanged}:
            try:
                __on.lock.acquire()
                __session = __on.local.session
                __pending = __session.pending
                if (__ticket := __len(__pending) + 1) > {most_in_flight}:
                    __on.collect(is_full=True)
                    __ticket = 1
                __caller = __caller or __frame(1)
                __pending.append((__plan.launched, __caller.f_code, __caller.f_lasti))
                try:
                    if __hooks:
                        __values = __session.mailbox.handle, {handles}, __ticket, {scalars}
                        return __on.run_hooked(__plan, __pending[-1], __values, {uses})
                    __run = __plan.run
                    return __run(__session.mailbox.handle, {handles}, __ticket, {scalars})
                except __KeyboardInterrupt:
                    __on.interrupt()
                    raise
                except __unfamiliar:
                    __pending.pop()
                except __Exception:
                    __on.check_presence()
                    raise
            finally:
                try:
                    __on.lock.release()
                except __RuntimeError:  # The wait for it was interrupted.
                    pass
    except __unfamiliar:
        pass
    __route()(__grid, *__as_given(({parameters},), __more, __others), __caller or __frame(1))
"""


class FastPath:
    """Serves the launches of one specialisation."""

    def __init__(
        self,
        name: str,
        signature: Signature,
        forms: Sequence[Form],
        writes: tuple[bool, ...],
        watched: Sequence[int],
        dependencies: Sequence[Dependency],
        route: Callable[[FastPath], Callable[..., None]],
        grid_array: str | None,
        device: Any,
    ) -> None:
        """`grid_array` names the parameter that is also the grid; a key must not keep it alive."""
        self._plans: dict[Hashable, Plan] = {}
        self._names: dict[str, Any] = {
            "__plans": self._plans, "__state": state, "__frame": sys._getframe, "__len": len,
            "__route": partial(route, self), "__as_given": partial(_as_given, signature),
            "__static_key": static_key, "__repr": repr, "__unfamiliar": UNFAMILIAR,
            "__KeyboardInterrupt": KeyboardInterrupt, "__RuntimeError": RuntimeError,
            "__Exception": Exception, "__hooks": hooks, "__device": device,
            "__tracebackhide__": True,
        }  # fmt: skip
        self._prelude = ["pass"]
        self._key = ["__grid" if grid_array is None else f"__grid is {grid_array}", "__state.scope"]
        self._arrays: list[tuple[str, int]] = []
        self._scalars: list[str] = []
        parameters = signature.parameters
        for parameter, form in zip(parameters, forms, strict=True):
            self._take(parameter, form)
        self._key += [self._scalars[number] for number in watched]
        pairs = itertools.combinations(self._arrays, 2)
        self._key += [f"{a}._memory is {b}._memory" for (a, _), (b, _) in pairs]
        buffers = dict(sorted((buffer, array) for array, buffer in self._arrays))
        text = _TEMPLATE.format(
            parameters=", ".join(parameters),
            positional=self._with_defaults(signature, keyword_only=False),
            keyword_only=self._with_defaults(signature, keyword_only=True),
            prelude="; ".join(self._prelude),
            key=", ".join(self._key),
            unchanged="".join(unchanged(each, self._constant) for each in dependencies),
            handles=", ".join(f"{array}._memory.handle" for array in buffers.values()),
            uses=f"({''.join(f'{array}._memory, ' for array in buffers.values())}), {writes}",
            scalars=", ".join(self._scalars),
            most_in_flight=MOST_IN_FLIGHT,
        )
        exec(compile(text, "<kernelbook launch>", "exec"), self._names)
        self.launch: Launcher = self._names["launch"]
        self.launch.__qualname__ = name

    @staticmethod
    def can_name(signature: Signature) -> bool:
        return not any(name.startswith("__") for name in signature.parameters)

    def take_over(self, grid: Any, args: Sequence[Any], kwargs: Any, caller: FrameType) -> None:
        __tracebackhide__ = True
        self.launch(grid, *args, **kwargs, **{"__caller": caller})

    def knows(self, grid: Any, args: Sequence[Any]) -> bool:
        try:
            return self._names["key_of"](grid, *args) in self._plans
        except UNFAMILIAR:
            return False

    def plan_of(self, grid: Any, args: Sequence[Any]) -> tuple[Plan, list[Any]] | None:
        """Of a launch that it knows, with the handles of its buffers."""
        with suppress(*UNFAMILIAR):
            return self._names["plan_of"](grid, *args)  # type: ignore[no-any-return]
        return None

    def learn(self, grid: Any, values: Sequence[Any], plan: Plan, binding: Arguments) -> None:
        if not all(kept.connection.is_open for kept in itertools.islice(self._plans.values(), 1)):
            self._plans.clear()
        try:
            key = self._names["key_of"](grid, *values)
        except KeyError:  # Another thread has changed an accel.
            return
        if binding.is_current():
            remember(self._plans, key, plan)

    def _with_defaults(self, signature: Signature, *, keyword_only: bool) -> str:
        return "".join(
            f"{name}={self._constant(parameter.default)}, "
            for name, parameter in signature.parameters.items()
            if (parameter.kind is parameter.KEYWORD_ONLY) == keyword_only
        )

    def _constant(self, value: Any) -> str:
        return constant_in(self._names, value)

    def _take(self, argument: str, form: Form) -> None:
        if isinstance(form, ArrayForm):
            self._key.append(f"{argument}._layout")
            self._arrays.append((argument, form.buffer))
            return
        if isinstance(form, TupleForm) and form.is_provided:
            self._prelude.append(f"__n{len(self._prelude)} = {argument}._ready[__device]")
            argument = f"__n{len(self._prelude) - 1}"
        self._key.append(f"{argument}.__class__")
        if isinstance(form, TupleForm):
            if form.owner is None:
                self._key.append(f"__len({argument})")
            for number, item in enumerate(form.items):
                self._take(
                    f"{argument}.{form.names[number]}" if form.owner else f"{argument}[{number}]",
                    item,
                )
        elif isinstance(form, ConvertedForm):
            numbers = self._converted(argument, form.convert)
            self._scalars += [f"{numbers}[{n}]" for n in range(form.count)]
        elif isinstance(form, StaticForm) and form.type is None:
            self._key.append(f"__static_key({argument})")
        elif not isinstance(form, StaticForm) and form.type in _PACKED_AS_THEY_ARE:
            self._scalars.append(argument)
        else:
            assert form.type is not None
            numbers = self._converted(argument, partial(numbers_of, type_=form.type, name=""))
            if isinstance(form, StaticForm):
                self._key.append(f"__repr({numbers})")
            else:
                self._scalars += [f"{numbers}[{n}]" for n in range(len(form.type.leaves))]

    def _converted(self, argument: str, convert: Callable[[Any], Sequence[Any]]) -> str:
        numbers = f"__n{len(self._prelude)}"
        self._prelude.append(f"{numbers} = {self._constant(convert)}({argument})")
        return numbers


def constant_in(names: dict[str, Any], value: Any) -> str:
    name = f"__c{len(names)}"
    names[name] = value
    return name


def unchanged(dependency: Dependency, constant: Callable[[Any], str]) -> str:
    owner, name, value = constant(dependency.owner), dependency.name, constant(dependency.value)
    is_missing = dependency.value is MISSING
    if dependency.kind == "contents":
        return f" and {owner}.tobytes() == {value}"
    if dependency.kind == "name":
        return (
            f" and {name!r} not in {owner}" if is_missing else f" and {owner}[{name!r}] is {value}"
        )
    if is_missing:
        return f" and {constant(dependency.read)}() is {value}"
    return f" and {owner}.{name} is {value}"


def quick_test_of(dependencies: Sequence[Dependency]) -> Callable[[], bool]:
    """Whether each is the very object that it was. Otherwise it may still be an equal one."""
    names: dict[str, Any] = {"unfamiliar": UNFAMILIAR}
    tests = "".join(unchanged(each, partial(constant_in, names)) for each in dependencies)
    exec(f"def test():\n try: return True{tests}\n except unfamiliar: return False", names)
    test: Callable[[], bool] = names["test"]
    return test


def _as_given(
    signature: Signature, values: tuple[Any, ...], more: tuple[Any, ...], others: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Arguments that bind as the caller's did, or fail to for the same reason."""
    args: list[Any] = []
    kwargs = dict(others)
    for number, (parameter, value) in enumerate(
        zip(signature.parameters.values(), values, strict=True)
    ):
        if value is Parameter.empty:
            continue
        if len(args) == number and parameter.kind is not parameter.KEYWORD_ONLY:
            args.append(value)
        else:
            kwargs[parameter.name] = value
    return (*args, *more), kwargs
