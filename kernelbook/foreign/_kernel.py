"""What the kernels of WGSL and of CUDA C++ have in common."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from inspect import Signature
from typing import Any

from kernelbook.backends._contract import Shape
from kernelbook.foreign._grids import Groups
from kernelbook.runtime._compilations import Compilations
from kernelbook.runtime._kernel import Kernel


class ForeignKernel(Kernel):
    def __init__(self, name: str, signature: Signature, namespace: Mapping[str, Any]) -> None:
        super().__init__(name, namespace)
        self.__signature__ = signature

    def _start(self, earlier: Compilations | None) -> Compilations:
        return Compilations(self.__signature__, earlier)

    def _launch_of_groups(self, counts: Shape) -> Callable[..., None]:
        return self[Groups([counts])]

    def _launch_from(self, caller: Any, grid: Shape, values: Mapping[str, Any]) -> None:
        """A launch on somebody else's behalf, with every argument by name."""
        self._route(None)(grid, (), values, caller)
