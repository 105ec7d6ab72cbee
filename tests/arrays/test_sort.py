"""`kb.sort` and `kb.argsort` against NumPy's stable sort and Python's `sorted`, bit for bit."""

import signal
import threading
from contextlib import suppress

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import f32, i32, vec3
from kernelbook.arrays import _sort, _sort_host, _sort_rows
from kernelbook.lang import index
from kernelbook.runtime._scope import scoped

FEATURES = {"float16": "f16", "float64": "f64", "int64": "i64", "uint64": "i64"}


@kb.struct
class Star:
    number: i32
    place: vec3
    mass: f32


def awkward(dtype, shape, seed=0):
    """Any bits at all, with many repeats of the values at which an order can go wrong."""
    dtype, rng, count = np.dtype(dtype), np.random.default_rng(seed), int(np.prod(shape))
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    bits, top = np.dtype(f"u{dtype.itemsize}"), 1 << 8 * dtype.itemsize - 1
    edges = [0, 1, top - 1]
    if dtype.kind == "f":
        infinity = int(np.array(np.inf, dtype).view(bits))
        edges += [infinity - 1, infinity, infinity + 1]
    if dtype.itemsize == 8:
        edges += [2**32 - 1, 2**32]
    edges = np.array(edges + [edge | top for edge in edges], bits)
    anything = np.frombuffer(rng.bytes(count * dtype.itemsize), bits)
    chosen = np.where(rng.random(count) < 0.3, rng.choice(edges, count), anything)
    return chosen.view(dtype).reshape(shape)


def stable_order(x, axis, reverse):
    if not reverse:
        return np.argsort(x, axis, kind="stable")
    backwards = np.argsort(np.flip(x, axis), axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(backwards, axis)


def assert_same_bits(got, expected):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(
        *(np.asarray(a).view(f"u{a.dtype.itemsize}") for a in (got, expected))
    )


def check(x, axis=-1, reverse=False, a=None):
    a = kb.array(x, x.dtype) if a is None else a
    rows, along = (x.ravel(), 0) if axis is None else (x, axis)
    order = stable_order(rows, along, reverse)
    assert_same_bits(kb.sort(a, axis, reverse=reverse), np.take_along_axis(rows, order, along))
    assert_same_bits(kb.argsort(a, axis, reverse=reverse), order.astype(np.int32))
    assert_same_bits(a, x)


def types_of(device, names):
    return [name for name in names.split() if FEATURES.get(name, "") in {"", *device.features}]


def test_short_rows_of_every_type(backend):
    names = "bool int8 uint8 int16 uint16 float16 int32 uint32 float32 int64 uint64 float64"
    for dtype in types_of(backend, names):
        for reverse in (False, True):
            check(awkward(dtype, 37), reverse=reverse)


@pytest.mark.large
@pytest.mark.parametrize(
    "names", ["bool int8", "int16 float16", "int32 uint32 float32", "int64 uint64 float64"]
)
def test_long_rows_of_every_type(backend, names):
    if not types_of(backend, names):
        pytest.skip("the device has none of these types")
    for dtype in types_of(backend, names):
        for reverse in (False, True):
            check(awkward(dtype, 9001), reverse=reverse)


@pytest.mark.large
def test_sizes_around_a_tile_and_keys_that_are_all_alike(backend):
    for size in (512, 513, 1023, 1024, 1025, 8192, 300_007):
        check(awkward(np.float32, size, size))
    for x in (np.full(5000, -1), np.arange(5000), np.arange(5000)[::-1], np.arange(5000) % 2):
        check(x.astype(np.int32))
    check(np.full(5000, np.nan, np.float32))


@pytest.mark.large
def test_groups_that_count_several_tiles(backend, monkeypatch):
    check(awkward(np.float32, 100_003))
    monkeypatch.setattr(_sort_rows, "_FEW_RUNS", 1)
    monkeypatch.setattr(_sort_rows, "_MOST_RUNS", 40)
    check(awkward(np.float32, 100_001))
    check(awkward(np.float32, (3, 20_001)))


def test_wrong_counts_such_as_an_interrupt_leaves_send_no_key_outside_its_array(monkeypatch):
    @kb.kernel
    def wrong_counts(keys, before, totals, length, run, runs, shift, order, depth):
        before[index()] = 1 << 30

    monkeypatch.setattr(_sort_rows.radix, "count_digits", wrong_counts)
    monkeypatch.setattr(_sort, "_plan", _sort._Plan)
    with kb.use("cpu"):
        a = kb.array(awkward(np.float32, 777))
        with kb.graph() as graph:
            kb.sort(a)
        graph.replay()
        check(a.numpy(), a=a)


def test_the_radix_sort_has_no_races(monkeypatch):
    monkeypatch.setattr(_sort_rows, "_FEW_RUNS", 1)
    with kb.use("debug"):
        x = awkward(np.uint8, 4200)
        assert_same_bits(kb.argsort(kb.array(x)), np.argsort(x, kind="stable").astype(np.int32))


def test_empty_arrays_and_one_element(backend):
    for shape in (0, 1, (0, 3), (3, 0), (1, 1)):
        for axis in (0, -1, None):
            check(awkward(np.float32, shape), axis)
    check(np.array(2.5, np.float32), None)


def test_each_axis(backend):
    x = awkward(np.float32, (3, 5, 4))
    for axis in (0, 1, 2, -2, None):
        check(x, axis, reverse=axis == 1)


@pytest.mark.large
def test_long_axes_of_a_table(backend):
    check(awkward(np.float32, (3, 4500)))
    check(awkward(np.float32, (2, 700, 3)), 1, reverse=True)


def test_views(backend):
    x = awkward(np.float32, (6, 10))
    a = kb.array(x)
    for part in (np.s_[1], np.s_[:2], np.s_[::-2, 1::3], np.s_[:, 4]):
        check(x[part], a=a[part])


def test_host_data_is_uploaded(backend):
    result = kb.sort([3.5, -1.0, 2.0])
    assert result.device is backend
    assert result.numpy().tolist() == [-1.0, 2.0, 3.5]


def test_a_key_orders_as_in_python(backend):
    x = np.random.default_rng(1).integers(-50, 50, (2, 30), np.int32)
    a = kb.array(x)
    for reverse in (False, True):
        got = kb.sort(a, key=lambda v: v % 7, reverse=reverse).numpy().tolist()
        assert got == [sorted(row, key=lambda v: v % 7, reverse=reverse) for row in x.tolist()]
    order = np.argsort(x % 7, 0, kind="stable")
    np.testing.assert_array_equal(kb.argsort(a, 0, key=lambda v: v % 7), order)
    got = kb.sort(a, 0, key=lambda v: v % 7)
    np.testing.assert_array_equal(got, np.take_along_axis(x, order, 0))
    assert kb.sort(a[:0], None, key=lambda v: v % 7).shape == (0,)


def test_structs_and_vectors_move_whole(backend):
    rng, stars = np.random.default_rng(2), np.zeros(20, Star.dtype)
    stars["number"], stars["mass"] = np.arange(20), rng.integers(0, 4, 20)
    places = stars["place"] = rng.random((20, 3), np.float32)
    got = kb.sort(kb.array(stars), key=lambda star: star.mass).numpy()
    np.testing.assert_array_equal(got, stars[np.argsort(stars["mass"], kind="stable")])
    a = kb.array(places, vec3)
    np.testing.assert_array_equal(kb.sort(a, key=lambda p: p.y), places[np.argsort(places[:, 1])])
    check(places, a=a)


@pytest.mark.large
def test_a_graph_sorts_what_its_array_holds_at_each_replay(backend):
    a = kb.zeros(5000)
    with kb.graph() as graph:
        result = kb.sort(a)
    for seed in (1, 2):
        x = a[:] = awkward(np.float32, 5000, seed)
        graph.replay()
        assert_same_bits(result, np.sort(x, kind="stable"))


@pytest.mark.parametrize("function", [kb.sort, kb.argsort])
def test_bad_arguments_are_explained(function):
    with kb.use("cpu"):
        a = kb.zeros((2, 3))
        with pytest.raises(np.exceptions.AxisError, match="axis 2 is out of bounds"):
            function(a, 2)
        with pytest.raises(TypeError, match="given by name, as `key=…`"):
            function(a, abs)
        with pytest.raises(TypeError, match="must be a function of one element"):
            function(a, key="mass")
        with pytest.raises(TypeError, match="must return one number"):
            function(a, key=lambda v: vec3(v))
        with pytest.raises(TypeError, match=r"key=lambda each: each\.number"):
            function(kb.zeros(3, Star))
        with pytest.raises(kb.Unsupported, match="at most 2,147,483,647 elements"):
            function(kb.empty(2**31, kb.u8))
        a.free()
        with pytest.raises(ValueError, match="has been freed"):
            function(a)


@pytest.mark.parametrize("shape", [(50_001,), (3, 9001), (1001, 30)])
def test_pieces_that_are_sorted_on_several_cores_fit_together(monkeypatch, shape):
    monkeypatch.setattr(_sort_host, "_WORTH_SHARING", 1000)
    monkeypatch.setattr(_sort_host, "_BRIEF", 30_000)
    with kb.use("cpu"), scoped(threads=7):
        for dtype in (np.float32, np.float64, np.int16, np.uint8):
            check(awkward(dtype, shape), reverse=len(shape) == 2)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_an_interrupted_sort_cannot_write_into_a_later_array(monkeypatch):
    resume, written = threading.Event(), threading.Event()

    def slow(rows, cores):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        resume.wait(60)
        rows[...] = 1
        written.set()

    monkeypatch.setattr(_sort_host, "_BRIEF", 10)
    monkeypatch.setattr(_sort_host, "_sort_in_place", slow)
    with kb.use("cpu"):
        with suppress(KeyboardInterrupt):
            kb.sort(kb.zeros(1234))
            pytest.fail("the interrupt did not end the sort")
        later = [kb.zeros(1234) for _ in range(4)]
        resume.set()
        assert written.wait(60)
        assert not np.any([each.numpy() for each in later])
