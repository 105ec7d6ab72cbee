"""The array libraries that a backend is compared with, and one way to time them all."""

from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

import kernelbook as kb
from benchmarks.devices import device_for
from benchmarks.machine import is_emulated
from benchmarks.row import OURS, Row
from benchmarks.timing import QUICK, Effort, interleave, sustained


class Library(NamedTuple):
    module: Any
    array: Callable[[np.ndarray], Any]
    to_host: Callable[[Any], np.ndarray]
    wait: Callable[[], None]


def libraries(row: Row, backend: str) -> dict[str, Library]:
    """Ours and its peers; nothing if this machine has no such hardware."""
    device = device_for(row, backend)
    if device is None or is_emulated(device.name):
        return {}
    found = {
        OURS: Library(kb, lambda x: kb.array(x, x.dtype, device), np.asarray, device.synchronize)
    }
    if backend == "cpu":
        return found | {"NumPy": Library(np, np.array, np.asarray, lambda: None)}
    if row.can_run("CuPy", "cupy"):
        cupy = import_module("cupy")
        found["CuPy"] = Library(cupy, cupy.array, cupy.asnumpy, cupy.cuda.Device().synchronize)
    if row.can_run("PyTorch", "torch") and (torch := import_module("torch")).cuda.is_available():
        found["PyTorch"] = Library(
            torch,
            lambda x: torch.from_numpy(x).cuda(),
            lambda t: t.cpu().numpy(),
            torch.cuda.synchronize,
        )
    return found


def sizes(backend: str, effort: Effort) -> Iterator[int]:
    yield 10**6
    if effort is not QUICK:
        yield 10**7 if backend == "cpu" else 10**8


def race(row: Row, calls: Mapping[str, tuple[Callable[[], Any], Library]], effort: Effort) -> None:
    """Each result is dropped before the next call, so that every library can use its pool."""

    def repeated(call: Callable[[], Any], library: Library) -> Callable[[int], None]:
        def run(count: int) -> None:
            for _ in range(count):
                call()
            library.wait()

        run(2)  # A first call compiles, and would be taken for a whole batch.
        return run

    samplers = {name: sustained(repeated(*each), effort) for name, each in calls.items()}
    row.samples = interleave(samplers, effort.rounds)
