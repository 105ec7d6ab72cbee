"""A kernel that takes as long as it is told to."""

from collections.abc import Callable
from time import perf_counter

import numpy as np

import kernelbook as kb
from benchmarks.checks import require_close
from kernelbook import Array, f32
from kernelbook.lang import index

_GPU_THREADS, _CPU_THREADS = 1 << 18, 1 << 12


def settle(a: Array[f32], steps: int) -> None:
    x = a[index()]
    for _ in range(steps):
        x = x * 0.5 + 1
    a[index()] = x


class Subject:
    def __init__(self, device: kb.Device, seconds: float) -> None:
        """With 0 seconds, it is one group's worth of threads that do next to nothing."""
        threads = _CPU_THREADS if device.kind in ("cpu", "software") else _GPU_THREADS
        self._device, self._steps = device, 1
        self._array = kb.zeros(threads if seconds else 32, device=device)
        self.run = self.runner()
        self.run(1)
        for _ in range(8 if seconds else 0):
            self.run(1)
            start = perf_counter()
            self.run(5)
            self._steps = max(1, round(self._steps * seconds * 5 / (perf_counter() - start)))

    def runner(self) -> Callable[[int], None]:
        kernel, array, threads = kb.kernel(settle), self._array, len(self._array)

        def run(count: int) -> None:
            steps = self._steps
            for _ in range(count):
                kernel[threads](array, steps)
            self._device.synchronize()

        return run

    def check(self) -> None:
        """Halving and adding one tends to 2."""
        require_close(self._array.numpy(), np.full(self._array.shape, 2.0), 1e-5)
