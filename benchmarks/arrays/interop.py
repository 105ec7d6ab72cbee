"""What a small launch costs on another library's arrays, beside that library's own operation."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import kernelbook as kb
from benchmarks.arrays.peers import libraries, race
from benchmarks.row import OURS, Row
from benchmarks.timing import Effort
from kernelbook import Array, f32

_SIZE = 1024


@kb.kernel
def _add(x: Array[f32], y: Array[f32], out: Array[f32]):
    i = index()  # noqa: F821
    out[i] = x[i] + y[i]


def measure(effort: Effort) -> Iterator[Row]:
    host = np.arange(_SIZE, dtype="f4")
    for peer in ("PyTorch", "CuPy"):
        row = Row("arrays", f"launch on {peer}'s arrays, cuda", f"3 of {_SIZE:,}")
        with row.attempt(peer):
            if library := (found := libraries(row, "cuda")).get(peer):
                x, y, out = (library.array(each) for each in (host, 2 * host, 0 * host))
                _add[_SIZE](x, y, out)
                np.testing.assert_array_equal(library.to_host(out), 3 * host)
                library.module.add(x, y, out=out)  # Its first call loads or compiles code.
                calls = {
                    OURS: (partial(_add[_SIZE], x, y, out), found[OURS]),
                    peer: (partial(library.module.add, x, y, out=out), library),
                }
                race(row, calls, effort)
        yield row
