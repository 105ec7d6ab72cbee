"""The peers on the processor. None of them checks bounds.

Each takes a function that is given the tool's module and returns the undecorated kernel, so that
a workload's file imports without the tool. Taichi and Warp get a short last axis as vectors.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.workload import Prepared, Problem, narrowed

Definition = Callable[[Any], Callable[..., None]]


def _holds_vectors(array: NDArray[Any]) -> bool:
    return array.ndim > 1 and array.shape[-1] <= 4


@dataclass(frozen=True)
class Numba:
    define: Definition
    name = "Numba"
    module = "numba"

    def prepare(self, problem: Problem, fast_math: bool) -> Prepared:
        import numba

        # NumPy's error model drops the test for division by zero, which prevents vectorising.
        jit = numba.njit(parallel=True, fastmath=fast_math, error_model="numpy")
        kernel = jit(self.define(numba))
        arguments, output = problem.converted(np.copy)
        arguments = [narrowed(argument) for argument in arguments]

        def run(count: int) -> None:
            for _ in range(count):
                kernel(*arguments)

        return Prepared(run, lambda: output)


@dataclass(frozen=True)
class Taichi:
    """Arrays arrive as fields, which are up to four times faster here than its ndarrays."""

    define: Definition
    name = "Taichi"
    module = "taichi"

    def prepare(self, problem: Problem, fast_math: bool) -> Prepared:
        import taichi as ti

        ti.init(arch=ti.cpu, fast_math=fast_math, offline_cache=False)

        def upload(array: NDArray[Any]) -> Any:
            element = {"float32": ti.f32, "int32": ti.i32}[array.dtype.name]
            if _holds_vectors(array):
                field = ti.Vector.field(array.shape[-1], element, array.shape[:-1])
            else:
                field = ti.field(element, array.shape)
            field.from_numpy(array)
            return field

        kernel = ti.kernel(self.define(ti))
        arguments, output = problem.converted(upload)

        def run(count: int) -> None:
            for _ in range(count):
                kernel(*arguments)
            ti.sync()

        return Prepared(run, output.to_numpy)


@dataclass(frozen=True)
class Warp:
    define: Definition
    name = "Warp"
    module = "warp"

    def prepare(self, problem: Problem, fast_math: bool) -> Prepared:
        import warp as wp

        wp.config.log_level = wp.LOG_WARNING
        device = wp.get_device("cpu")

        def upload(array: NDArray[Any]) -> Any:
            element = wp.dtype_from_numpy(array.dtype)
            if _holds_vectors(array):
                element = wp.types.vector(array.shape[-1], element)
            return wp.array(array, dtype=element, device=device)

        options: dict[str, Any] = {"enable_backward": False}
        if fast_math:
            # Warp's own `fast_math` option applies only to CUDA code.
            options["cpu_compiler_flags"] = f"{wp.config.cpu_compiler_flags} -ffast-math -w"
        kernel = wp.kernel(self.define(wp), module="unique", module_options=options)
        arguments, output = problem.converted(upload)
        grid = problem.grid

        def run(count: int) -> None:
            for _ in range(count):
                wp.launch(kernel, grid, arguments, device=device)
            wp.synchronize_device(device)

        return Prepared(run, output.numpy)
