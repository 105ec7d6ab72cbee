"""`@kb.kernel`, and the object that it makes."""

from __future__ import annotations

import functools
import inspect
import operator
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from types import FrameType, FunctionType, MethodType
from typing import Any, overload

import numpy as np

from kernelbook._errors import BackendUnavailable, CompileError, KernelError, Unsupported
from kernelbook.backends._contract import Shape
from kernelbook.frontends._translation import Options
from kernelbook.frontends.python._definitions import definition_of
from kernelbook.frontends.python._names import note_local_types
from kernelbook.frontends.python._signature import Form, TupleForm
from kernelbook.runtime._binding import MOST_EXTENT, Binding, placeholder
from kernelbook.runtime._compilations import MOST_SPECIALISATIONS, Compilations
from kernelbook.runtime._device import Device
from kernelbook.runtime._fast_path import FastPath, Launcher
from kernelbook.runtime._host_data import integers_of
from kernelbook.runtime._launch import Launch, check_size, grid_of, home_of
from kernelbook.runtime._resident import Resident
from kernelbook.runtime._scope import default_device, latest_use, scoped, state
from kernelbook.runtime._session import shown
from kernelbook.runtime._specialisation import Plan, Specialisation, remember
from kernelbook.runtime._staging import Placement
from kernelbook.runtime._tuning import Choice, Tuning, kind_of_launch, tune

_USERS_ERRORS = (
    CompileError, KernelError, Unsupported, BackendUnavailable, TypeError, ValueError,
    OverflowError, MemoryError,
)  # fmt: skip


class Kernel:
    """A function that runs once for each point of a grid: `kernel[grid](arguments)`."""

    __name__: str

    def __init__(self, function: FunctionType, options: Options) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._options = options
        self._cell_device, self._cell_default = state.scope.cell_device, latest_use()
        self._compilations: Compilations | None = None
        self._lock = threading.RLock()
        self._fast_path: FastPath | None = None
        self._launcher: Launcher = self._first_launch
        note_local_types(function)
        with suppress(CompileError):
            definition_of(function)  # Read now, before its file can change; launches complain.

    def __repr__(self) -> str:
        return (
            f"<kernel {self.__name__}({', '.join(inspect.signature(self._function).parameters)})>"
        )

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError(
            f"kernel `{self.__name__}` needs a grid: write `{self.__name__}[n](…)` for n threads"
        )

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        """The launch of one thread for each point of `grid`."""
        return MethodType(self._launcher, () if grid is None else grid)

    __iter__ = None  # Otherwise `__getitem__` would make a kernel an endless sequence.

    @property
    def groups(self) -> _Groups:
        """`kernel.groups[n](…)` launches n whole groups."""
        return _Groups(self)

    @property
    def tune(self) -> _Tuner:
        """`kernel.tune[grid](…)` tries group sizes, or thread counts on `cpu`, and keeps the best.

        It runs on copies, so the arguments stay as they were.
        """
        return _Tuner(self)

    def source(self, target: str, /, *args: Any, grid: Any = None, **kwargs: Any) -> str:
        """The code generated for `target`, which is `ir` or a backend; no device is needed.

        With arguments and a grid it is the code of that launch, without the checks that these
        prove needless. Without arguments, the annotations give the types.
        """
        try:
            return self._source(target, args, kwargs, grid)
        except _USERS_ERRORS as error:
            raise error.with_traceback(None) from None

    def _source(
        self, target: str, args: Sequence[Any], kwargs: Mapping[str, Any], grid: Any
    ) -> str:
        compiled = self._current()
        known = bool(args or kwargs)
        if known:
            values = self._values(compiled, args, kwargs)
        else:
            defaults = compiled.signature.parameters
            values = [
                placeholder(p, defaults[p.name].default, self.__name__) for p in compiled.parameters
            ]
        binding = Binding(self.__name__, compiled.parameters, values)
        placement = Placement(binding.arrays)
        forms = binding.forms_with(placement.forms)
        numbers = (placement.geometry, binding.scalars) if known else ((), ())
        if grid is not None:
            extents = grid_of(grid, binding, self.__name__)
            return self._specialise(compiled, forms, len(extents)).source(target, extents, *numbers)
        errors = []
        for rank in [len(self._options.group)] if self._options.group else (1, 2, 3):
            try:
                specialisation = self._specialise(compiled, forms, rank)
                return specialisation.source(target, (MOST_EXTENT,) * rank, *numbers)
            except CompileError as error:
                errors.append(error)
        raise next((error for error in errors if "unpack" not in str(error)), errors[0])

    def _current(self) -> Compilations:
        pins = state.scope.pins
        return self._latest() if pins is None else pins.kept(self, self._function, self._latest)

    def _latest(self) -> Compilations:
        with self._lock:
            compiled = self._compilations
            if compiled is None or not compiled.is_current():
                self._fast_path, self._launcher = None, self._first_launch
                compiled = self._compilations = Compilations(self._function, compiled)
            return compiled

    def _values(
        self, compiled: Compilations, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Sequence[Any]:
        try:
            bound = compiled.signature.bind(*args, **kwargs)
        except TypeError as error:
            names = ", ".join(compiled.signature.parameters)
            hint = "; a kernel is not bound to an object" * names.startswith("self,")
            raise TypeError(f"kernel `{self.__name__}` takes ({names}): {error}{hint}") from None
        bound.apply_defaults()
        return list(bound.arguments.values())

    def _specialise(
        self,
        compiled: Compilations,
        forms: tuple[Form, ...],
        rank: int,
        group: Shape | None = None,
    ) -> Specialisation:
        options, scope = self._options, state.scope
        if group is not None:
            options = replace(options, group=group)
        if scope.fast_math or scope.unchecked:
            fast_math, checked = (
                options.fast_math or scope.fast_math,
                options.checked and not scope.unchecked,
            )
            options = replace(options, fast_math=fast_math, checked=checked)
        if options.group and len(options.group) != rank:
            raise ValueError(
                f"kernel `{self.__name__}` has group={shown(options.group)}, so its grid needs as "
                f"many axes: {len(options.group)}, not {rank}"
            )
        with self._lock:
            return compiled.specialised(forms, rank, options)

    def _device(self, binding: Binding) -> Device:
        remembered = self._cell_device if self._cell_default is latest_use() else None
        return home_of(binding, state.scope.device) or remembered or default_device()

    def _first_launch(self, grid: Any, /, *args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        self._route(None)(grid, args, kwargs, sys._getframe(1))

    def _launch_from(self, caller: Any, grid: Shape, values: Mapping[str, Any]) -> None:
        """A launch on somebody else's behalf, with every argument by name."""
        code, rest = self._function.__code__, dict(values)
        args = [rest.pop(name) for name in code.co_varnames[: code.co_posonlyargcount]]
        self._route(None)(grid, args, rest, caller)

    def _route(self, tried: FastPath | None) -> Callable[..., None]:
        """A `kernel[grid]` that was kept in a variable may be older than the fast path."""
        path = self._fast_path
        return self._launch if path is None or path is tried else path.take_over

    def _launch(
        self, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any], caller: FrameType
    ) -> None:
        __tracebackhide__ = True
        try:
            compiled, scope = self._current(), state.scope
            values = self._values(compiled, args, kwargs)
            launch, forms = self._prepare(compiled, grid, values, caller, None)
            if scope.observer is not None:
                scope.observer(launch)
            plan = launch.run()
        except _USERS_ERRORS as error:
            raise error.with_traceback(None) from None
        if launch.is_asynchronous and scope.observer is None:
            self._learn(compiled, launch, forms, grid, values, plan)

    def _prepare(
        self,
        compiled: Compilations,
        grid: Any,
        values: Sequence[Any],
        caller: Any,
        choice: Choice | None,
        device: Device | None = None,
    ) -> tuple[Launch, tuple[Form, ...]]:
        binding = Binding(self.__name__, compiled.parameters, values)
        extents = grid_of(grid, binding, self.__name__)
        check_size(extents, self.__name__)
        device = device or self._device(binding)
        if binding.needs_device:
            binding = Binding(self.__name__, compiled.parameters, values, device)
        placement = Placement(binding.arrays)
        forms = binding.forms_with(placement.forms)
        choice = choice or compiled.tuned.get(kind_of_launch(device, extents, forms), Choice())
        specialisation = self._specialise(compiled, forms, len(extents), choice.group)
        threads, place = state.scope.threads or choice.threads, (caller.f_code, caller.f_lasti)
        launch = Launch(specialisation, binding, placement, extents, device, threads, place)
        if binding.needs_device:
            launch.on = lambda other: self._prepare(compiled, grid, values, caller, None, other)[0]
            named = dict(zip(compiled.signature.parameters, values, strict=True))
            args = [named.pop(name) for name in list(named)[: self._function.__code__.co_argcount]]
            launch.source_elsewhere = lambda target: self._source(target, args, named, grid)
        return launch, forms

    def _tune(self, grid: Any, /, *args: Any, **kwargs: Any) -> Tuning:
        __tracebackhide__ = True
        try:
            compiled, caller = self._current(), sys._getframe(1)
            values = self._values(compiled, args, kwargs)
            with scoped(threads=None):
                usual, forms = self._prepare(compiled, grid, values, caller, Choice())
                tuning, best = tune(
                    usual, lambda choice: self._prepare(compiled, grid, values, caller, choice)[0]
                )
        except _USERS_ERRORS as error:
            raise error.with_traceback(None) from None
        with self._lock:
            compiled.tuned[kind_of_launch(usual.device, usual.grid, forms)] = best
            compiled.fast_paths.clear()
            self._fast_path, self._launcher = None, self._first_launch
        return tuning

    def _learn(
        self,
        compiled: Compilations,
        launch: Launch,
        forms: tuple[Form, ...],
        grid: Any,
        values: Sequence[Any],
        plan: Plan,
    ) -> None:
        """Prepares the fast path for the next launch like this one."""
        named = zip(compiled.signature.parameters, values, strict=True)
        grid_array = next((n for n, v in named if v is grid and isinstance(v, Resident)), None)
        if grid_array is None and not isinstance(grid, int | tuple | np.integer):
            return
        if any(map(_hides_its_type, values)) or not FastPath.can_name(compiled.signature):
            return
        with self._lock:
            device = plan.connection.device if any(map(_is_provided, forms)) else None
            edition = compiled.dependencies.edition
            key = launch.specialisation, plan.watched, grid_array, device, edition
            path = compiled.fast_paths.get(key)
            if path is None:
                path = FastPath(
                    self.__name__,
                    compiled.signature,
                    forms,
                    plan.watched,
                    compiled.dependencies.all,
                    self._route,
                    grid_array,
                    device,
                )
                remember(compiled.fast_paths, key, path, MOST_SPECIALISATIONS)
            path.learn(grid, values, plan, launch._binding)
            if compiled is self._compilations:
                self._fast_path, self._launcher = path, path.launch


def _is_provided(form: Form) -> bool:
    return isinstance(form, TupleForm) and (form.is_provided or any(map(_is_provided, form.items)))


def _hides_its_type(value: Any) -> bool:
    """The fast path goes by an argument's class, which for these says too little."""
    if isinstance(value, tuple):
        return any(map(_hides_its_type, value))
    return isinstance(value, np.void | np.ndarray) and value.ndim == 0


class _Tuner:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def __getitem__(self, grid: Any) -> Callable[..., Tuning]:
        return MethodType(self._kernel._tune, () if grid is None else grid)

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError(f"tuning needs a grid: write `{self._kernel.__name__}.tune[n](…)`")

    __iter__ = None


class _Groups:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def __getitem__(self, counts: Any) -> Callable[..., None]:
        name, group = self._kernel.__name__, self._kernel._options.group
        if group is None:
            raise TypeError(f"kernel `{name}` has no groups; write `@kb.kernel(group=256)`")
        sizes = _sizes(counts, f"the number of groups of kernel `{name}`", least=0)
        if len(sizes) != len(group):
            raise ValueError(
                f"kernel `{name}` has group={shown(group)}, so it needs {len(group)} counts"
            )
        return self._kernel[tuple(map(operator.mul, sizes, group))]


def _sizes(given: Any, what: str, least: int) -> Shape:
    if (sizes := integers_of(given)) is None:
        raise TypeError(f"{what} must be an integer or a tuple of them, not {given!r}")
    if not 1 <= len(sizes) <= 3 or min(sizes) < least:
        raise ValueError(f"{what} needs 1 to 3 sizes of at least {least}, not {given!r}")
    return sizes


@overload
def kernel(
    function: Callable[..., Any],
    /,
    *,
    group: Any = None,
    fast_math: bool = False,
    checked: bool = True,
) -> Kernel: ...
@overload
def kernel(
    *, group: Any = None, fast_math: bool = False, checked: bool = True
) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(
    function: Any = None, /, *, group: Any = None, fast_math: bool = False, checked: bool = True
) -> Any:
    """Makes a function a kernel. It is compiled at its first launch, `kernel[grid](…)`.

    `group` is the shape of the threads that share memory and barriers. `fast_math` relaxes
    floating point. `checked=False` leaves out the bounds checks.
    """
    options = Options(
        None if group is None else _sizes(group, "`group`", 1), bool(fast_math), bool(checked)
    )

    def decorate(function: Any) -> Kernel:
        function = function._function if isinstance(function, Kernel) else function
        if not isinstance(function, FunctionType):
            raise TypeError(
                f"@kb.kernel goes on a function, not on {function!r}; its options are given by "
                "name, as in `@kb.kernel(group=256)`"
            )
        return Kernel(function, options)

    return decorate if function is None else decorate(function)
