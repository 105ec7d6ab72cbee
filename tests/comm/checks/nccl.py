"""`kb.comm.nccl` against NumPy. These hold for any number of ranks that have a GPU each."""

import numpy as np

import kernelbook as kb
from kernelbook import comm
from kernelbook.cluster.comm._world import renew
from tests.comm.checks.samples import Particle, raises, sample
from tests.comm.checks.values import UFUNCS

nccl = comm.nccl


def gpu():
    return kb.device("cuda", kb.comm.rank)


def assert_same(result, expected):
    assert result.device is kb.device()
    np.testing.assert_array_equal(result.numpy(), expected, strict=True)


def check_moving():
    rank, size, last = nccl.rank, nccl.size, nccl.size - 1
    cases = ("u1", 5, 1), ("f4", 300_000, 0), (Particle.dtype, 7, 2), ("f8", 0, 1), ("i4", 0, 0)
    for dtype, rows, more in cases:
        arrays = [sample(n, (rows + more * n, 3), dtype) for n in range(size)]
        whole = np.concatenate(arrays, dtype=dtype)
        with kb.use(gpu()):
            own = kb.array(arrays[rank], arrays[rank].dtype)
            assert_same(nccl.allgather(own), whole)
            if (gathered := nccl.gather(own, last)) is not None:
                assert_same(gathered, whole)
            assert (gathered is None) == (rank != last)
            at_root = own if rank == last else None
            assert_same(nccl.broadcast(at_root, last), arrays[last])
            assert_same(nccl.scatter(at_root, last), np.array_split(arrays[last], size)[rank])
            parts = [np.array_split(each, size)[rank] for each in arrays]
            assert_same(nccl.alltoall(own), np.concatenate(parts, dtype=dtype))
            passed = nccl.sendrecv(own[1:, 1:], (rank + 1) % size, (rank - 1) % size)
            assert_same(passed, arrays[rank - 1][1:, 1:])
            if size > 1 and rank == 0:
                nccl.send(own, last)
            elif size > 1 and rank == last:
                assert_same(nccl.recv(0), arrays[0])


def check_reducing():
    dtypes = "i1", "u1", "i4", "u4", "i8", "u8", "f2", "f4", "f8"
    cases = [(dtype, op) for dtype in dtypes for op in ("sum", "prod", "min", "max")]
    for dtype, op in [*cases, ("?", "and"), ("?", "or")]:
        arrays = [sample(n, (50, 3), dtype) for n in range(nccl.size)]
        expected = UFUNCS[op].reduce(arrays, dtype=dtype)
        with kb.use(gpu()):
            own = kb.array(arrays[nccl.rank], arrays[0].dtype)
            assert_same(nccl.allreduce(own, op), expected)
            if (reduced := nccl.reduce(own, op)) is not None:
                assert_same(reduced, expected)
            assert (reduced is None) == (nccl.rank != 0)


def check_the_order_on_a_stream_and_renewal():
    expected = 2 * sum(sample(n, 1 << 20) for n in range(nccl.size)) + 1
    for _ in range(2):
        with kb.use(gpu()), kb.stream():
            assert_same(nccl.allreduce(kb.array(sample(nccl.rank, 1 << 20)) * 2) + 1, expected)
        renew()


def check_what_it_lacks():
    with kb.use(gpu()):
        with raises(kb.Unsupported, "reductions of int16"):
            nccl.allreduce(kb.zeros(2, kb.i16))
        with raises(kb.Unsupported, 'op "xor"'):
            nccl.allreduce(kb.zeros(2, kb.i32), "xor")
        with raises(kb.Unsupported, "from a rank to itself"):
            nccl.send(kb.zeros(2), nccl.rank)
