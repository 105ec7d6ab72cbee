"""Three ranks that disagree, fail or are interrupted, and go on afterwards."""

import math
import os
import signal
from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np

import kernelbook as kb
from kernelbook import Array, comm, f32
from kernelbook.cluster.comm import _mpi, _state, _waiting, _windows
from kernelbook.cluster.comm._mpi import Mpi
from kernelbook.cluster.comm._world import renew
from tests.comm.checks.samples import raises

ONES = np.ones(4, "f4")


def assert_in_step():
    assert comm.allgather(np.array([comm.rank])).tolist() == [0, 1, 2]
    assert comm.sendrecv(comm.rank, (comm.rank + 1) % 3, (comm.rank - 1) % 3) == (comm.rank - 1) % 3


@contextmanager
def watched(watcher):
    _waiting.watchers.append(watcher)
    try:
        yield
    finally:
        _waiting.watchers.remove(watcher)


def interrupt(*_):
    os.kill(os.getpid(), signal.SIGINT)


def check_disagreements_name_each_rank():
    odd = comm.rank == 1
    with raises(ValueError, 'ranks 0, 2 called allreduce(float32 of shape (4,), op="sum")'):
        comm.allreduce(ONES[:3] if odd else ONES)
    with raises(ValueError, "rank 1 called scan(float64 of shape (4,)", "same type and shape"):
        comm.scan(np.ones(4) if odd else ONES)
    with raises(ValueError, "rank 1 called allreduce(a Python int", "float32 of shape ()"):
        comm.allreduce(1 if odd else ONES[0])
    with raises(ValueError, 'op="max"', 'op="sum"'):
        comm.allreduce(ONES, "max" if odd else "sum")
    with raises(ValueError, "rank 2 called gather(float32 of shape (4,), root=2)"):
        comm.gather(ONES, root=comm.rank)
    with raises(ValueError, "rank 1 called barrier()", "in the same order"):
        comm.barrier() if odd else comm.allgather(ONES)
    with raises(ValueError, "(2, 2)", "(4, 1)", "only the length of axis 0"):
        comm.alltoall(ONES.reshape(-1, 2 if odd else 1))
    with raises(ValueError, "Pass None on every rank but the root"):
        comm.broadcast(ONES[:1] if odd else ONES)
    with raises(ValueError, "rank 1 called window(int32"):
        comm.window(np.zeros(3, "i4" if odd else "f4"))
    with comm.window(ONES) as first, comm.window(ONES.copy()) as second:  # noqa: SIM117
        with raises(ValueError, "rank 1 called fence on window", "same order"):
            (first if odd else second).fence()
    assert_in_step()


def check_one_ranks_bad_argument_reaches_the_others():
    for call, kind, words in (
        (lambda bad: comm.allreduce(None if bad else ONES), TypeError, "not None"),
        (lambda bad: comm.scan(ONES, "mean" if bad else "sum"), ValueError, "not 'mean'"),
        (lambda bad: comm.gather(ONES, 3 * bad), ValueError, "the ranks are 0 to 2"),
        (lambda bad: comm.broadcast(None, 2), TypeError, "not None"),
        (lambda bad: comm.alltoall([ONES] * (3 - bad)), ValueError, "each of the 3 ranks"),
    ):
        if comm.rank == 2:
            with raises(kind, words):
                call(True)
        else:
            with raises(RuntimeError, "rank 2 failed in", kind.__name__, words):
                call(False)
    assert_in_step()


@kb.kernel
def _overrun(a: Array[f32], shift: int):
    a[index() + shift] = 1  # noqa: F821


def check_a_kernels_fault_stops_the_collective():
    with raises(kb.KernelError if comm.rank == 1 else RuntimeError, "Kernel" * (comm.rank != 1)):
        _overrun[4](own := kb.zeros(4), int(comm.rank == 1))
        comm.allreduce(own)
    assert_in_step()


def check_a_lack_of_memory_for_the_result_reaches_the_others():
    if comm.rank == 1:
        with patch.object(Mpi, "landing", side_effect=MemoryError), raises(MemoryError):
            comm.broadcast()
    else:
        with raises(RuntimeError, "rank 1 failed in broadcast, with MemoryError"):
            comm.broadcast(None if comm.rank else np.empty(64 << 20, "u1"))
    assert_in_step()


def check_the_users_own_messages_stay_apart():
    from mpi4py import MPI

    theirs = MPI.COMM_WORLD.irecv(source=MPI.ANY_SOURCE, tag=MPI.ANY_TAG)
    assert_in_step()
    MPI.COMM_WORLD.send("mine", comm.rank)
    assert theirs.wait() == "mine"


def check_watchers_hear_of_waits():
    from mpi4py import MPI

    heard = []

    def release_rank_2(*news):
        heard.append(news)
        if len(heard) == 2:
            MPI.COMM_WORLD.send(None, 2)

    if comm.rank == 2:
        MPI.COMM_WORLD.recv(source=0), MPI.COMM_WORLD.recv(source=1)
        comm.send(1, 0)
        comm.allreduce(1)
        return
    with watched(release_rank_2):
        if comm.rank == 0:
            comm.recv(2)
        comm.allreduce(1)
    assert heard[0] == heard[1], heard
    assert heard[0][0] == ["recv from rank 2", "allreduce"][comm.rank], heard


def check_renewal_after_an_interrupt():
    window = comm.window(np.zeros(3))
    if comm.rank == 0:
        comm.send(-1, 1)  # Nobody takes it.
        window.put(1.0, 1)
    with watched(interrupt), raises(KeyboardInterrupt):
        [lambda: comm.allreduce(ONES), lambda: comm.recv(2), lambda: comm.recv(0)][comm.rank]()
    with raises(RuntimeError, f"rank {comm.rank} left", "half done"):
        comm.barrier()
    renew()
    with raises(ValueError, "given up"):
        window.fence()
    assert_in_step()


def check_failed_jobs_use_up_no_communicators():
    """MPI gives a communicator's handle out again only when nothing refers to it any more."""
    large, handles = np.zeros(100_000), set()
    waits = lambda: comm.recv(2), lambda: comm.send(large, 2), lambda: comm.sendrecv(large, 2, 2)
    for wait in waits * 3:
        handles.add(_state.current().channel.comm.py2f())
        if comm.rank == 2:
            comm.send(-1, 0)  # Nobody asks for it.
        else:
            impatient = patch.object(_waiting, "_TICK_SECONDS", 0)
            with impatient, watched(interrupt), raises(KeyboardInterrupt):
                wait() if comm.rank else comm.allreduce(ONES)
        renew()
        assert_in_step()
    assert len(handles) == 2, handles


def check_a_transfer_that_was_cut_leaves_nothing_stale():
    if comm.rank == 1:
        cut = patch.object(Mpi, "broadcast", side_effect=KeyboardInterrupt)
        with cut, raises(KeyboardInterrupt):
            comm.broadcast()
    else:
        comm.broadcast(-ONES)
    for _ in range(3):
        renew()
        assert comm.broadcast(ONES).tolist() == [1] * 4
    with patch.object(_state, "_MOST_UNSETTLED", 1), raises(RuntimeError, "Start new ranks"):
        renew()
    assert_in_step()


def check_too_many_windows_are_refused():
    few = patch.object(_windows, "_MOST_OPEN", 2)
    with few, comm.window(np.zeros(1)), comm.window(np.zeros(1)):  # noqa: SIM117
        with raises(RuntimeError, "2 windows are open"):
            comm.window(np.zeros(1))
    assert_in_step()


def check_a_busy_window_is_no_deadlock():
    """A cluster takes eight reports of one wait from every rank for a deadlock."""
    own, reports = np.full((4096, 512), comm.rank, "f8"), Counter()
    with watched(lambda *wait: reports.update([wait])), comm.window(own) as window:
        if comm.rank == 0:
            assert (window.get(1) == 1).all()
        window.fence()
        for row in range(len(own) * (comm.rank == 0)):
            window.put(own[row], 1, row)
        window.fence()
    assert comm.allreduce(max(reports.values(), default=0), "min") < 8
    assert (own == [0, 0, 2][comm.rank]).all()


def check_a_rank_that_waits_takes_messages_before_any_tick():
    large = np.arange(100_000)
    with patch.object(_waiting, "_TICK_SECONDS", math.inf):
        if comm.rank == 0:
            comm.send(large, 1), comm.send(large, 2)
        comm.barrier()
    assert comm.rank == 0 or (comm.recv(0) == large).all()


def check_a_scan_keeps_few_pieces_under_way():
    channel = _state.current().channel
    spy = patch.object(channel, "finish", wraps=channel.finish)
    with patch.object(_mpi, "_CACHED_BYTES", 4), spy as finish:
        assert comm.scan(np.ones(100, "f4")).tolist() == [comm.rank + 1] * 100
    assert max(len(call.args[0]) for call in finish.call_args_list) <= 8


def check_a_ring_of_receivers_is_found():
    """Only some of the ranks may find it; a cluster would interrupt the rest."""
    from mpi4py import MPI

    channel, news = _state.current().channel, MPI.COMM_WORLD.irecv(source=MPI.ANY_SOURCE)
    tick = channel.each_tick
    channel.each_tick = lambda: interrupt() if news.Get_status() else tick()
    with raises((RuntimeError, KeyboardInterrupt)):
        try:
            comm.recv((comm.rank + 1) % 3)
        except RuntimeError as error:
            for rank in range(3):
                assert f"rank {rank} waited in recv from rank {(rank + 1) % 3}" in str(error), error
            raise
        finally:
            MPI.COMM_WORLD.send(None, (comm.rank + 1) % 3)
    news.wait()
    renew()
    assert_in_step()


def check_openshmem_says_how_to_launch():
    with raises(kb.Unsupported, "these ranks are on MPICH", "oshrun"):
        comm.shmem.allreduce(ONES)


def check_nccl_refuses_host_arrays_on_every_rank():
    with raises(kb.Unsupported, "NCCL has no calls on host arrays"):
        comm.nccl.allreduce(ONES)
    assert_in_step()
