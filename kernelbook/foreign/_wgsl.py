"""`kb.wgsl`, and the kernel that it makes of each compute entry point."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

from kernelbook._errors import CompileError, Unsupported
from kernelbook.backends._contract import Shape
from kernelbook.foreign._grids import whole_groups
from kernelbook.foreign._kernel import ForeignKernel, Slot
from kernelbook.foreign._module import Module, source_of
from kernelbook.foreign._wgsl_arguments import ShaderArguments
from kernelbook.foreign._wgsl_checks import check_shader
from kernelbook.foreign._wgsl_parameters import Parameters
from kernelbook.foreign._wgsl_specialisation import ShaderSpecialisation
from kernelbook.foreign._wgsl_uniforms import is_small_uniform
from kernelbook.foreign._wgsl_views import slots_of, uploaded
from kernelbook.frontends._translation import Options
from kernelbook.frontends.python._signature import Form
from kernelbook.frontends.wgsl._interface import (
    AsNumbers,
    Entry,
    InBuffer,
    Passed,
    Resource,
    Sampling,
    Setup,
    Texels,
)
from kernelbook.frontends.wgsl._shader import Shader, read_shader
from kernelbook.frontends.wgsl._types import TEXEL_FORMATS, Sampler, Texture
from kernelbook.ir._source import Source
from kernelbook.runtime._binding import MOST_EXTENT
from kernelbook.runtime._compilations import Compilations
from kernelbook.runtime._device import Device
from kernelbook.runtime._kernel import Kernel, in_scope
from kernelbook.runtime._launch import Launch, check_size
from kernelbook.runtime._scope import device as current_device
from kernelbook.runtime._scope import state
from kernelbook.runtime._specialisation import Specialisation
from kernelbook.runtime._tuning import Choice, kind_of_launch


class ShaderKernel(ForeignKernel):
    def __init__(self, shader: Shader, entry: Entry, namespace: Mapping[str, Any]) -> None:
        self._shader, self._entry = shader, entry
        self._parameters = Parameters(shader, entry)
        self._group = lru_cache(maxsize=64)(partial(shader.group_of, entry))
        super().__init__(entry.name, self._parameters.signature, namespace)

    def _values(
        self, compiled: Compilations, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Sequence[Any]:
        return self._parameters.values(args, kwargs)

    def _recipe(self) -> tuple[Callable[..., Kernel], tuple[Any, ...]]:
        return _from_text, (self._shader.text, self._shader.source, self.__name__)

    def _from_variables(self, variables: Mapping[str, Any]) -> Mapping[str, Any]:
        return {**variables, **self._parameters.structs_from(variables)}

    def _slots(self, given: Container[str]) -> dict[str, Slot]:
        return slots_of(self._entry, self._parameters, given)

    def _uploaded(self, name: str, value: Any, device: Device, kept: Any) -> Any:
        return uploaded(self._parameters.used.get(name), value, self.__name__, device, kept)

    def _prepare(
        self,
        compiled: Compilations,
        grid: Any,
        values: Sequence[Any],
        caller: Any,
        choice: Choice | None,
    ) -> tuple[Launch, tuple[Form, ...]]:
        arguments = ShaderArguments(self._entry, values)
        extents = self._extents(grid, arguments)
        if all(extents):
            arguments.check_not_empty()
        device, setup = self._device(arguments), arguments.setup
        choice = choice or compiled.tuned.get(kind_of_launch(device, extents, ()), Choice())
        launch = Launch(
            self._specialise(compiled, setup, len(extents)),
            arguments,
            arguments.placement,
            extents,
            device,
            state.scope.threads or choice.threads,
            (caller.f_code, caller.f_lasti),
        )
        launch.afterwards = arguments.afterwards
        return launch, tuple(arguments.forms) if arguments.is_repeatable else ()

    def _extents(self, grid: Any, arguments: ShaderArguments) -> Shape:
        group = self._group(arguments.setup.overrides)
        extents = whole_groups(arguments.grid_for(grid, group), group, self.__name__)
        check_size(extents, self.__name__)
        return extents

    def _specialise(self, compiled: Compilations, setup: Setup, rank: int) -> Specialisation:
        group, options = self._group(setup.overrides), in_scope(Options())
        make = partial(ShaderSpecialisation, self._shader, setup, group, rank, options)
        with self._lock:
            return compiled.specialised((setup, rank, options), make)

    def _source(
        self, target: str, args: Sequence[Any], kwargs: Mapping[str, Any], grid: Any
    ) -> str:
        compiled, entry = self._current(), self._entry
        numbers: tuple[Sequence[Any], Sequence[Any]] = (), ()
        if args or kwargs:
            arguments = ShaderArguments(entry, self._values(compiled, args, kwargs))
            setup, numbers = arguments.setup, (arguments.placement.geometry, arguments.scalars)
        elif needed := [each.name for each in entry.overrides if not each.has_default]:
            raise TypeError(
                f"the code of kernel `{entry.name}` depends on `{needed[0]}`; pass arguments"
            )
        else:
            setup = Setup(entry, tuple(map(_usually_passed, entry.resources)), ())
        group = self._group(setup.overrides)
        if grid is None:
            rank = len(whole_groups(1, group, entry.name))
            extents = tuple(MOST_EXTENT // size * size for size in group[:rank])
        else:
            given = arguments.grid_for(grid, group) if args or kwargs else grid
            extents = whole_groups(given, group, entry.name)
        return self._specialise(compiled, setup, len(extents)).source(target, extents, *numbers)


def _from_text(text: str, source: Source, name: str) -> Kernel:
    return next(each for each in wgsl_module(text, source, {}) if each.__name__ == name)


def _usually_passed(resource: Resource) -> Passed:
    if isinstance(resource.type, Texture):
        return Texels(TEXEL_FORMATS[resource.type.format].channels if resource.type.format else 4)
    if isinstance(resource.type, Sampler):
        return Sampling()
    return AsNumbers() if is_small_uniform(resource, None) else InBuffer()


def wgsl_module(text: str, source: Source, namespace: Mapping[str, Any]) -> Module:
    """`namespace` is where the kernels will be bound, if anywhere."""
    try:
        shader = read_shader(text, source)
        check_shader(shader, current_device())
    except (CompileError, Unsupported) as error:
        raise error.with_traceback(None) from None
    entries = shader.entries.items()
    return Module({name: ShaderKernel(shader, entry, namespace) for name, entry in entries})


def wgsl(text: str) -> Module:
    """The compute entry points of a WGSL text, as kernels: `kb.wgsl(text).main[n](data)`.

    Arguments go by name or in binding order. The grid is (x, y, z), rounded up to whole groups.
    """
    return wgsl_module(text, source_of(text, "wgsl", "WGSL"), {})
