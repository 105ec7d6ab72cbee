"""The interpreter: correct kernels pass, and each mistake is reported with lines and threads."""

import _thread
import itertools
import math
import re
import threading
from pathlib import Path

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import Array, f32, i32, u32, vec3
from kernelbook.backends.debug._numbers import helpers, spell
from kernelbook.ir._ops import OPS, evaluate, wrap
from kernelbook.ir._types import BOOL, SCALARS
from kernelbook.lang import (
    atomic_add,
    atomic_exchange,
    barrier,
    bitcast,
    group_index,
    index,
    local_index,
    shared,
    subgroup_add,
    subgroup_scan,
    subgroup_shuffle,
)

LINES = Path(__file__).read_text(encoding="utf-8").splitlines()


@pytest.fixture(autouse=True)
def debug():
    with kb.use("debug"):
        yield


def ints(*shape):
    return np.zeros(shape, np.int32)


def fault(launch, *args):
    """The message, with each excerpt reduced to `@` and the comment on its line."""
    with pytest.raises(kb.KernelError) as caught:
        launch(*args)

    def mark(match):
        line = LINES[int(match[1]) - 1]
        assert match[2] == line.strip()
        return " @" + line.partition("# ")[2]

    return re.sub(r':\n  File ".*", line (\d+)\n    (.*)\n +\^+', mark, str(caught.value)).split(
        "\n"
    )


def test_tiled_matmul():
    @kb.kernel(group=(4, 4))
    def matmul(a: Array[f32, 2], b: Array[f32, 2], c: Array[f32, 2]):
        left, right = shared(f32, (4, 4)), shared(f32, (4, 4))
        i, j = index()
        y, x = local_index()
        total = 0.0
        for start in range(0, a.shape[1], 4):
            left[y, x] = a[i, start + x]
            right[y, x] = b[start + y, j]
            barrier()
            for k in range(4):
                total += left[y, k] * right[k, x]
            barrier()
        c[i, j] = total

    random = np.random.default_rng(0)
    a, b, c = (random.random(shape, np.float32) for shape in ((8, 12), (12, 16), (8, 16)))
    matmul[c](a, b, c)
    np.testing.assert_allclose(c, a @ b, rtol=1e-6)


def test_tree_reduction():
    @kb.kernel(group=64)
    def total(x: Array[i32], out: Array[i32]):
        part = shared(i32, 64)
        t = local_index()
        part[t] = x[index()]
        step = 32
        while step > 0:
            barrier()
            if t < step:
                part[t] += part[t + step]
            step //= 2
        if t == 0:
            atomic_add(out, 0, part[0])

    x, out = np.arange(256, dtype=np.int32), ints(1)
    total[256](x, out)
    assert out[0] == x.sum()


def test_histogram():
    @kb.kernel(group=32)
    def histogram(x: Array[i32], out: Array[i32]):
        bins = shared(i32, 8)
        t = local_index()
        if t < 8:
            atomic_exchange(bins, t, 0)
        barrier()
        atomic_add(bins, x[index()], 1)
        barrier()
        if t < 8:
            atomic_add(out, t, bins[t])

    x, out = np.random.default_rng(0).integers(0, 8, 128, np.int32), ints(8)
    histogram[128](x, out)
    assert out.tolist() == np.bincount(x).tolist()


def test_scan_in_global_memory():
    @kb.kernel(group=64)
    def scan(x: Array[i32]):
        i = index()
        for level in range(6):
            before = x[i - (1 << level)] if local_index() >= 1 << level else 0
            barrier()
            x[i] += before
            barrier()

    x = np.arange(128, dtype=np.int32)
    expected = x.reshape(2, 64).cumsum(axis=1).ravel()
    scan[128](x)
    assert x.tolist() == expected.tolist()


def test_subgroups_see_the_active_lanes_and_reconverge():
    @kb.kernel(group=40)
    def lanes(out: Array[i32, 2]):
        t = index()
        if t % 2:
            out[0, t] = subgroup_add(1)
        else:
            out[0, t] = subgroup_scan(1)
        for trip in range(t % 4):
            if trip == t % 2:
                continue
            out[1, t] += subgroup_add(1)
        out[2, t] = subgroup_shuffle(t, t ^ 1) + 100 * subgroup_add(1)

    out = ints(3, 40)
    lanes[40](out)
    for t in range(40):
        peers = range(32) if t < 32 else range(32, 40)
        trips = [[n for n in range(p % 4) if n != p % 2] for p in peers]
        assert out[0, t] == (len(peers) // 2 if t % 2 else t % 32 // 2 + 1)
        assert out[1, t] == sum(n in others for n in trips[t % 32] for others in trips)
        assert out[2, t] == (t ^ 1) + 100 * len(peers)


def test_a_missing_barrier_is_a_race_even_if_the_read_runs_first():
    @kb.kernel(group=4)
    def reverse(x: Array[i32]):
        tile = shared(i32, 4)
        t = local_index()
        tile[t] = x[t]  # fill
        x[t] = tile[3 - t]  # use

    assert fault(reverse[4], ints(4))[:3] == [
        "kernel `reverse`, thread 2: a data race on `tile[2]`: "
        "no barrier lies between these accesses",
        "thread 1 of group 0 reads `tile[2]` @use",
        "thread 2 of group 0 writes `tile[2]` @fill",
    ]


def test_a_tile_that_is_refilled_too_early():
    @kb.kernel(group=(2, 2))
    def refill(out: Array[i32, 2]):
        tile = shared(i32, (2, 2))
        y, x = local_index()
        for trip in range(2):
            tile[y, x] = trip  # fill
            barrier()
            out[y, x] += tile[x, y]  # use

    assert fault(refill[2, 2], ints(2, 2))[1:3] == [
        "thread (0, 1) of group (0, 0) writes `tile[0, 1]` @fill",
        "thread (1, 0) of group (0, 0) reads `tile[0, 1]` @use",
    ]


def test_a_barrier_does_not_order_groups():
    @kb.kernel(group=2)
    def neighbours(x: Array[i32], y: Array[i32]):
        i = index()
        x[i] = i  # write
        barrier()
        y[i] = x[i % 2]  # read

    message = fault(neighbours[4], ints(4), ints(4))
    assert "different groups" in message[0]
    assert message[1:3] == [
        "thread 0 of group 0 writes `x[0]` @write",
        "thread 2 of group 1 reads `x[0]` @read",
    ]


@pytest.mark.parametrize("other", [1, 69])
def test_two_writes_race_unless_they_store_the_same(other):
    @kb.kernel
    def find(x: Array[i32], found: Array[i32]):
        if x[index()]:
            found[0] = x[index()]  # write

    x, found = ints(70), ints(1)
    x[[0, other]] = 1
    find[70](x, found)
    assert found[0] == 1
    x[other] = 2
    assert fault(find[70], x, found)[1:3] == [
        "thread 0 writes `found[0]` @write",
        f"thread {other} writes `found[0]` @write",
    ]


def test_an_atomic_races_with_a_plain_access():
    @kb.kernel
    def count(n: Array[i32], out: Array[i32]):
        atomic_add(n, 0, 1)  # atomic
        if index() == 3:
            out[0] = n[0]  # plain

    assert fault(count[4], ints(1), ints(1))[1:3] == [
        "thread 0 atomically updates `n[0]` @atomic",
        "thread 3 reads `n[0]` @plain",
    ]


def test_a_subgroup_operation_does_not_order_memory():
    @kb.kernel
    def first(x: Array[i32]):
        total = subgroup_add(x[0])  # read
        if index() == 0:
            x[0] = total  # write

    assert fault(first[2], ints(1))[1:3] == [
        "thread 1 reads `x[0]` @read",
        "thread 0 writes `x[0]` @write",
    ]


def test_overlapping_views_are_named_by_their_own_indices():
    @kb.kernel
    def copy(a: Array[i32, 2], b: Array[i32, 2]):
        i, j = index()
        b[i, j] = a[i, j]  # copy

    whole = ints(3, 4)
    assert fault(copy[3, 3], whole[::-1, 1:], whole[:, :3])[1:4] == [
        "thread (1, 0) reads `a[1, 0]` @copy",
        "thread (1, 1) writes `b[1, 1]` @copy",
        "`a` and `b` share their memory.",
    ]


@kb.struct
class Body:
    mass: f32
    velocity: vec3


def test_the_parts_of_an_element_are_told_apart():
    @kb.kernel
    def push(bodies: Array[Body]):
        bodies[1].velocity[min(index(), 2)] = f32(index())

    bodies = np.zeros(2, Body.dtype)
    push[3](bodies)
    assert "`bodies[1].velocity[2]`" in fault(push[4], bodies)[0]


def test_a_read_of_shared_memory_that_only_another_group_wrote():
    @kb.kernel(group=4)
    def stale(out: Array[i32]):
        tile = shared(i32, 4)  # declare
        t = local_index()
        if t < 4 - group_index():
            tile[t] = t
        barrier()
        out[index()] = tile[3 - t]  # read

    message = fault(stale[8], ints(8))
    assert "thread 4: a read of unwritten shared memory" in message[0]
    assert message[1:3] == [
        "thread 4 of group 1 reads `tile[3]` @read",
        "`tile` starts undefined in each group @declare",
    ]


def test_an_atomic_reads_unwritten_shared_memory():
    @kb.kernel(group=4)
    def count():
        bins = shared(i32, 4)
        atomic_add(bins, 2, 1)  # count

    assert fault(count[4])[1] == "thread 0 of group 0 atomically updates `bins[2]` @count"


@kb.kernel(group=4)
def diverge(route: Array[i32]):
    way = route[index()]
    if way == 1:
        return  # return
    for trip in range(2):  # loop
        if way == 2:
            barrier()  # another
        if way != 2 and way != 3 and trip == (way == 4):  # branch
            barrier()  # usual


@pytest.mark.parametrize(
    ("way", "first", "second"),
    [
        (1, "0 of group 0 waits here @usual", "2 of group 0 has returned @return"),
        (2, "2 of group 0 waits here @another", "0 of group 0 waits here instead @usual"),
        (
            3,
            "0 of group 0 waits here @usual",
            "2 of group 0 has finished without reaching it; it lies under this @branch",
        ),
        (
            4,
            "0 of group 0 waits here in iteration 1 @usual",
            "2 of group 0 reaches it only in iteration 2 of this loop @loop",
        ),
    ],
)
def test_a_divergent_barrier(way, first, second):
    diverge[4](ints(4) + way)
    message = fault(diverge[4], np.array([0, 0, way, 0], np.int32))
    assert "a divergent barrier" in message[0]
    assert message[1:3] == [f"thread {first}", f"thread {second}"]


def test_the_first_fault_is_raised_at_the_next_wait():
    @kb.kernel
    def clash(x: Array[i32], at: i32):
        x[at] = index()

    x = kb.zeros(4, np.int32)
    clash[2](x, 1)  # guilty
    clash[2](x, 2)
    message = fault(x.numpy)
    assert "`x[1]`" in message[0]
    assert LINES[int(message[-1].split()[-1]) - 1].endswith("# guilty")
    x.numpy()


def test_an_unchecked_kernel_is_checked():
    @kb.kernel(checked=False)
    def past(x: Array[i32]):
        x[index() + 1] = 1

    with pytest.raises(IndexError):
        past[4](ints(4))


def test_an_interrupt_ends_an_endless_loop():
    @kb.kernel
    def spin(x: Array[i32]):
        while x[0]:
            pass

    spin[1](ints(1))
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        spin[1](ints(1) + 1)
    spin[1](ints(1))


@pytest.mark.parametrize("bits", [0x7F800001, 0xFFC12345, 0x7C01, 0xFE55])
def test_a_nan_keeps_its_payload(bits):
    real, whole = (f32, u32) if bits >> 16 else (kb.f16, kb.u16)

    @kb.kernel
    def move(x, y):
        x[1] = x[0]
        x[2] = bitcast(y[0], real)
        y[1] = bitcast(x[0], whole)

    x, y = (np.array([bits, 0, 0], "u4" if bits >> 16 else "u2") for _ in range(2))
    move[1](x.view(f"f{x.itemsize}"), y)
    assert [*x, *y[:2]] == [bits] * 5


def test_loops_nest_deeper_than_pythons_own(run_source):
    # Python refuses more than 20 loops in one function, so each helper has a few.
    text = "def level0(x):\n    x[0] += 1\n"
    for n in range(1, 4):
        loops = "".join(f"{'    ' * (d + 1)}for i{d} in range(len(x)):\n" for d in range(8))
        text += f"def level{n}(x):\n{loops}{'    ' * 9}level{n - 1}(x)\n"
    x = ints(1)
    kb.kernel(run_source(text)["level3"])[1](x)
    assert x[0] == 1


@pytest.mark.parametrize("scalar", SCALARS.values(), ids=str)
def test_the_quick_lines_mean_what_the_table_says(scalar):
    if scalar.is_float:
        edges = [0.0, -0.0, 0.1, -7.5, 255.5, 2.0**31, 3e38, -1e308, 1e-45, math.inf, math.nan]
    else:
        edges = [0, 1, -1, -7, scalar.bits - 1, scalar.bits, scalar.min, scalar.max]
    edges = [wrap(scalar, edge) for edge in edges]
    cases = [("cast", to, 1) for to in SCALARS.values() if BOOL not in (to, scalar)] + [
        (name, BOOL if op.compares else scalar, op.arity)
        for name, op in OPS.items()
        if scalar.dtype.kind in op.kinds
    ]
    names = helpers()
    for op, result, arity in cases:
        lines = spell("out", op, result, scalar, "abc"[:arity], lambda f: names.update(f=f) or "f")
        code = compile("\n".join(lines), op, "exec")
        for args in itertools.product(edges, repeat=arity):
            names.update(zip("abc", args, strict=False))
            exec(code, names)
            assert repr(names["out"]) == repr(evaluate(op, result, scalar, args)), (op, args)
