"""Reductions, scans, compaction and histograms, against NumPy and plain Python."""

import functools
import itertools
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelbook as kb
from kernelbook import f32, i32, u32, vec3
from kernelbook.arrays import _folding

WORD = 2**32


@kb.struct
class Affine:
    scale: u32
    shift: u32


def then(f, g):
    """Associative, exact, and not commutative."""
    return Affine(f.scale * g.scale, f.shift * g.scale + g.shift)


def then_in_python(f, g):
    return f[0] * g[0] % WORD, (f[1] * g[0] + g[1]) % WORD


def affines(n):
    maps = np.empty(n, Affine.dtype)
    maps["scale"], maps["shift"] = np.random.default_rng(n).integers(WORD, size=(2, n)) | 1
    return maps


def sizes(backend):
    """Around a thread's run and a group's tile, and then with several levels."""
    if backend.backend == "debug":
        return 1, 129, 2500
    return 1, 128, 2304, 2305, *[2304 * 256, 1_300_001] * (backend.backend == "cuda"), 40_001


def floats(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(f32)


def test_a_reduction_keeps_the_order_and_takes_init_once(backend):
    for n in sizes(backend):
        maps = affines(n)
        expected = functools.reduce(then_in_python, maps.tolist(), (3, 7))
        assert kb.reduce(then, kb.array(maps), Affine(3, 7)).tolist() == expected
    assert kb.reduce(then, kb.array(affines(0)), Affine(3, 7)).tolist() == (3, 7)


def test_scans_keep_the_order(backend):
    for n in (0, *sizes(backend)):
        maps = affines(n)
        expected = list(itertools.accumulate(maps.tolist(), then_in_python))
        assert kb.scan(kb.array(maps), then).numpy().tolist() == expected
    expected = list(itertools.accumulate(maps.tolist(), then_in_python, initial=(3, 7)))
    assert kb.scan(maps, then, True, Affine(3, 7)).numpy().tolist() == expected[:-1]


@pytest.mark.large
def test_groups_that_take_several_tiles(backend):
    if backend.backend == "gl":
        pytest.skip("llvmpipe takes seconds to compile these")
    host = floats(1000, 16_001) if backend.backend == "cuda" else floats(3, 9001)
    assert_allclose(kb.array(host).cumsum(axis=1).numpy(), host.cumsum(1, float), atol=1e-3)
    # Each of these takes so much shared memory that a tile is short.
    turns = np.eye(3, dtype=f32)[np.random.default_rng(1).random((70_000, 3)).argsort()]
    expected = np.array(list(itertools.accumulate(turns, np.matmul)))
    assert_array_equal(kb.scan(kb.array(turns, kb.mat3), operator.matmul).numpy(), expected)


def test_mapreduce_takes_several_arrays_and_changes_the_type(backend):
    x, y = floats(2, 600)
    a, b = kb.array(x), kb.array(y)
    dot = kb.mapreduce(lambda p, q: p * q, operator.add, (a, b[::-1]), 100)
    assert type(dot) is f32 and dot == pytest.approx(100 + x @ y[::-1], rel=1e-5)
    assert kb.mapreduce(lambda p: p > 0, operator.add, a[:99]) == (x[:99] > 0).sum()
    points = kb.array(x[:90].reshape(30, 3), vec3)
    assert_array_equal(kb.reduce(np.maximum, points), x[:90].reshape(30, 3).max(axis=0))
    assert kb.reduce(max, [1, 2, 3], 0.5) == 3.0
    assert kb.scan([False, True, True], np.logical_xor).numpy().tolist() == [False, True, False]
    rows = kb.reduce(operator.add, kb.arange(6).reshape(2, 3), 10, axis=1)
    assert rows.numpy().tolist() == [13, 22]


def test_summaries_of_floats(backend):
    host = floats(7, 150)
    host[2, 5] = host[4, 140] = host.min()
    a = kb.array(host)
    for name in ("sum", "mean", "min", "argmin"):
        found, expected = getattr(a, name)(), getattr(host, name)()
        assert type(found) is type(expected) and found == pytest.approx(expected, rel=1e-4)
    for axis, keepdims in itertools.product((0, -1), (False, True)):
        options = {"axis": axis, "keepdims": keepdims}
        assert a.sum(**options).shape == host.sum(**options).shape
        assert_allclose(a.sum(**options).numpy(), host.sum(**options), atol=1e-4)
    assert_array_equal(a.T.argmax(axis=0).numpy(), host.T.argmax(axis=0))
    assert_allclose(a.cumsum(axis=0).numpy(), host.cumsum(axis=0), atol=1e-5)
    host[3, 77] = host[5, 1] = np.nan
    a = kb.array(host)
    assert np.isnan(a.min()) and a.argmin() == 3 * 150 + 77
    assert_array_equal(a.max(axis=0).numpy(), host.max(axis=0))
    assert kb.array([0.0, np.nan]).any() and not kb.array([0.0, -0.0]).any()
    assert kb.array([np.inf, -np.inf]).min() == -np.inf


def test_tall_columns_are_reduced_in_order(backend):
    host = floats(299, 5 if backend.backend == "debug" else 1801)
    host[[131, 133, 290], 2] = host.max()
    a = kb.array(host)
    assert_allclose(a.sum(axis=0).numpy(), host.sum(0, float), atol=1e-4)
    assert_array_equal(a.argmax(axis=0).numpy(), host.argmax(axis=0))


def test_integers_do_not_wrap(backend):
    host = np.random.default_rng(2).integers(-(2**30), 2**31, (3, 40), dtype=i32)
    a = kb.array(host)
    assert (a.sum(), a.mean(), a.prod()) == (host.sum(), host.mean(), host.prod())
    assert type(a.sum()) is np.int64
    assert_allclose(a.mean(axis=1).numpy(), host.mean(axis=1), rtol=1e-6)
    assert_array_equal(kb.array([[-1, -2]]).mean(axis=1).numpy(), [-1.5])
    with pytest.raises(kb.KernelError, match="does not fit 32 bits"):
        a.sum(axis=1).numpy()
    small = np.full(300, 255, np.uint8)
    assert kb.array(small).sum() == 300 * 255
    assert_array_equal(kb.scan(small, exclusive=True).numpy(), np.arange(300) * 255)
    if "i64" in backend.features:
        assert_array_equal(a.cumsum(dtype=np.int64).numpy(), host.cumsum())


@pytest.mark.large
def test_a_float_sum_is_as_accurate_as_numpys_and_repeats(backend):
    host = np.random.default_rng(3).random(10**8 if backend.backend == "cuda" else 10**6, f32)
    a, exact = kb.array(host), host.sum(dtype=float)
    sums = {float(kb.reduce(operator.add, a)) for _ in range(3)}
    assert len(sums) == 1 and abs(sums.pop() - exact) < 3e-7 * exact


def test_an_array_too_long_for_one_launch_goes_in_pieces(monkeypatch):
    monkeypatch.setattr(_folding, "PIECE", 50)
    maps = affines(123)
    expected = functools.reduce(then_in_python, maps.tolist())
    assert kb.reduce(then, kb.array(maps, device="cpu")).tolist() == expected


def test_past_two_to_the_31(backend):
    if backend.backend != "cuda":
        pytest.skip("it takes 2 GB")
    a = kb.full(2**31 + 5, 2, np.uint8)
    a[-1] = 9
    assert (a.sum(), a.min(), a.max()) == (2**32 + 17, 2, 9)
    for refused in (a.argmax, a.cumsum, functools.partial(kb.histogram, a)):
        with pytest.raises(kb.Unsupported, match=r"2\*\*31"):
            refused()


def test_a_fault_in_an_operator_strands_no_group(backend):
    if backend.backend not in ("cuda", "debug"):
        pytest.skip("no group waits for another")
    a = kb.arange(10**6 if backend.backend == "cuda" else 4000)
    with pytest.raises(kb.KernelError, match="division by zero"):
        kb.mapreduce(lambda x: 9 // x, max, a)
    assert kb.mapreduce(lambda x: 9 // x, max, a[1:]) == 9


def test_empty_arrays(backend):
    a = kb.zeros((0, 3), f32)
    assert (a.sum(), a.prod(), a.any(), a.all()) == (0, 1, False, True)
    assert a.prod(axis=0).numpy().tolist() == [1, 1, 1]
    assert a.max(axis=1).shape == a.cumsum().shape == (0,)
    assert kb.compact(a, kb.zeros(0, bool)).shape == (0, 3)
    assert kb.histogram(a, 2).numpy().tolist() == [0, 0]
    for refused in (a.min, a.argmax, lambda: a.max(axis=0), lambda: kb.reduce(max, a)):
        with pytest.raises(ValueError, match=r"zero-size|empty|no elements"):
            refused()


def test_compact_keeps_order_and_rows(backend):
    host = floats(sizes(backend)[-1])
    a = kb.array(host)
    for mask in (host > 0, host > 99, host < 99):
        assert_array_equal(kb.compact(a, mask).numpy(), host[mask])
    table, mask = floats(4, 5, 3), floats(4, 5) > 0
    assert_array_equal(kb.array(table)[kb.array(mask)].numpy(), table[mask])
    assert_array_equal(kb.compact(table, mask[:, 0]).numpy(), table[mask[:, 0]])


def test_histograms_have_numpys_bins(backend):
    edges = np.linspace(-1.3, 2.1, 18).astype(f32)
    beside = [np.nextafter(edges, f32(way)) for way in (-9, 9)]
    host = np.concatenate([floats(500), edges, *beside])
    wild = np.concatenate([host, f32([np.nan, np.inf, -np.inf])])
    whole = (host * 40).astype(np.int8)
    cases = [
        (host, 7, None), (f32([4, 4]), 3, None), (wild, 17, (-1.3, 2.1)), (wild, 5000, (-1, 1)),
        (wild, [-np.inf, -1.3, 0.1, 0.1, 2], None), (whole, 9, None), (whole, 13, (-300.5, 200)),
        (whole, 2, (130, 140)), (whole, 2, (0.2, 0.7)),
    ]  # fmt: skip
    for values, bins, ends in cases:
        expected, _ = np.histogram(values, bins, ends)
        assert_array_equal(kb.histogram(values, bins, ends).numpy(), expected)


def test_bad_input_is_explained():
    with kb.use("cpu"):
        a, freed = kb.array(floats(4)), kb.zeros(4)
        freed.free()
        cases = [
            (lambda: kb.reduce(a, max), TypeError, None),
            (lambda: kb.reduce(lambda x, y: x < y, a), TypeError, "makes bool of two f32"),
            (lambda: kb.reduce(max, a, "0"), TypeError, "`init` of kb.reduce needs a number"),
            (lambda: kb.mapreduce(max, max, (a, a[1:])), ValueError, "one shape"),
            (lambda: kb.mapreduce(max, max, (a, a.to("debug"))), ValueError, r"\.to\("),
            (lambda: kb.scan(a, max, exclusive=True), ValueError, "init="),
            (lambda: a.sum(axis=1), np.exceptions.AxisError, "out of bounds"),
            (lambda: a.sum(axis=(0, 0)), TypeError, "one integer"),
            (lambda: kb.array(affines(2)).sum(), TypeError, "kb.reduce"),
            (freed.sum, ValueError, "freed"),
            (lambda: kb.compact(a, a), TypeError, "bools"),
            (lambda: kb.compact(a, [True]), IndexError, "does not match"),
            (lambda: kb.histogram(a, 0, (0, 1)), ValueError, "positive"),
            (lambda: kb.histogram([np.nan]), ValueError, "`range`"),
        ]
        for call, error, words in cases:
            with pytest.raises(error, match=words):
                call()


def test_a_function_that_comes_to_give_another_type(run_source):
    names = run_source("FACTOR = 2\ndef scaled(x):\n    return x * FACTOR")
    with kb.use("cpu"):
        assert kb.mapreduce(names["scaled"], operator.add, [1, 2]) == 6
        run_source("FACTOR = 0.5")
        assert kb.mapreduce(names["scaled"], operator.add, [1, 2]) == 1.5


def test_a_graph_replays_those_that_give_arrays(backend):
    a, host = kb.zeros((7, 150)), floats(7, 150)
    with kb.graph() as graph:
        sums, running, counts = a.sum(axis=1), a.cumsum(axis=0), kb.histogram(a, 5, (-2, 2))
    a[...] = host
    graph.replay()
    graph.replay()
    assert_allclose(sums.numpy(), host.sum(axis=1), atol=1e-4)
    assert_allclose(running.numpy(), host.cumsum(axis=0), atol=1e-5)
    assert_array_equal(counts.numpy(), np.histogram(host, 5, (-2, 2))[0])


def test_a_bad_range_and_a_freed_mask_are_named():
    a = kb.arange(3, device="cpu")
    with pytest.raises(TypeError, match=r"`range` of kb\.histogram is a pair"):
        kb.histogram(a, 2, 5)
    (mask := a > 0).free()
    with pytest.raises(ValueError, match=r"the mask of kb\.compact has been freed"):
        kb.compact(a, mask)
