"""`@kb.kernel`, and the kernel that it makes of a Python function."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any, overload

from kernelbook._errors import CompileError
from kernelbook.backends._contract import Shape
from kernelbook.frontends._translation import Options, Translation
from kernelbook.frontends.python._definitions import definition_of
from kernelbook.frontends.python._names import note_local_types
from kernelbook.frontends.python._signature import Form, parameters_of
from kernelbook.frontends.python._translate import translate
from kernelbook.runtime._binding import MOST_EXTENT, Binding, placeholder
from kernelbook.runtime._compilations import Compilations
from kernelbook.runtime._device import Device
from kernelbook.runtime._kernel import Kernel, in_scope, sizes_of
from kernelbook.runtime._launch import Launch, check_size, grid_of
from kernelbook.runtime._library_keys import library_key
from kernelbook.runtime._scope import state
from kernelbook.runtime._session import shown
from kernelbook.runtime._specialisation import Specialisation
from kernelbook.runtime._staging import Placement
from kernelbook.runtime._translated import Translated
from kernelbook.runtime._tuning import Choice, kind_of_launch


class PythonKernel(Kernel):
    def __init__(self, function: FunctionType, options: Options) -> None:
        super().__init__(function.__name__, function.__globals__)
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._options = options
        note_local_types(function)
        if "__trusted__" not in function.__globals__:
            with suppress(CompileError):
                definition_of(function)  # Read now, before its file can change; launches complain.

    def _start(self, earlier: Compilations | None) -> Compilations:
        compiled = Compilations(inspect.signature(self._function, follow_wrapped=False), earlier)
        compiled.dependencies.attribute(self._function, "__code__")
        compiled.parameters = parameters_of(self._function, compiled.dependencies)
        return compiled

    def _recipe(self) -> tuple[Callable[..., Kernel], tuple[Any, ...]]:
        return type(self), (self._function, self._options)

    def _launch_of_groups(self, counts: Shape) -> Callable[..., None]:
        name, group = self.__name__, self._options.group
        if group is None:
            raise TypeError(f"kernel `{name}` has no groups; write `@kb.kernel(group=256)`")
        if len(counts) != len(group):
            raise ValueError(
                f"kernel `{name}` has group={shown(group)}, so it needs {len(group)} counts"
            )
        return self[tuple(map(operator.mul, counts, group))]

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

    def _specialise(
        self,
        compiled: Compilations,
        forms: tuple[Form, ...],
        rank: int,
        group: Shape | None = None,
    ) -> Specialisation:
        options = in_scope(self._options if group is None else replace(self._options, group=group))
        if options.group and len(options.group) != rank:
            raise ValueError(
                f"kernel `{self.__name__}` has group={shown(options.group)}, so its grid needs as "
                f"many axes: {len(options.group)}, not {rank}"
            )

        def make() -> Specialisation:
            named = dict(zip(compiled.signature.parameters, forms, strict=True))
            return self._translated(compiled, named, rank, options)

        with self._lock:
            return compiled.specialised((forms, rank, options), make)

    def _translated(
        self, compiled: Compilations, forms: Mapping[str, Form], rank: int, options: Options
    ) -> Specialisation:
        key = library_key(self._function, tuple(forms.items()), rank, options)
        return Translated(self._translator(compiled, forms, rank), options, self._lines, key=key)

    def _translator(
        self, compiled: Compilations, forms: Mapping[str, Form], rank: int
    ) -> Callable[[Options], Translation]:
        return partial(translate, self._function, forms, rank, dependencies=compiled.dependencies)

    @property
    def _lines(self) -> tuple[int, int]:
        node = definition_of(self._function).node
        return node.lineno, node.end_lineno or node.lineno

    def _launch_from(self, caller: Any, grid: Shape, values: Mapping[str, Any]) -> None:
        """A launch on somebody else's behalf, with every argument by name."""
        code, rest = self._function.__code__, dict(values)
        args = [rest.pop(name) for name in code.co_varnames[: code.co_posonlyargcount]]
        self._route(None)(grid, args, rest, caller)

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
        None if group is None else sizes_of(group, "`group`", 1), bool(fast_math), bool(checked)
    )

    def decorate(function: Any) -> Kernel:
        function = function._function if isinstance(function, PythonKernel) else function
        if not isinstance(function, FunctionType):
            raise TypeError(
                f"@kb.kernel goes on a function, not on {function!r}; its options are given by "
                "name, as in `@kb.kernel(group=256)`"
            )
        return PythonKernel(function, options)

    return decorate if function is None else decorate(function)
