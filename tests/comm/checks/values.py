"""Every call's result against NumPy's. These hold for any number of ranks."""

import math
import operator
from unittest.mock import patch

import numpy as np

import kernelbook as kb
from kernelbook import Array, comm, f32, mat2, vec3
from kernelbook.cluster.comm import _mpi
from tests.comm.checks.samples import NUMBERS, Particle, assert_same, placed, sample

UFUNCS = {
    "sum": np.add,
    "prod": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def move_everyhow(arrays, place, own=None):
    """`arrays` has each rank's, which may differ in length."""
    rank, size, last = comm.rank, comm.size, comm.size - 1
    own = placed(arrays[rank], place) if own is None else own
    whole = np.concatenate(arrays, dtype=arrays[0].dtype)
    assert_same(comm.allgather(own), whole, place)
    if (gathered := comm.gather(own, root=last)) is not None:
        assert_same(gathered, whole, place)
    assert (gathered is None) == (rank != last)
    at_root = own if rank == last else None
    assert_same(comm.broadcast(at_root, root=last), arrays[last], place)
    assert_same(comm.scatter(at_root, last), np.array_split(arrays[last], size)[rank], place)
    parts = [np.array_split(each, size)[rank] for each in arrays]
    assert_same(comm.alltoall(own), np.concatenate(parts, dtype=whole.dtype), place)
    received = comm.sendrecv(own, (rank + 1) % size, (rank - 1) % size)
    assert_same(received, arrays[rank - 1], place)


def reduce_everyhow(arrays, op, place, own=None):
    rank, last = comm.rank, comm.size - 1
    own = placed(arrays[rank], place) if own is None else own
    running = UFUNCS[op].accumulate(np.stack(arrays), dtype=arrays[0].dtype)
    assert_same(comm.allreduce(own, op), running[-1, ...], place)
    assert_same(comm.scan(own, op), running[rank, ...], place)
    if (reduced := comm.reduce(own, op, last)) is not None:
        assert_same(reduced, running[-1, ...], place)
    assert (reduced is None) == (rank != last)
    before = comm.exscan(own, op)
    if rank:
        assert_same(before, running[rank - 1, ...], place)
    else:
        np.testing.assert_array_equal(UFUNCS[op](np.asarray(before), arrays[0]), arrays[0])
    assert_same(own, arrays[rank], place)


def check_moving_every_type(place):
    others = ["c8", "M8[s]", "U3", [("a", "u1"), ("b", "f8", 2)]] * (place == "numpy")
    for dtype in [*NUMBERS, Particle.dtype, *others]:
        move_everyhow([sample(n, (5 + 2 * n, 3), dtype) for n in range(comm.size)], place)


def check_moving_even_empty_and_large_arrays(place):
    for shape_of in (
        lambda n: (2 * comm.size,),
        lambda n: (n,),
        lambda n: (0, 2),
        lambda n: (4, 0),
        lambda n: (70_001 + n,),
    ):
        move_everyhow([sample(n, shape_of(n)) for n in range(comm.size)], place)


def check_every_op_on_every_type(place):
    for dtype in map(np.dtype, NUMBERS + ["c16"] * (place == "numpy")):
        ops = {"b": list(UFUNCS)[1:], "f": list(UFUNCS)[:4], "c": ["sum", "prod"]}
        # Long enough for a library's vector instructions, some of which saturate.
        arrays = [sample(n, (50, 3), dtype) for n in range(comm.size)]
        for op in ops.get(dtype.kind, UFUNCS) if place in ("numpy", "cpu") else ["max"]:
            reduce_everyhow(arrays, op, place)


def check_reducing_empty_large_and_axisless_arrays(place):
    for shape in (0,), (3, 0), (), (70_001,):
        reduce_everyhow([sample(n, shape) for n in range(comm.size)], "sum", place)


def check_nan_survives_min_and_max(place):
    arrays = [sample(n, comm.size + 1) for n in range(comm.size)]
    for n, array in enumerate(arrays):
        array[n] = np.nan
    for op in "min", "max":
        reduce_everyhow(arrays, op, place)


def check_structs_are_reduced_by_field(place):
    arrays = [sample(n, 4, Particle.dtype) for n in range(comm.size)]
    expected, identity = np.zeros(4, Particle.dtype), np.zeros(4, Particle.dtype)
    for field, lowest in ("position", -np.inf), ("charge", -32768), ("mass", -np.inf):
        expected[field], identity[field] = np.max([each[field] for each in arrays], 0), lowest
    own = placed(arrays[comm.rank], place)
    assert_same(comm.allreduce(own, "max"), expected, place)
    before = comm.exscan(own, "max")
    if comm.rank < 2:
        assert_same(before, [identity, arrays[0]][comm.rank], place)


def check_views(place):
    wholes = [sample(n, (6, 4)) for n in range(comm.size)]
    for view in (lambda a: a.T, lambda a: a[::-2, 1], lambda a: a[2:5], lambda a: a[:2]):
        arrays, own = list(map(view, wholes)), view(placed(wholes[comm.rank], place))
        move_everyhow(arrays, place, own)
        reduce_everyhow(arrays, "sum", place, own)


def check_axisless_arrays_gather_into_one_axis(place):
    own = placed(np.array(comm.rank, "i4"), place)
    assert_same(comm.allgather(own), np.arange(comm.size, dtype="i4"), place)
    assert_same(comm.broadcast(own), np.array(0, "i4"), place)


def check_lists_of_pieces(place):
    def piece(source, to):
        return sample(10 * source + to, ((2 * source + to) % 4, 2), "i4")

    ranks = range(comm.size)
    mine = [placed(piece(comm.rank, to), place) for to in ranks]
    for source, result in zip(ranks, comm.alltoall(mine), strict=True):
        assert_same(result, piece(source, comm.rank), place)
    assert_same(comm.scatter(None if comm.rank else mine), piece(0, comm.rank), place)


def check_arrays_too_long_for_one_call(place):
    with patch.object(_mpi, "MOST_BYTES", 1 << 14):
        move_everyhow([sample(n, 10_001 * n + 3) for n in range(comm.size)], place)
        reduce_everyhow([sample(n, 10_001) for n in range(comm.size)], "sum", place)


def check_ops_and_types_in_pieces():
    with patch.object(_mpi, "_CACHED_BYTES", 48):
        for dtype, op in ("?", "xor"), ("i1", "sum"), ("u8", "max"), ("f2", "min"), ("c16", "prod"):
            reduce_everyhow([sample(n, 150, dtype) for n in range(comm.size)], op, "numpy")


@kb.kernel
def _weigh(particles: Array[Particle], weights: Array[f32]):
    i = index()  # noqa: F821
    weights[i] = particles[i].mass + particles[i].position.y


def check_vectors_and_structs_keep_their_type(place):
    if place == "numpy":
        return
    for element in vec3, mat2:
        host = sample(0, (comm.size, *element._ir_type.dtype.shape))
        part = comm.scatter(None if comm.rank else kb.array(host, element))
        assert_same(part, host[comm.rank : comm.rank + 1], place)
        assert part._layout.element == comm.allgather(part)._layout.element == element._ir_type
    host, weights = sample(0, 5, Particle.dtype), kb.empty(5)
    particles = comm.broadcast(None if comm.rank else kb.array(host, Particle))
    assert "Particle" in repr(particles)
    _weigh[5](particles, weights)
    assert_same(comm.allreduce(weights, "min"), host["mass"] + host["position"][:, 1], place)


def check_launches_on_a_stream_come_first(place):
    if place == "numpy":
        return
    with kb.stream():
        doubled = kb.array(sample(comm.rank, 999)) * 2
        total = comm.allreduce(doubled) + 1
    assert_same(total, 2 * sum(sample(n, 999) for n in range(comm.size)) + 1, place)


def check_a_receiver_gets_the_senders_kind(place):
    sent = placed(sample(0, 4), place) if comm.rank == 0 else np.zeros(4, "f4")
    assert_same(comm.broadcast(sent), sample(0, 4), place)
    if place != "numpy":
        own = kb.ones(2)
        with kb.use("debug"):
            assert comm.allreduce(own).device is own.device
            assert comm.broadcast(own).device is (kb.device() if comm.rank else own.device)


def check_a_halo_exchange_has_ends(place):
    rank = comm.rank
    above, below = rank - 1 if rank else None, rank + 1 if rank + 1 < comm.size else None
    grid = placed(sample(rank, (4, 5)), place)
    for row, to, source in (-1, below, above), (0, above, below):
        halo = comm.sendrecv(grid[row], to, source)
        if source is None:
            assert halo is None
        else:
            assert_same(halo, sample(source, (4, 5))[row], place)


def check_sends_keep_their_order_and_never_deadlock(place):
    lengths, to, source = (3, 300_000, 0, 9_000), (comm.rank + 1) % comm.size, comm.rank - 1
    for wait in (lambda: None), comm.barrier:
        for length in lengths:
            comm.send(own := placed(sample(comm.rank, length), place), to)
            own[...] = 99
        wait()
        for length in lengths:
            expected = sample(source % comm.size, length)
            assert_same(comm.recv(source % comm.size), expected, place)


def check_python_numbers():
    rank, size = comm.rank, comm.size
    huge = [7**300 + n for n in range(size)]
    for result, expected in (
        (comm.allreduce(huge[rank]), sum(huge)),
        (comm.allreduce(0.5 if rank else 1), 1 + sum([0.5] * (size - 1))),
        (comm.allreduce(rank + 1, "prod"), math.factorial(size)),
        (comm.allreduce(rank == size - 1, "or"), True),
        (comm.allreduce(1j), size * 1j),
        (comm.allreduce(rank, max), size - 1),
        (comm.allreduce(rank, operator.add), sum(range(size))),
        (comm.reduce(rank, "max"), None if rank else size - 1),
        (comm.scan(rank), sum(range(rank + 1))),
        (comm.exscan(2.5), 2.5 * rank),
        (comm.exscan(rank, "min"), 0 if rank else math.inf),
        (comm.broadcast(None if rank else -0.25), -0.25),
        (comm.sendrecv(huge[rank], (rank + 1) % size, (rank - 1) % size), huge[rank - 1]),
        (comm.allreduce(np.float32(1.5)), np.float32(1.5 * size)),
        (comm.broadcast(np.float64(rank)), np.float64(0)),
    ):
        assert type(result) is type(expected), (result, expected)
        assert result == expected, (result, expected)
    assert math.isnan(comm.allreduce(math.nan if rank == size - 1 else 1.0, "min"))
    assert_same(comm.allgather(rank), np.arange(size), "numpy")
    straddling = [2**63 + 1, *range(size - 1)]
    assert comm.allgather(straddling[rank]).tolist() == straddling


def check_other_host_data():
    size = comm.size
    assert_same(comm.allreduce([1, 2]), np.array([size, 2 * size]), "numpy")
    assert_same(comm.scatter(list(range(size))), np.array([comm.rank]), "numpy")
    swapped = np.arange(3, dtype=">i4" if comm.rank == 0 else "<i4")
    assert_same(comm.allreduce(swapped), np.arange(3, dtype="i4") * size, "numpy")
    stretched = np.broadcast_to(np.float32(2), (2, 2))
    assert_same(comm.allreduce(stretched), np.full((2, 2), 2 * size, "f4"), "numpy")


LARGE = (check_sends_keep_their_order_and_never_deadlock,)
"""Too slow for the debug interpreter."""
