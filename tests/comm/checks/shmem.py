"""`kb.comm.shmem` on Open MPI's ranks."""

import numpy as np

import kernelbook as kb
from kernelbook import comm
from kernelbook.cluster.comm._shmem import SCRATCH_BYTES
from kernelbook.cluster.comm._world import renew
from tests.comm.checks.samples import Particle, assert_same, placed, raises, sample
from tests.comm.checks.values import UFUNCS
from tests.comm.checks.windows import put_and_get

shmem = comm.shmem


def check_moving(place):
    rank, size = shmem.rank, shmem.size
    for dtype, rows in ("u1", 5), (Particle.dtype, 0), ("f4", SCRATCH_BYTES // 5):
        arrays = [sample(n, (rows + n, 3), dtype) for n in range(size)]
        own = placed(arrays[rank], place)
        assert_same(shmem.allgather(own), np.concatenate(arrays, dtype=dtype), place)
        assert_same(shmem.broadcast(own if rank == 1 else None, 1), arrays[1], place)
        parts = [np.array_split(each, size)[rank] for each in arrays]
        assert_same(shmem.alltoall(own), np.concatenate(parts, dtype=dtype), place)
        shmem.barrier()


def check_reducing(place):
    cases = [(dtype, op, 151) for dtype in ("i4", "i8") for op in UFUNCS]
    cases += [(dtype, op, 7) for dtype in ("f4", "f8") for op in list(UFUNCS)[:4]]
    cases += [("f4", "sum", 0), ("f4", "sum", SCRATCH_BYTES // 3)]
    cases += [("c8", "sum", 3), ("c16", "prod", 3)] * (place == "numpy")
    for dtype, op, length in cases:
        arrays = [sample(n, length, dtype) for n in range(shmem.size)]
        expected = UFUNCS[op].reduce(arrays, dtype=dtype)
        assert_same(shmem.allreduce(placed(arrays[shmem.rank], place), op), expected, place)


def check_numbers():
    results = shmem.allreduce(shmem.rank), shmem.broadcast(shmem.rank + 0.5, 2)
    assert [(type(each), each) for each in results] == [(int, 3), (float, 2.5)]
    assert_same(shmem.allgather(shmem.rank), np.arange(3), "numpy")


def check_windows(place):
    put_and_get(shmem, place, "f4", lambda a: a)
    put_and_get(shmem, place, Particle.dtype, lambda a: a[:, 1])


def check_what_it_lacks():
    ones = np.ones(3, "f4")
    for name in "reduce", "gather", "scatter", "scan", "exscan":
        with raises(kb.Unsupported, f"OpenSHMEM has no `{name}`"):
            getattr(shmem, name)(ones)
    with raises(kb.Unsupported, "no `send`"):
        shmem.send(ones, 0)
    with raises(kb.Unsupported, "reductions of float16"):
        shmem.allreduce(ones.astype("f2"))
    with raises(kb.Unsupported, "over 64 bits"):
        shmem.allreduce(2**63)


def check_disagreements_and_renewal():
    with raises(ValueError, "rank 0 called allreduce", "ranks 1-2 called shmem.allreduce"):
        (shmem if comm.rank else comm).allreduce(np.ones(2))
    shmem.window(np.zeros(4))
    renew()
    assert shmem.allreduce(1.5) == 4.5
