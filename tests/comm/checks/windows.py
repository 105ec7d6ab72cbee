"""Puts, gets and fences. These hold for any number of ranks."""

import pickle

import numpy as np

from kernelbook import comm
from tests.comm.checks.samples import Particle, assert_same, placed, raises, sample


def put_and_get(library, place, dtype, view):
    rank, size = comm.rank, comm.size
    wholes = [sample(n, (2 * size + 2 + n, 4), dtype) for n in range(size)]
    whole = placed(wholes[rank], place)
    own, expected = view(whole), list(map(view, wholes))
    row = expected[0].shape[1:]
    with library.window(own) as window:
        for source in range(size):
            assert_same(window.get(source), expected[source], place)
        window.fence()
        for to in range(size):
            window.put(rows := placed(sample(50 + rank, (2, *row), dtype), place), to, 2 * rank)
            rows[...] = sample(0, rows.shape, dtype)
            for source in range(size):
                expected[to][2 * source : 2 * source + 2] = sample(50 + source, (2, *row), dtype)
        own[-1] = sample(70 + rank, row, dtype)
        for n in range(size):
            expected[n][-1] = sample(70 + n, row, dtype)
        window.fence()
        assert_same(whole, wholes[rank], place)
        other = (rank + 1) % size
        assert_same(window.get(other, 1), expected[other][1:], place)
        assert_same(window.get(other, 2, 2), expected[other][2:2], place)
        window.fence()
        window.put(sample(90, row, dtype), other)
    expected[rank][0] = sample(90, row, dtype)
    assert_same(whole, wholes[rank], place)


def check_puts_and_gets(place):
    put_and_get(comm, place, "f4", lambda a: a)
    put_and_get(comm, place, "f4", lambda a: a[1:, 2])
    put_and_get(comm, place, Particle.dtype, lambda a: a[1:])


def check_an_empty_window_on_one_rank(place):
    own = placed(np.zeros(0 if comm.rank else comm.size, "i4"), place)
    with comm.window(own) as window:
        window.put(comm.rank + 1, 0, comm.rank)
    assert_same(own, np.arange(1, len(own) + 1, dtype="i4"), place)


def check_bad_puts_and_gets():
    own = np.zeros((4, 2), "i2")
    with comm.window(own) as window:
        with raises(IndexError, "rows 3:5", "rank 0", "rows 0:4"):
            window.put(own[:2], 0, 3)
        with raises(IndexError, "rows -1:4"):
            window.get(0, -1)
        with raises(IndexError, "rows 0:5"):
            window.get(0, stop=5)
        with raises(ValueError, "rows of shape (2,)", "(3,)"):
            window.put(np.zeros(3, "i2"), 0)
        with raises(TypeError, "float64", "int16"):
            window.put([0.5, 1], 0)
        with raises(OverflowError, "70000"):
            window.put([70_000, 1], 0)
        with raises(ValueError, f"`to` is {comm.size}"):
            window.put(own, comm.size)
        with raises(TypeError, "`start`"):
            window.get(0, 0.5)
        window.fence()
        assert not own.any()
        window.fence()
        if comm.rank == 0:
            window.put(own[:2], 0)
        if comm.rank == comm.size - 1:
            window.put(own[:1], 0, 1)
        with raises(ValueError, "row 1 of rank 0", "no fence between"):
            window.fence()
    with raises(ValueError, "has been closed"):
        window.get(0)


def check_a_window_cannot_be_sent():
    with comm.window(np.zeros(2)) as window, raises(TypeError, "only in the process that called"):
        pickle.dumps(window)


def check_what_cannot_be_a_window():
    with raises(TypeError, "read-only"):
        comm.window(np.broadcast_to(0, 3))
    with raises(TypeError, "a NumPy array or"):
        comm.window([1, 2])
    with raises(TypeError, "without axes"):
        comm.window(np.zeros(()))
