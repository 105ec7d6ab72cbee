"""`kb.cuda`, and the kernel that it makes of each `__global__` function."""

from __future__ import annotations

import operator
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from functools import partial
from inspect import Parameter, Signature
from typing import Any

from kernelbook._errors import BackendUnavailable, CompileError, Unsupported
from kernelbook.backends._contract import Shape
from kernelbook.foreign._cuda_arguments import CudaArguments, check_parameters
from kernelbook.foreign._cuda_builds import Builds, check_device, likely_device, options_of
from kernelbook.foreign._cuda_groups import check_launch, grid_and_group
from kernelbook.foreign._cuda_specialisation import CudaSpecialisation, Loaded
from kernelbook.foreign._cuda_templates import instance_of
from kernelbook.foreign._cuda_views import slot_of, uploaded
from kernelbook.foreign._kernel import ForeignKernel, Slot
from kernelbook.foreign._module import Module, python_name, source_of
from kernelbook.frontends._complaints import complaint
from kernelbook.frontends.cuda._interface import Entry, Request
from kernelbook.frontends.cuda._kernels import REQUIRED, Function
from kernelbook.frontends.cuda._text import Text
from kernelbook.frontends.python._signature import Form
from kernelbook.ir._source import Source
from kernelbook.ir._types import U8
from kernelbook.runtime._binding import Arguments, ArrayArgument
from kernelbook.runtime._compilations import Compilations
from kernelbook.runtime._device import Device
from kernelbook.runtime._kernel import Kernel, sizes_of
from kernelbook.runtime._launch import Launch
from kernelbook.runtime._resident import Resident
from kernelbook.runtime._scope import device as current_device
from kernelbook.runtime._scope import scoped
from kernelbook.runtime._tuning import Choice


class CudaKernel(ForeignKernel):
    def __init__(
        self,
        builds: Builds,
        namesakes: Sequence[Function],
        namespace: Mapping[str, Any],
        group: Any,
        shared_bytes: Any,
    ) -> None:
        self._builds, self._namesakes, self._function = builds, namesakes, namesakes[-1]
        self._group = block_of(group, "`group`")
        self._shared_bytes = byte_count(shared_bytes, "`shared_bytes`")
        self._loaded: dict[tuple[Device, Request], Loaded] = {}
        self._written_names = [each.name for each in self._function.parameters]
        self._written_names += [each.name for each in self._function.template or ()]
        super().__init__(self._function.name, self._signature(), namespace)

    def configure(self, *, group: Any = None, shared_bytes: int | None = None) -> CudaKernel:
        """This kernel with other threads in a block, or other bytes of dynamic shared memory."""
        twin = CudaKernel(
            self._builds,
            self._namesakes,
            self._namespace,
            self._group if group is None else group,
            self._shared_bytes if shared_bytes is None else shared_bytes,
        )
        twin._cell_device, twin._cell_default = self._cell_device, self._cell_default
        twin._loaded = self._loaded
        return twin

    def _recipe(self) -> tuple[Callable[..., Kernel], tuple[Any, ...]]:
        builds = self._builds
        numbers = [builds.functions.index(each) for each in self._namesakes]
        text = builds.text.text, builds.text.source, builds._options, builds._fast_math
        return _from_text, (*text, numbers, self._group, self._shared_bytes)

    def _signature(self) -> Signature:
        written = self._written_names
        names = [python_name(name.replace("$", "_"), written) for name in written]
        defaults = [each.default for each in self._function.parameters]
        required = max((n + 1 for n, each in enumerate(defaults) if each is REQUIRED), default=0)
        defaults[:required] = [REQUIRED] * required
        usual = partial(Parameter, kind=Parameter.POSITIONAL_OR_KEYWORD)
        return Signature([
            *(usual(name, default=value) for name, value in zip(names, defaults, strict=False)),
            *(Parameter(n, Parameter.KEYWORD_ONLY, default=None) for n in names[len(defaults) :]),
        ])  # fmt: skip

    def _values(
        self, compiled: Compilations, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Sequence[Any]:
        if len(self._namesakes) > 1:
            first, second = (each.span for each in self._namesakes[:2])
            problem = f"kernel `{self.__name__}` has the same name as the one at {first}"
            fix = "Python tells kernels apart by name alone; rename one, or make them one template."
            raise Unsupported(complaint(problem, second, fix))
        if not self._function.template:
            self._compiled_entry()  # Its complaint of the parameters is clearer than Python's.
        return super()._values(compiled, args, kwargs)

    def _request(self, values: Sequence[Any]) -> Request:
        given = dict(zip(self._written_names, values, strict=True))
        return self._builds.request(instance_of(self._function, given))

    def _entry(self, request: Request, device: Device | None) -> Entry:
        functions, built = (
            self._builds.functions,
            self._builds.build(request, device, self.__name__),
        )
        for entry in built.entries:
            if request.instance or functions[entry.number] is self._function:
                check_parameters(self._function, entry)
                return entry
        problem = f"kernel `{self.__name__}` is not among what was compiled for {device}"
        raise Unsupported(complaint(problem, self._function.span, "Check the `#if` around it."))

    def _compiled_entry(self) -> Entry:
        if self._function.template:
            problem = f"a view cannot tell the types of kernel `{self.__name__}`, a template"
            fix = "Launch it in a Python function, and give that to `kb.live`."
            raise Unsupported(complaint(problem, self._function.span, fix))
        return self._entry(self._builds.request(), likely_device())

    def _slots(self, given: Container[str]) -> dict[str, Slot]:
        check_device(likely_device() or current_device(), self.__name__)
        named, types = self.__signature__.parameters.values(), self._compiled_entry().parameters
        return {p.name: slot_of(t, p.default) for p, t in zip(named, types, strict=True)}

    def _uploaded(self, name: str, value: Any, device: Device, kept: Any) -> Any:
        check_device(device, self.__name__)
        entry, names = self._compiled_entry(), list(self.__signature__.parameters)
        if name not in names or value is None or isinstance(value, Resident):
            return value
        type_ = entry.parameters[number := names.index(name)]
        if not type_.is_pointer:
            return value
        # A view's copy is never written back, so whatever can be read will do.
        alone = replace(self._function, parameters=(self._function.parameters[number],))
        entry = replace(entry, parameters=(replace(type_, is_const=True),))
        (given,) = CudaArguments(alone, entry, [name], [value]).binding.arrays
        return uploaded(given, device, kept)

    def _prepare(
        self,
        compiled: Compilations,
        grid: Any,
        values: Sequence[Any],
        caller: Any,
        choice: Choice | None,
        device: Device | None = None,
    ) -> tuple[Launch, tuple[Form, ...]]:
        names = list(compiled.signature.parameters)
        device = device or self._device(self._on_devices(names, values))
        check_device(device, self.__name__)
        request = self._request(values)
        if (loaded := self._loaded.get((device, request))) is None:
            loaded = Loaded(self._builds, request, device, self._entry(request, device))
            self._loaded[device, request] = loaded
        arguments = CudaArguments(self._function, loaded.entry, names, values)
        binding, forms = arguments.binding, arguments.forms
        extents, group = grid_and_group(grid, self._group, loaded, binding.arrays)
        check_launch(loaded, group, self._shared_bytes)
        make = partial(CudaSpecialisation, loaded, arguments, group, self._shared_bytes)
        with self._lock:
            key = loaded, forms, tuple(arguments.pointers.values()), group
            specialisation = compiled.specialised(key, make)
        place = caller.f_code, caller.f_lasti
        launch = Launch(specialisation, binding, arguments.placement, extents, device, None, place)
        launch.on = lambda other: self._prepare(compiled, grid, values, caller, None, other)[0]
        return launch, forms

    def _on_devices(self, names: Sequence[str], values: Sequence[Any]) -> Arguments:
        """Enough to choose a device, whose compiler has yet to tell the parameters' types."""
        found = Arguments()
        for name, value in zip(names, values, strict=True):
            if isinstance(value, Resident):
                what = f"argument `{name}` of kernel `{self.__name__}`"
                found.arrays.append(ArrayArgument(name, what, value, value, U8, 1))
        return found

    def _source(
        self, target: str, args: Sequence[Any], kwargs: Mapping[str, Any], grid: Any
    ) -> str:
        given = self.__signature__.bind_partial(*args, **kwargs).arguments
        request = self._request([given.get(name) for name in self.__signature__.parameters])
        return self._builds.assembly(request, target)


def _from_text(
    text: str,
    source: Source,
    options: tuple[str, ...],
    fast_math: bool,
    numbers: list[int],
    group: Any,
    shared_bytes: int,
) -> Kernel:
    with scoped(fast_math=fast_math):
        builds = Builds(Text(text, source), options)
    return CudaKernel(builds, [builds.functions[n] for n in numbers], {}, group, shared_bytes)


def block_of(given: Any, name: str) -> Shape | None:
    return None if given is None else sizes_of(given, name, least=1)


def byte_count(given: Any, name: str) -> int:
    try:
        count = operator.index(given)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {given!r}") from None
    if count < 0:
        raise ValueError(f"{name} cannot be negative, as {count} is")
    return count


def _kernels_by_name(builds: Builds) -> dict[str, list[Function]]:
    """Those that the preprocessor kept; of a template that cannot be told, so the first counts."""
    names = ", ".join(dict.fromkeys(each.name for each in builds.functions))
    built = builds.build(builds.request(), likely_device(), names or "CUDA C++")
    compiled = {entry.number for entry in built.entries}
    found: dict[str, list[Function]] = {}
    for number, function in enumerate(builds.functions):
        if function.template or (function.template is None and number in compiled):
            namesakes = found.setdefault(function.name, [])
            if not function.template or _head(function) not in map(_head, namesakes):
                namesakes.append(function)
    return found


def _head(function: Function) -> tuple[Any, ...]:
    return function.scope, function.template, function.parameters


def cuda_module(
    text: str,
    source: Source,
    namespace: Mapping[str, Any],
    *,
    options: Any = (),
    group: Any = None,
    shared_bytes: int = 0,
) -> Module:
    """`namespace` is where the kernels will be bound, if anywhere."""
    try:
        builds = Builds(Text(text, source), options_of(options))
        if not (found := _kernels_by_name(builds)):
            raise CompileError(
                "this CUDA C++ defines no kernel\nWrite one as `__global__ void name(…) {…}`. "
                "One that a macro or a header defines is not found."
            )
        make = partial(CudaKernel, namespace=namespace, group=group, shared_bytes=shared_bytes)
        return Module({name: make(builds, namesakes) for name, namesakes in found.items()})
    except (CompileError, Unsupported, BackendUnavailable, TypeError, ValueError) as error:
        raise error.with_traceback(None) from None


def uncompiled_module(text: str, source: Source, namespace: Mapping[str, Any]) -> Module:
    """Where there is no compiler: kernels whose launches say so."""
    builds = Builds(Text(text, source), ())
    return Module({f.name: CudaKernel(builds, [f], namespace, None, 0) for f in builds.functions})


def cuda(
    text: str, *, options: Sequence[str] | str = (), group: Any = None, shared_bytes: int = 0
) -> Module:
    """The `__global__` functions of a CUDA C++ text, as kernels: `kb.cuda(text).scale[n](x, n)`.

    The grid counts threads in (x, y, z), rounded up to whole blocks of `group` threads.
    `shared_bytes` sizes `extern __shared__` memory, and `options` go to the compiler.
    """
    source = source_of(text, "cuda", "CUDA C++")
    return cuda_module(text, source, {}, options=options, group=group, shared_bytes=shared_bytes)
