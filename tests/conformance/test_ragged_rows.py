"""Loops over rows of uneven length, which `cpu` runs in one lane and `cuda` in batches of trips."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelbook as kb
from kernelbook import Array, i32, vec4
from kernelbook.lang import atomic_add, index
from tests.conformance.support import assert_mentions, floats, ints, ramp

LENGTHS = [0, 1, 2, 3, 4, 5, 7, 8, 9, 0, 13, 40]
STARTS = np.cumsum([0, *LENGTHS], dtype=np.int32)
ROWS = [range(STARTS[row], STARTS[row + 1]) for row in range(len(LENGTHS))]
COLUMNS = np.random.default_rng(0).integers(30, size=STARTS[-1], dtype=np.int32)
X = np.random.default_rng(1).permutation(30).astype(np.int32)


@pytest.fixture(params=["as it is", "in batches"])
def device(request, backend, monkeypatch):
    """`cpu` takes `cuda`'s batches too, so that they are run where there is no GPU."""
    if request.param == "in batches":
        if backend.backend != "cpu":
            pytest.skip("only cpu stands in for cuda")
        generator = backend._driver.generator
        monkeypatch.setattr(generator, "target", replace(generator.target, loads_ahead=True))
    return backend


def hashed(starts: Array[i32], columns: Array[i32], x: Array[i32], out: Array[i32, 2]):
    row = index()
    newer, older = 1, 2
    for k in range(starts[row], starts[row + 1]):
        newer, older = (3 * older + x[x[columns[k]]]) & 1023, newer
    out[row, 0], out[row, 1] = newer, older


def test_every_length_gives_pythons_result(device):
    expected, out = [], ints(len(ROWS), 2)
    for row in ROWS:
        newer, older = 1, 2
        for k in row:
            newer, older = (3 * older + X[X[COLUMNS[k]]]) & 1023, newer
        expected.append((newer, older))
    kb.kernel(hashed)[len(ROWS)](STARTS, COLUMNS, X, out)
    assert_array_equal(out, expected)


def test_the_first_fault_of_a_row_is_the_one_reported(device):
    kernel, out = kb.kernel(hashed), ints(len(ROWS), 2)
    for k in ROWS[-1][:9]:
        columns = COLUMNS.copy()
        columns[k], columns[k + 1] = 10**9 + k, -(10**9)
        with pytest.raises(IndexError) as caught:
            kernel[len(ROWS)](STARTS, columns, X, out)
        assert_mentions(caught.value, "x", 10**9 + k)
    with pytest.raises(IndexError) as caught:
        kernel[len(ROWS)](STARTS, COLUMNS[:-2], X, out)
    assert_mentions(caught.value, "columns", len(COLUMNS) - 2)


def test_nothing_is_read_past_the_element_that_ends_a_loop(device):
    @kb.kernel
    def until_negative(columns: Array[i32], x: Array[i32], out: Array[i32]):
        k = index()
        total = 0
        while columns[k] >= 0:
            total += x[columns[k]]
            k += 1
        out[index()] = total

    columns, out = np.append(COLUMNS[:9], np.int64(-(10**9))), ints(10)
    until_negative[10](columns, X, out)
    assert_array_equal(out, [X[COLUMNS[first:9]].sum() for first in range(10)])


def test_rows_with_vectors_atomics_and_functions(backend):
    @kb.kernel
    def gather(starts: Array[i32], columns: Array[i32], seen: Array[i32], v: Array[vec4], out):
        row = index()
        for k in range(starts[row], starts[row + 1]):
            turn = atomic_add(seen, k, 1)
            out[row] += v[columns[k] + turn].x + v[columns[k] + turn].w
        out[row] += 2.0 ** out[len(starts) - 1]

    v, seen, out = ramp(30, 4), ints(len(COLUMNS)), floats(len(STARTS))
    gather[len(ROWS)](STARTS, COLUMNS, seen, v, out)
    assert_array_equal(out[:-1], [v[COLUMNS[row], ::3].sum() + 1 for row in ROWS])
    assert_array_equal(seen, 1)
