"""The body of a `%%gpu` cell, in any language, and the flags that launch its last kernel."""

from __future__ import annotations

import inspect
import sys
from abc import ABC, abstractmethod
from functools import partial
from typing import Any

from kernelbook.display._pixels import Look
from kernelbook.display._view import View, open_view
from kernelbook.notebook._cells import CellText, Shell
from kernelbook.notebook._reports import Listings
from kernelbook.notebook._usage import UsageError
from kernelbook.runtime._kernel import Kernel
from kernelbook.runtime._scope import device as current_device


class Body(ABC):
    how_to_define: str
    launches = True
    """Whether the flags that launch its last kernel do so."""

    def __init__(self, shell: Shell, text: CellText) -> None:
        self._shell, self._text = shell, text

    @abstractmethod
    async def run(self) -> Any:
        """Returns the value to display."""

    @abstractmethod
    def kernels(self) -> list[Kernel]:
        """Those that the cell has bound to names, in its order."""

    def list_code(self, listings: Listings) -> None:
        """For `--emit`, of what the cell has not launched."""
        listings.add_unlaunched(self.kernels(), current_device().backend)

    def _evaluate(self, flag: str, expression: str) -> Any:
        try:
            return eval(expression, self._shell.user_global_ns, self._shell.user_ns)
        except Exception as error:
            raise UsageError(f"`{flag} {expression}`: {type(error).__name__}: {error}") from None

    def launch_last_kernel(self, flag: str, expression: str) -> None:
        """For `--grid` and `--groups`."""
        kernel, size = self._last_kernel(flag), self._evaluate(flag, expression)
        arguments = self._arguments_for(kernel, flag)
        launch = (kernel.groups if flag == "--groups" else kernel)[size]
        self._call_from_the_magic(launch, *arguments.args, **arguments.kwargs)

    def view_last_kernel(self, size: tuple[int, ...]) -> Any:
        """For `--live`."""
        kernel, variables = self._last_kernel("--live"), self._shell.user_ns

        def live() -> View:
            look = Look(None, None, False)
            return open_view(kernel, size or None, look, False, {}, variables, sys._getframe(1))

        return self._call_from_the_magic(live)

    def _last_kernel(self, flag: str) -> Kernel:
        if not (kernels := self.kernels()):
            raise UsageError(
                f"`{flag}` launches the cell's last kernel, but this cell defines none\n"
                + self.how_to_define
            )
        return kernels[-1]

    def _call_from_the_magic(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The magic's line is then the place that errors and `%gpu log` give."""
        call = "\n" * (self._text.magic_line - 1) + "call()"
        code = compile(call, self._text.filename, "eval")
        try:
            return eval(code, {"call": partial(function, *args, **kwargs)})
        except (TypeError, ValueError, OverflowError, MemoryError) as error:
            raise error.with_traceback(None) from None

    def _arguments_for(self, kernel: Kernel, flag: str) -> inspect.BoundArguments:
        variables = kernel._from_variables(self._shell.user_ns)
        bound = inspect.signature(kernel).bind_partial()
        missing = []
        for name, parameter in bound.signature.parameters.items():
            bound.arguments[name] = variables.get(name, parameter.default)
            if bound.arguments[name] is parameter.empty:
                missing.append(f"`{name}`")
        if missing:
            raise UsageError(
                f"`{flag}` takes the arguments of kernel `{kernel.__name__}` from variables of the "
                f"same names, but there is no {' or '.join(missing)}\n"
                f"Define each, or launch it yourself with `{kernel.__name__}[grid](…)`."
            )
        return bound
