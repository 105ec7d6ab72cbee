"""What the kernels of WGSL and of CUDA C++ have in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Container, Mapping
from inspect import Parameter, Signature
from typing import Any, NamedTuple

from kernelbook.backends._contract import Shape
from kernelbook.foreign._grids import Groups
from kernelbook.ir._types import Scalar
from kernelbook.runtime._compilations import Compilations
from kernelbook.runtime._device import Device
from kernelbook.runtime._kernel import Kernel


class Slot(NamedTuple):
    """What a live view needs to know of a parameter."""

    scalar: Scalar | None = None
    """Of a number or a vector, or of an array of those; likewise `components`."""
    components: int = 1
    is_output: bool = False
    """An array that it may write, and that could be a picture."""
    is_texture: bool = False
    default: Any = Parameter.empty


class ForeignKernel(Kernel):
    def __init__(self, name: str, signature: Signature, namespace: Mapping[str, Any]) -> None:
        super().__init__(name, namespace)
        self.__signature__ = signature

    def _start(self, earlier: Compilations | None) -> Compilations:
        return Compilations(self.__signature__, earlier)

    def _launch_of_groups(self, counts: Shape) -> Callable[..., None]:
        return self[Groups([counts])]

    @abstractmethod
    def _slots(self, given: Container[str]) -> dict[str, Slot]:
        """By the names that it takes by keyword, where those in `given` are at hand."""

    @abstractmethod
    def _uploaded(self, name: str, value: Any, device: Device, kept: Any) -> Any:
        """An argument with its arrays on the device. `kept` is an earlier result for that value,
        or None; its memory is used again if it fits."""

    def _launch_from(self, caller: Any, grid: Any, values: Mapping[str, Any]) -> None:
        """A launch on somebody else's behalf, with every argument by name."""
        self._route(None)(grid, (), values, caller)
