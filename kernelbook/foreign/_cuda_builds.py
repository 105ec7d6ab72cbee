"""The compilations of one CUDA C++ text, and the choice of who compiles and runs it."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import perf_counter
from typing import Any

from kernelbook._errors import BackendUnavailable, Unsupported
from kernelbook.backends import _registry as registry
from kernelbook.backends._contract import Absent, CudaCompiler
from kernelbook.frontends.cuda._interface import Build, Request
from kernelbook.frontends.cuda._reports import sites_of
from kernelbook.frontends.cuda._text import Text
from kernelbook.ir._nodes import Site
from kernelbook.runtime._device import Device
from kernelbook.runtime._discovery import backend_name, survey
from kernelbook.runtime._recording import note
from kernelbook.runtime._scope import device as current_device
from kernelbook.runtime._scope import state


def options_of(given: Any) -> tuple[str, ...]:
    """From a sequence, or from one string as a shell would split it."""
    if isinstance(given, str):
        try:
            given = shlex.split(given.replace("\\", "\\\\") if sys.platform == "win32" else given)
        except ValueError as error:
            raise ValueError(f"the compiler's options cannot be split: {error}") from None
    if not isinstance(given, list | tuple) or not all(isinstance(each, str) for each in given):
        raise TypeError(f"`options` takes strings, such as ['-DN=4', '-lineinfo'], not {given!r}")
    if not all(each.isprintable() for each in given):
        raise ValueError(f"the compiler's options have a character that is not text: {given!r}")
    return tuple(given)


def takes_cuda(backend: str) -> bool:
    with suppress(Absent):
        return registry.generator(backend).language == "cuda"
    return False


def _backends() -> Iterator[str]:
    return filter(takes_cuda, registry.NAMES)


def _first_device() -> Device | None:
    return next((found[0] for found in map(survey, _backends()) if isinstance(found, list)), None)


def check_device(device: Device, kernel: str) -> None:
    if takes_cuda(device.backend):
        return
    if (able := _first_device()) is not None:
        raise Unsupported(
            f"kernel `{kernel}` is CUDA C++, which cannot run on {device}\nChoose `{able.backend}` "
            "for it and its arrays, or write it in Python or WGSL, which run everywhere."
        )
    reasons = [f"`{name}` is not available: {survey(name)}" for name in _backends()]
    raise BackendUnavailable(
        "\n".join([f"kernel `{kernel}` is CUDA C++, and no device here can run that", *reasons])
        + f'\n`{kernel}.source("ptx")` and `--emit` need no GPU. Python and WGSL run everywhere.'
    )


def likely_device() -> Device | None:
    chosen = current_device()
    return chosen if takes_cuda(chosen.backend) else _first_device()


class Builds:
    def __init__(self, text: Text, options: tuple[str, ...]) -> None:
        self.text, self._options = text, options
        self.functions = list(text.kernels.values())
        self._fast_math = state.scope.fast_math
        self._builds: dict[tuple[Device | None, Request], Build] = {}
        self._warned: set[str] = set()
        self._sites: list[Site] = []

    @property
    def sites(self) -> list[Site]:
        self._sites = self._sites or sites_of(self.text)
        return self._sites

    def request(self, instance: str = "") -> Request:
        return Request(self.text, self._options, self._fast_math or state.scope.fast_math, instance)

    def build(self, request: Request, device: Device | None, name: str) -> Build:
        """Without a device it only checks the text, and finds its kernels."""
        if (built := self._builds.get((device, request))) is not None:
            return built
        began = perf_counter()
        built = _built(request, device)
        if device is not None:
            occasion = "other template arguments or options" if self._builds else "new text"
            note("compile", name, device, began, detail=occasion)
        for warning in built.warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                sys.stderr.write(f"{warning}\n")
        return self._builds.setdefault((device, request), built)

    def assembly(self, request: Request, target: str) -> str:
        backend = backend_name(target, "ptx", "ir")
        backend = next(_backends()) if backend == "ptx" else backend
        if backend == "ir" or not takes_cuda(backend):
            raise Unsupported(f"CUDA C++ is not translated to `{backend}`; ask for `ptx`")
        device = likely_device()
        device = device if device is not None and device.backend == backend else None
        with _compiler(device, backend) as compiler:
            return compiler.cuda_assembly(request)


def _built(request: Request, device: Device | None) -> Build:
    """Without a device, by the first compiler that is installed."""
    first, *others = _backends()
    try:
        with _compiler(device, first) as compiler:
            return compiler.build_cuda(request)
    except BackendUnavailable:
        for backend in others if device is None else ():
            with suppress(Absent):
                return registry.generator(backend).build_cuda(request)
        raise


@contextmanager
def _compiler(device: Device | None, backend: str) -> Iterator[CudaCompiler]:
    try:
        yield registry.generator(backend) if device is None else device._connection.driver
    except Absent as reason:
        raise BackendUnavailable(f"CUDA C++ cannot be compiled here: {reason}") from None
