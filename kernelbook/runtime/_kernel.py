"""What kernels of every language share: the ways to launch one."""

from __future__ import annotations

import inspect
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import FrameType, MethodType
from typing import Any

import numpy as np

from kernelbook._errors import BackendUnavailable, CompileError, KernelError, Unsupported
from kernelbook.backends import _naga as naga
from kernelbook.backends._contract import Shape
from kernelbook.frontends._translation import Options
from kernelbook.frontends.python._signature import Form, TupleForm
from kernelbook.runtime._binding import Arguments
from kernelbook.runtime._compilations import MOST_SPECIALISATIONS, Compilations
from kernelbook.runtime._device import Device
from kernelbook.runtime._fast_path import FastPath, Launcher
from kernelbook.runtime._guests import is_guest_type
from kernelbook.runtime._host_data import integers_of
from kernelbook.runtime._launch import Launch, home_of
from kernelbook.runtime._outside import Visit
from kernelbook.runtime._recording import here
from kernelbook.runtime._repeats import repeat
from kernelbook.runtime._resident import Resident, UnfitView
from kernelbook.runtime._scope import default_device, latest_use, scoped, state
from kernelbook.runtime._specialisation import Plan, remember
from kernelbook.runtime._tuning import Choice, Tuning, kind_of_launch, tune

_USERS_ERRORS = (
    CompileError, KernelError, Unsupported, BackendUnavailable, TypeError, ValueError,
    OverflowError, MemoryError,
)  # fmt: skip


def in_scope(options: Options) -> Options:
    """With what the running cell's flags ask for."""
    scope = state.scope
    if not (scope.fast_math or scope.unchecked):
        return options
    fast_math = options.fast_math or scope.fast_math
    return replace(options, fast_math=fast_math, checked=options.checked and not scope.unchecked)


class Kernel(ABC):
    """A function that runs once for each point of a grid: `kernel[grid](arguments)`."""

    def __init__(self, name: str, namespace: Mapping[str, Any]) -> None:
        self.__name__ = name
        self._namespace = namespace
        """Where a newer definition would appear."""
        self._cell_device, self._cell_default = state.scope.cell_device, latest_use()
        self._compilations: Compilations | None = None
        self._lock = threading.RLock()
        self._fast_path: FastPath | None = None
        self._launcher: Launcher = self._first_launch

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}({', '.join(inspect.signature(self).parameters)})>"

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

        For `metal` and `dx12` it is always WGSL. The targets `msl` and `hlsl` give what becomes of
        that, and raise `Unsupported` unless the translator naga is installed.

        With arguments and a grid it is the code of that launch, without the checks that these
        prove needless. Without arguments, the annotations give the types.
        """
        try:
            grid, given, named = Visit(self.__name__, grid, args, kwargs).given
            if (language := str(target).strip().lower()) in naga.BACKEND_OF:
                wgsl = self._source(naga.BACKEND_OF[language], given, named, grid)
                return naga.translated(wgsl, language)
            return self._source(target, given, named, grid)
        except _USERS_ERRORS as error:
            raise error.with_traceback(None) from None

    @abstractmethod
    def _source(
        self, target: str, args: Sequence[Any], kwargs: Mapping[str, Any], grid: Any
    ) -> str: ...

    @abstractmethod
    def _start(self, earlier: Compilations | None) -> Compilations:
        """With nothing compiled yet."""

    @abstractmethod
    def _launch_of_groups(self, counts: Shape) -> Callable[..., None]: ...

    @abstractmethod
    def _prepare(
        self,
        compiled: Compilations,
        grid: Any,
        values: Sequence[Any],
        caller: Any,
        choice: Choice | None,
    ) -> tuple[Launch, tuple[Form, ...]]:
        """The launch, and the form of each value; no forms if the fast path cannot repeat it."""

    def _current(self) -> Compilations:
        pins = state.scope.pins
        return self._latest() if pins is None else pins.kept(self, self._latest)

    def _latest(self) -> Compilations:
        with self._lock:
            compiled = self._compilations
            if compiled is None or not compiled.is_current():
                self._fast_path, self._launcher = None, self._first_launch
                compiled = self._compilations = self._start(compiled)
            return compiled

    def _unload(self) -> None:
        with self._lock:
            self._compilations, self._fast_path, self._launcher = None, None, self._first_launch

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

    def _from_variables(self, variables: Mapping[str, Any]) -> Mapping[str, Any]:
        """A notebook's variables, and the arguments that can be put together from them."""
        return variables

    def _remembered_device(self) -> Device | None:
        return self._cell_device if self._cell_default is latest_use() else None

    def _device(self, binding: Arguments) -> Device:
        return home_of(binding, state.scope.device) or self._remembered_device() or default_device()

    def _recipe(self) -> tuple[Callable[..., Kernel], tuple[Any, ...]]:
        """A function and its arguments, which make this kernel again in another process."""
        raise TypeError(f"kernel `{self.__name__}` belongs to this process")

    def _first_launch(self, grid: Any, /, *args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        self._route(None)(grid, args, kwargs, sys._getframe(1))

    def _launch_on_guests(self, grid: Any, /, *args: Any, **kwargs: Any) -> None:
        """It is the launcher for as long as launches are on other libraries' arrays."""
        __tracebackhide__ = True
        route, caller = self._route(None), sys._getframe(1)
        if kwargs or not repeat(route, grid, args, caller):
            with self._lock:
                self._launcher = self._fast_path.launch if self._fast_path else self._first_launch
            route(grid, args, kwargs, caller)

    def _route(self, tried: FastPath | None) -> Callable[..., None]:
        """A `kernel[grid]` that was kept in a variable may be older than the fast path."""
        path = self._fast_path
        return self._launch if path is None else self._switch if path is tried else path.take_over

    def _switch(
        self, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any], caller: FrameType
    ) -> None:
        """To the fast path of another specialisation, if one has made this launch before."""
        __tracebackhide__ = True
        latest, compiled = self._fast_path, self._compilations
        for value in args:
            if is_guest_type[type(value)]:
                return self._launch(grid, args, kwargs, caller)
        if latest and compiled and not kwargs and not latest.knows(grid, args):
            for path in reversed(list(compiled.fast_paths.values())):
                if path.knows(grid, args):
                    with self._lock:
                        if self._fast_path is not latest:
                            break
                        self._fast_path, self._launcher = path, path.launch
                    return path.take_over(grid, args, kwargs, caller)
        self._launch(grid, args, kwargs, caller)

    def _launch(
        self, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any], caller: FrameType
    ) -> None:
        __tracebackhide__ = True
        try:
            if (visit := Visit(self.__name__, grid, args, kwargs)).changes:
                with visit as given:
                    self._route(None)(*given, caller)
                if visit.is_repeatable and self._fast_path is not None:
                    self._launcher = self._launch_on_guests
                return
            compiled, scope = self._current(), state.scope
            values = self._values(compiled, args, kwargs)
            launch, forms = self._prepare_any(compiled, grid, values, caller)
            if here.capture is not None:
                return here.capture.add_launch(launch, self, compiled)
            if scope.observer is not None:
                scope.observer(launch)
            plan = launch.run()
        except _USERS_ERRORS as error:
            raise error.with_traceback(None) from None
        if forms and launch.is_asynchronous and scope.observer is None:
            self._learn(compiled, launch, forms, grid, values, plan)

    def _prepare_any(
        self, compiled: Compilations, grid: Any, values: Sequence[Any], caller: FrameType
    ) -> tuple[Launch, tuple[Form, ...]]:
        """A copy stands in for each view that the kernel cannot address."""
        try:
            return self._prepare(compiled, grid, values, caller, None)
        except UnfitView as unfit:
            view = unfit.view
            given = dict(zip(compiled.signature.parameters, values, strict=True))
            if not (names := [name for name, value in given.items() if value is view]):
                raise
            copy = view.copy()
            grid, *values = (copy if each is view else each for each in (grid, *values))
            launch, _ = self._prepare_any(compiled, grid, values, caller)
            written = {member.path.partition(".")[0] for member in launch.written}
            for name, other in given.items():
                conflicts = name not in names and not written.isdisjoint([name, *names])
                if conflicts and isinstance(other, Resident) and view._shares_bytes(other):
                    raise
            if not written.isdisjoint(names):
                launch.afterwards.append(lambda: view._assign(copy))
            return launch, ()

    def _tune(self, grid: Any, /, *args: Any, **kwargs: Any) -> Tuning:
        __tracebackhide__ = True
        try:
            compiled, caller = self._current(), sys._getframe(1)
            visit = Visit(self.__name__, grid, args, kwargs)
            with visit as (grid, given, named), scoped(threads=None):
                values = self._values(compiled, given, named)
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
                    launch.writes,
                    plan.watched,
                    compiled.dependencies.all,
                    self._route,
                    grid_array,
                    device,
                )
                remember(compiled.fast_paths, key, path, MOST_SPECIALISATIONS)
            path.learn(grid, values, plan, launch.binding)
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
        what = f"the number of groups of kernel `{self._kernel.__name__}`"
        return self._kernel._launch_of_groups(sizes_of(counts, what, least=0))


def sizes_of(given: Any, what: str, least: int) -> Shape:
    if (sizes := integers_of(given)) is None:
        raise TypeError(f"{what} must be an integer or a tuple of them, not {given!r}")
    if not 1 <= len(sizes) <= 3 or min(sizes) < least:
        raise ValueError(f"{what} needs 1 to 3 sizes of at least {least}, not {given!r}")
    return sizes
