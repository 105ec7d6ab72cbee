"""How the time and memory of compiling grow, from a kernel of 100 lines to one of 1,000.

On cpu that is up to a checked result, for cuda up to NVRTC's machine code, and for the wgpu
backends up to the text of WGSL. Time is the processor's, which other programs disturb least.
"""

import linecache
import multiprocessing
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np

import kernelbook as kb
from benchmarks.checks import poisoned, require_close
from benchmarks.row import Figure, Row
from benchmarks.timing import Effort
from benchmarks.workload import AbsentError

_LINES = (100, 300, 1000)
_LINEAR = 12
"""Ten times as much, and a fifth for noise."""
_THREADS = 256
_STATUS = Path("/proc/self/status")

# Each is repeated with another number `n` and factor `c`, and so is never the same code twice.
_SHAPES = {
    "arithmetic": "v{n} = a * {c} + b * 0.25\na, b = 0.5 * (b - v{n}), v{n} * 0.5 + x[i]",
    "checked loads": "a = a * 0.5 + x[links[(i + {n}) % 256]]",
    "branches": "v{n} = a\nif x[i] > {c}:\n    v{n} = a * {c} + b\n    out[i] = b\n"
    "a = v{n} * 0.5 + 0.25",
    "calls": "a = eased(a, b, {c})",
    "loops": "for k in range(links[i] % 3):\n    a = a * 0.5 + x[k] * {c}",
}
_HEAD = """
def eased(a, b, c):
    if b > c:
        return a * 0.5 + c
    return a * 0.25 - b

def grown(x, links, out):
    i = index()
    a, b = x[i], x[255 - i]
"""


def _define(shape: str, lines: int) -> Any:
    piece = _SHAPES[shape]
    count = lines // len(piece.splitlines())
    body = "\n".join(piece.format(n=n, c=(n + 0.5) / count) for n in range(count))
    source = _HEAD + "".join(f"    {line}\n" for line in [*body.splitlines(), "out[i] = a"])
    name, namespace = f"<{shape}-{lines}>", dict[str, Any]()
    linecache.cache[name] = (len(source), None, source.splitlines(True), name)
    exec(compile(source, name, "exec"), namespace)
    return namespace["grown"]


def _on_cpu(function: Any, arguments: tuple[Any, ...]) -> None:
    with kb.use("cpu"):
        kb.kernel(function)[_THREADS](*arguments)


def _with_nvrtc(function: Any, arguments: tuple[Any, ...]) -> None:
    try:
        from kernelbook.backends.cuda._nvrtc import compile_cuda
    except ImportError:
        raise AbsentError("the cuda extra is not installed") from None
    compile_cuda(kb.kernel(function).source("cuda", *arguments, grid=_THREADS), 90, fast_math=False)


def _as_wgsl(function: Any, arguments: tuple[Any, ...]) -> None:
    kb.kernel(function).source("vulkan", *arguments, grid=_THREADS)


_TARGETS: dict[str, Callable[[Any, tuple[Any, ...]], None]] = {
    "cpu": _on_cpu,
    "NVRTC": _with_nvrtc,
    "WGSL": _as_wgsl,
}


def _megabytes(field: str) -> float:
    if not _STATUS.exists():
        raise AbsentError("only Linux tells a process's peak memory")
    return int(re.findall(rf"{field}:\s*(\d+)", _STATUS.read_text())[0]) / 1024


def _costs(shape: str, target: str, cache: str) -> tuple[list[float], list[float]]:
    """For each size, its seconds, and the most memory so far beyond that of the imports."""
    os.environ["KERNELBOOK_CACHE_DIR"] = cache
    rng, imported = np.random.default_rng(0), _megabytes("VmRSS")
    x, links = rng.random(_THREADS, np.float32), rng.permutation(_THREADS).astype(np.int32)
    seconds, megabytes = [], []
    for lines in (10, *_LINES):
        function, out = _define(shape, lines), poisoned(_THREADS)
        start = process_time()
        _TARGETS[target](function, (x, links, out))
        seconds.append(process_time() - start)
        megabytes.append(_megabytes("VmHWM") - imported)
        if target == "cpu":
            expected = poisoned(_THREADS)
            for thread in range(8):
                function.__globals__["index"] = lambda thread=thread: thread
                function(x, links, expected)
            require_close(out[:8], expected[:8], 1e-4)
    # The first kernel pays for starting the compiler.
    return seconds[1:], megabytes[1:]


def measure(_: Effort) -> Iterator[Row]:
    for shape in _SHAPES:
        for target in _TARGETS:
            size = " / ".join(f"{lines:,}" for lines in _LINES) + " lines"
            time, memory = (
                Row("startup", f"growth of {what}, {shape}, {target}", size)
                for what in ("time", "memory")
            )
            with (
                time.attempt(target),
                tempfile.TemporaryDirectory() as cache,
                ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
            ):
                seconds, megabytes = process.submit(_costs, shape, target, cache).result()
                _fill(time, [1000 * each for each in seconds], "ms")
                _fill(memory, megabytes, "MB")
            yield from (time, memory) if memory.figure else (time,)


def _fill(row: Row, costs: list[float], unit: str) -> None:
    row.figure = Figure(costs[-1] / max(costs[0], 1), "times", at_most=_LINEAR)
    row.notes.append(" / ".join(f"{cost:,.0f}" for cost in costs) + f" {unit}")
