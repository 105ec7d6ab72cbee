"""The time from running an edited cell to having its result on cpu, against Taichi's."""

import contextlib
import linecache
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from time import perf_counter
from types import ModuleType
from typing import NamedTuple

import numpy as np

from benchmarks.checks import poisoned, require_close
from benchmarks.row import OURS, Row
from benchmarks.timing import Effort, interleave

_STEPS = 8


class _Tool(NamedTuple):
    module: str
    first_cell: str
    kernel_cell: str


_TOOLS = {
    OURS: _Tool(
        "kernelbook",
        """
import kernelbook as kb
from kernelbook import Array, f32, i32
kb.use("cpu")
""",
        """
@kb.kernel
def {name}(steps: i32, x: Array[f32], out: Array[f32]):
    i = index()
    total = 0.0
    for k in range(steps):
        wave = sin({gain} * k * x[i])
        if wave > 0.0:
            total += wave
    out[i] = total

{name}[len(x)](steps, x, out)
""",
    ),
    "Taichi": _Tool(
        "taichi",
        """
import taichi as ti
ti.init(arch=ti.cpu, fast_math=False, offline_cache=False)
""",
        """
@ti.kernel
def {name}(steps: ti.i32, x: ti.types.ndarray(ti.f32, 1), out: ti.types.ndarray(ti.f32, 1)):
    for i in x:
        total = 0.0
        for k in range(steps):
            wave = ti.sin({gain} * k * x[i])
            if wave > 0.0:
                total += wave
        out[i] = total

{name}(steps, x, out)
ti.sync()
""",
    ),
}


class _Notebook:
    """Runs cells in one namespace, with their source in `linecache`, as IPython does."""

    def __init__(self, tool: _Tool) -> None:
        self._tool = tool
        self._cells = 0
        self._module = ModuleType(f"{tool.module}_notebook")
        sys.modules[self._module.__name__] = self._module
        self._run(tool.first_cell)

    def time_new_kernel(self, name: str = "edited") -> float:
        # A constant that no earlier cell had, so that no cache can hold this kernel.
        gain = 1 + self._cells / 256
        x, out = np.random.default_rng().random(1024, np.float32), poisoned(1024)
        vars(self._module).update(steps=_STEPS, x=x, out=out)
        start = perf_counter()
        self._run(self._tool.kernel_cell.format(name=name, gain=gain))
        seconds = perf_counter() - start
        waves = np.sin(gain * np.outer(np.arange(_STEPS), x))
        require_close(out, np.maximum(waves, 0).sum(axis=0), 1e-4)
        return seconds

    def _run(self, source: str) -> None:
        self._cells += 1
        filename = f"<{self._module.__name__}-{self._cells}>"
        linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
        exec(compile(source, filename, "exec"), vars(self._module))


def measure(effort: Effort) -> Iterator[Row]:
    for others in (1, 100):
        row = Row("startup", "edit", f"{others} other kernel{'s' * (others > 1)}", target=1)
        # A process of its own holds exactly that many kernels, and starts with an empty cache.
        with (
            row.attempt("measuring"),
            tempfile.TemporaryDirectory() as cache,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
        ):
            row = process.submit(_fill, row, others, cache, effort).result()
        yield row


def _fill(row: Row, others: int, cache: str, effort: Effort) -> Row:
    os.environ["KERNELBOOK_CACHE_DIR"] = cache
    samplers = {}
    with contextlib.redirect_stdout(sys.stderr):
        for name, tool in _TOOLS.items():
            if row.can_run(name, tool.module):
                with row.attempt(name):
                    notebook = _Notebook(tool)
                    for number in range(others):
                        notebook.time_new_kernel(f"other_{number}")
                    samplers[name] = notebook.time_new_kernel
        row.samples = interleave(samplers, effort.rounds)
    return row
