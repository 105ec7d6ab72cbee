"""`kb.map` and operators; and a plain kernel beside the best that CUDA C++ does with memory."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import kernelbook as kb
from benchmarks.arrays.peers import libraries, race, sizes
from benchmarks.checks import require_close
from benchmarks.row import OURS, Row
from benchmarks.timing import QUICK, Effort
from benchmarks.workloads.saxpy import saxpy


class Case(NamedTuple):
    function: Any
    is_mapped: bool
    targets: dict[str, float | None]


def add(x, y):
    return x + y


def five_operations(x, y):
    return (2.5 * x + y) * (x - y) + 1.0


_AS_FAST = {"cpu": 1 / 0.9, "cuda": 1.05, "vulkan": 1.15}
_ON_CPU = {"cpu": 1 / 0.9}
CASES = {
    "map": Case(add, True, _AS_FAST),
    "a + b": Case(add, False, _AS_FAST),
    "fused map": Case(five_operations, True, {"cpu": 1 / 3, "cuda": 1 / 2, "vulkan": None}),
    "a < b": Case(lambda x, y: x < y, False, _ON_CPU),
    "np.sin(a)": Case(lambda x, _: np.sin(x), False, _ON_CPU),
    "astype": Case(lambda x, _: (x).astype(np.float64), False, _ON_CPU),
    "copy": Case(lambda x, _: x.copy(), False, _ON_CPU),
    "a[::2] * b[1::2]": Case(lambda x, y: x[::2] * y[1::2], False, _ON_CPU),
    "matrix + row": Case(lambda x, y: x.reshape(-1, 1000) + y[:1000], False, _ON_CPU),
}


def measure(effort: Effort, backends: tuple[str, ...] = tuple(_AS_FAST)) -> Iterator[Row]:
    for backend in backends:
        for size in sizes(backend, effort):
            hosts = np.random.default_rng(0).random((2, size), np.float32)
            arrays: dict[str, list[Any]] = {}
            for name, case in CASES.items():
                if backend not in case.targets:
                    continue
                target = None if (backend, size) == ("vulkan", 10**6) else case.targets[backend]
                row = Row("arrays", f"{name}, {backend}", f"{size:,}", target)
                with row.attempt(OURS):
                    _fill(row, backend, case, hosts, arrays, effort)
                yield row


def _fill(
    row: Row, backend: str, case: Case, hosts: np.ndarray, arrays: dict[str, Any], effort: Effort
) -> None:
    calls = {}
    for name, library in libraries(row, backend).items():
        if name not in arrays:
            arrays[name] = [library.array(host) for host in hosts]
        is_mapped = name == OURS and case.is_mapped
        call = partial(*[kb.map] * is_mapped, case.function, *arrays[name])
        calls[name] = call, library
    if calls:
        result = np.asarray(calls[OURS][0]())
        require_close(result + 0.0, case.function(*hosts) + 0.0, 1e-5)
        race(row, calls, effort)


_FLOAT4 = """
extern "C" __global__ void saxpy(float a, const float4* __restrict__ x, float4* __restrict__ y) {
    size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    float4 p = x[i], q = y[i];
    y[i] = make_float4(a * p.x + q.x, a * p.y + q.y, a * p.z + q.z, a * p.w + q.w);
}"""


def measure_streaming(effort: Effort) -> Iterator[Row]:
    size = 1 << (22 if effort is QUICK else 28)
    row = Row("arrays", "saxpy beside float4, cuda", f"{size:,}", 1 / 0.98)
    with row.attempt(OURS):
        found = libraries(row, "cuda")
        if "CuPy" in found:
            host, cupy = np.random.default_rng(0).random(size, np.float32), found["CuPy"]
            x, y, u, v = (each.array(host) for each in (found[OURS], cupy) for _ in range(2))
            ours = partial(kb.kernel(saxpy)[size], 0.5, x, y)
            twin = cupy.module.RawKernel(_FLOAT4, "saxpy")
            theirs = partial(twin, (size // 1024,), (256,), (np.float32(0.5), u, v))
            ours(), theirs()
            require_close(y.numpy(), v.get(), 1e-6)
            race(row, {OURS: (ours, found[OURS]), "CUDA C++": (theirs, cupy)}, effort)
            row.notes.append(f"{12e-9 * size / row.seconds[OURS]:,.0f} GB/s")
    yield row
