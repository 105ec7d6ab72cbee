"""`kb.sort` and `kb.argsort` of random f32. Every peer's argsort is its stable one."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.arrays.peers import libraries, race, sizes
from benchmarks.checks import WrongResultError
from benchmarks.row import OURS, Row
from benchmarks.timing import Effort

_TARGETS = {"cpu": 1 / 0.9, "cuda": 1.15, "vulkan": 2.5}
_STABLE: dict[str, dict[str, Any]] = {"NumPy": {"kind": "stable"}, "PyTorch": {"stable": True}}


def measure(effort: Effort, backends: tuple[str, ...] = tuple(_TARGETS)) -> Iterator[Row]:
    for backend in backends:
        for size in sizes(backend, effort):
            host = np.random.default_rng(0).standard_normal(size, np.float32)
            target = None if (backend, size) == ("vulkan", 10**6) else _TARGETS[backend]
            for function in ("sort", "argsort"):
                row = Row("arrays", f"{function}, {backend}", f"{size:,}", target)
                with row.attempt(OURS):
                    _fill(row, backend, function, host, effort)
                yield row


def _fill(row: Row, backend: str, function: str, host: np.ndarray, effort: Effort) -> None:
    calls = {}
    for name, library in libraries(row, backend).items():
        options = _STABLE.get(name, {}) if function == "argsort" else {}
        call = partial(getattr(library.module, function), library.array(host), **options)
        calls[name] = call, library
    if not calls:
        return
    result = np.asarray(calls[OURS][0]())
    if not (_is_stable(result, host) if function == "argsort" else np.all(result == np.sort(host))):
        raise WrongResultError("the order is not NumPy's")
    race(row, calls, effort)


def _is_stable(indices: np.ndarray, host: np.ndarray) -> bool:
    """Whether the pairs of key and index rise strictly. NumPy's own argsort would take long."""
    keys = host[indices]
    rises = (keys[:-1] < keys[1:]) | ((keys[:-1] == keys[1:]) & (indices[:-1] < indices[1:]))
    return indices.shape == host.shape and indices.min() >= 0 and bool(rises.all())
