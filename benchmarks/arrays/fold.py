"""Reductions, scans, compaction and histograms. Every library's scalar comes to the host."""

import operator
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import kernelbook as kb
from benchmarks.arrays.peers import libraries, race, sizes
from benchmarks.checks import require_close
from benchmarks.row import OURS, Row
from benchmarks.timing import Effort


class Case(NamedTuple):
    """Each function takes two arrays and a mask. A peer's takes its module first."""

    ours: Callable[..., Any]
    theirs: Callable[..., Any]
    targets: dict[str, float]
    torch: Callable[..., Any] | None = None


def _plus(a, b):
    """Written so that kernelbook does not know that it commutes."""
    total = a + b
    return total


def _squared_distance(x, y):
    return (x - y) * (x - y)


_CPU = {"cpu": 1 / 0.9}
_REDUCE = _CPU | {"cuda": 1.05, "vulkan": 1.15}
CASES = {
    "sum": Case(lambda x, *_: x.sum(), lambda _, x, *__: x.sum().item(), _REDUCE),
    "max": Case(lambda x, *_: x.max(), lambda _, x, *__: x.max().item(), _REDUCE),
    "argmax": Case(lambda x, *_: x.argmax(), lambda _, x, *__: x.argmax().item(), _CPU),
    "reduce": Case(
        lambda x, *_: kb.reduce(lambda a, b: a + b, x, 0),
        lambda _, x, *__: x.sum().item(),
        _REDUCE,
    ),
    "reduce, in order": Case(
        lambda x, *_: kb.reduce(_plus, x, 0), lambda _, x, *__: x.sum().item(), _REDUCE
    ),
    "mapreduce, dot": Case(
        lambda x, y, _: kb.mapreduce(operator.mul, operator.add, (x, y), 0),
        lambda xp, x, y, _: xp.dot(x, y).item(),
        {"cuda": 1.05},
    ),
    "mapreduce, distance": Case(
        lambda x, y, _: kb.mapreduce(_squared_distance, operator.add, (x, y), 0),
        lambda _, x, y, __: ((x - y) ** 2).sum().item(),
        _REDUCE,
    ),
    "scan": Case(
        lambda x, *_: kb.scan(x), lambda _, x, *__: x.cumsum(0), _CPU | {"cuda": 1.15, "vulkan": 2}
    ),
    "sum of rows": Case(
        lambda x, *_: x.reshape(-1, 1000).sum(1), lambda _, x, *__: x.reshape(-1, 1000).sum(1), _CPU
    ),
    "sum of columns": Case(
        lambda x, *_: x.reshape(-1, 1000).sum(0), lambda _, x, *__: x.reshape(-1, 1000).sum(0), _CPU
    ),
    "compact": Case(lambda x, _, mask: kb.compact(x, mask), lambda _, x, __, mask: x[mask], _CPU),
    "histogram": Case(
        lambda x, *_: kb.histogram(x, 256, (0, 1)),
        lambda xp, x, *_: xp.histogram(x, 256, (0, 1))[0],
        _CPU,
        lambda torch, x, *_: torch.histc(x, 256, 0, 1),
    ),
}


def measure(
    effort: Effort, backends: Collection[str] = tuple(_REDUCE), names: Collection[str] = CASES
) -> Iterator[Row]:
    for backend in backends:
        for size in sizes(backend, effort):
            x, y = np.random.default_rng(0).random((2, size), np.float32)
            hosts, arrays = (x, y, y > 0.5), {}
            exact = x.astype(float), y.astype(float), y > 0.5
            for name in names:
                is_judged = (backend, size) != ("vulkan", 10**6)
                target = CASES[name].targets.get(backend) if is_judged else None
                row = Row("arrays", f"{name}, {backend}", f"{size:,}", target)
                with row.attempt(OURS):
                    _fill(row, backend, CASES[name], hosts, exact, arrays, effort)
                yield row


def _fill(
    row: Row,
    backend: str,
    case: Case,
    hosts: Any,
    exact: Any,
    arrays: dict[str, Any],
    effort: Effort,
) -> None:
    calls = {}
    for name, library in libraries(row, backend).items():
        if name not in arrays:
            arrays[name] = [library.array(host) for host in hosts]
        theirs = partial((name == "PyTorch" and case.torch) or case.theirs, library.module)
        calls[name] = partial(case.ours if name == OURS else theirs, *arrays[name]), library
    if calls:
        expected = np.asarray(case.theirs(np, *exact))
        tolerance = 1e-5 * expected.max() if expected.dtype.kind == "f" else 0
        require_close(np.asarray(calls[OURS][0]()), expected, tolerance)
        race(row, calls, effort)
