"""kernelbook, through its public interface and with bounds checks on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import kernelbook as kb
from benchmarks.workload import AbsentError, Prepared, Problem


@dataclass(frozen=True)
class Kernelbook:
    """Also serves as a peer, to hold one backend or kernel against another."""

    function: Callable[..., None]
    backend: str
    options: Mapping[str, Any] = field(default_factory=dict)
    module = "kernelbook"

    @property
    def name(self) -> str:
        return f"{self.function.__name__} on {self.backend}"

    def device(self) -> Any:
        return kb.device(self.backend)

    def prepare(self, problem: Problem, fast_math: bool) -> Prepared:
        kernel = kb.kernel(self.function, fast_math=fast_math, **self.options)
        device = self.device()
        grid = problem.grid[0] if len(problem.grid) == 1 else problem.grid
        with kb.use(device):
            arguments, output = problem.converted(kb.array)

        def run(count: int) -> None:
            with kb.use(device):
                for _ in range(count):
                    kernel[grid](*arguments)
                device.synchronize()

        return Prepared(run, output.numpy)


class Lavapipe(Kernelbook):
    """The same kernel on Mesa's software Vulkan driver, the other way to run it on a processor."""

    def __init__(self, function: Callable[..., None], options: Mapping[str, Any]) -> None:
        super().__init__(function, "vulkan", options)

    @property
    def name(self) -> str:
        return "lavapipe"

    def device(self) -> Any:
        try:
            return kb.device("vulkan", "llvmpipe")
        except kb.BackendUnavailable:
            raise AbsentError("not installed") from None
