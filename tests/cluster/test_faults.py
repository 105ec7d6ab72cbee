"""What happens when ranks raise, wait for ever, die or are interrupted."""

import ctypes
import os
import random
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import Array, f32
from tests.cluster.processes import in_session, listeners, on_linux, survivors


def still_works(cluster):
    return cluster.run(lambda: int(kb.comm.allreduce(kb.comm.rank + 1))) == [6, 6, 6]


def interrupt_when(*files):
    def wait():
        while not all(each.exists() for each in files):
            time.sleep(0.02)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=wait, daemon=True).start()


def test_a_rank_raises_while_the_others_wait(cluster):
    cluster.scatter("kept", np.arange(3))

    def work():
        if kb.comm.rank == 1:
            raise KeyError("lost")
        kb.comm.allreduce(np.ones(4))

    with pytest.raises(kb.RankError) as caught:
        cluster.run(work)
    first, place, line, others = str(caught.value).splitlines()
    assert first == "rank 1 raised KeyError: 'lost'"
    assert place == f'  File "{__file__}", line {work.__code__.co_firstlineno + 2}, in work'
    assert line == '    raise KeyError("lost")'
    assert others.startswith("ranks 0, 2 were stopped while waiting in allreduce at File")
    assert caught.value.ranks == (1,)
    assert {rank: type(error) for rank, error in caught.value.errors.items()} == {1: KeyError}
    assert still_works(cluster)
    assert cluster.gather("kept").tolist() == [0, 1, 2]


def test_a_message_of_a_failed_job_never_arrives(cluster):
    def exchange(value, fails):
        if kb.comm.rank == 0:
            kb.comm.send(np.array([value]), 1)
        if fails:
            raise ValueError
        return int(kb.comm.recv(0)[0]) if kb.comm.rank == 1 else None

    with pytest.raises(kb.RankError, match=r"^ranks 0-2 raised ValueError"):
        cluster.run(exchange, 1, True)
    assert cluster.run(exchange, 2, False) == [None, 2, None]


def test_mismatched_shapes_name_the_rank(cluster):
    with pytest.raises(kb.RankError, match=r"(?s)rank 2.*\(5,\)|\(5,\).*rank 2"):
        cluster.run(lambda: kb.comm.allreduce(np.ones(5 if kb.comm.rank == 2 else 4)))
    assert still_works(cluster)


def test_a_collective_that_one_rank_skips_is_an_error(cluster):
    with pytest.raises(kb.RankError, match="rank 0 finished while others still waited"):
        cluster.run(lambda: kb.comm.rank and kb.comm.barrier())
    assert still_works(cluster)


def test_a_slow_rank_is_no_deadlock(cluster):
    def work():
        time.sleep(3 * (kb.comm.rank == 0))
        return int(kb.comm.allreduce(1))

    assert cluster.run(work) == [3, 3, 3]


def test_a_rank_that_has_finished_still_serves_a_window(cluster):
    def work():
        window = sys.modules["__main__"].window = kb.comm.window(np.arange(1000) + kb.comm.rank)
        if kb.comm.rank == 1:
            time.sleep(0.2)
            return int(window.get(2).sum())

    assert cluster.run(work)[1] == sum(range(2, 1002))
    cluster.run(lambda: vars(sys.modules["__main__"]).pop("window").close())


def test_a_fault_in_a_kernel_names_the_rank_and_the_line(cluster):
    @kb.kernel
    def write(out: Array[f32], at: int):
        out[at] = 1.0

    with kb.use("cpu"), pytest.raises(kb.RankError) as caught:
        cluster.run(lambda: write[1](kb.zeros(2), kb.comm.rank))
    assert str(caught.value).startswith("rank 2 raised Kernel")
    assert "out[at] = 1.0" in str(caught.value)
    assert isinstance(caught.value.errors[2], kb.KernelError)


def test_an_interrupt_stops_python_kernels_and_waits(cluster, tmp_path):
    @kb.kernel
    def spin(flag: Array[f32]):
        while flag[0] >= 0:
            flag[1] += 1

    def work():
        spin[1](np.full(2, -1, np.float32))
        (tmp_path / str(kb.comm.rank)).touch()
        if kb.comm.rank == 0:
            time.sleep(600)
        elif kb.comm.rank == 1:
            spin[1](np.zeros(2, np.float32))
        kb.comm.barrier()

    interrupt_when(*(tmp_path / name for name in "012"))
    with kb.use("cpu"), pytest.raises(KeyboardInterrupt, match=r"ranks? 0.* stopped"):
        cluster.run(work)
    assert still_works(cluster)


def test_interrupts_at_any_moment_leave_the_cluster_whole(cluster):
    rng = random.Random(5)
    for _ in range(int(os.environ.get("KERNELBOOK_TEST_INTERRUPTS", 6))):
        timer = threading.Timer(0.01 + rng.random() / 10, os.kill, (os.getpid(), signal.SIGINT))
        with suppress(KeyboardInterrupt):
            timer.start()
            while timer.is_alive():
                assert still_works(cluster)
            time.sleep(2)  # Python drops an interrupt that lands in a finaliser.
    assert still_works(cluster)


def test_a_rank_that_ignores_interrupts_is_ended(can_start_ranks, tmp_path, monkeypatch):
    monkeypatch.setattr("kernelbook.cluster._job._MOST_SECONDS_TO_STOP", 1.0)

    def work():
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        (tmp_path / "deaf").touch()
        time.sleep(600)

    with kb.Cluster(1) as cluster:
        (pid,) = cluster.run(os.getpid)
        interrupt_when(tmp_path / "deaf")
        with pytest.raises(KeyboardInterrupt, match="rank 0 did not stop"):
            cluster.run(work)
        assert cluster.closed
        assert not Path(f"/proc/{pid}/fd/0").exists()


@on_linux
def test_a_crashed_rank_is_named_and_takes_the_cluster_with_it(can_start_ranks):
    cluster = kb.Cluster(2)
    session = cluster.run(os.getsid, 0)[0]
    with pytest.raises(kb.RankError, match=r"^rank 1 was killed by SIGSEGV") as caught:
        cluster.run(lambda: ctypes.string_at(0) if kb.comm.rank else kb.comm.barrier())
    assert caught.value.ranks == (1,)
    assert survivors(session) == []
    with pytest.raises(kb.RankError, match=r"closed when rank 1 was killed .* `kb.Cluster\(2\)`"):
        cluster.run(print)


@on_linux
def test_ranks_leave_no_file_of_shared_memory_if_they_are_killed(cluster):
    maps = "".join(cluster.run(lambda: Path("/proc/self/maps").read_text()))
    mapped = [line for line in maps.splitlines() if "/dev/shm/" in line]
    assert mapped
    assert all(line.endswith("(deleted)") for line in mapped), mapped


@on_linux
def test_nothing_listens_beyond_loopback(cluster):
    cluster.run(lambda: kb.comm.alltoall(np.ones((3, 100_000))).sum())
    pids = in_session(cluster.run(os.getsid, 0)[0])
    assert set(cluster.run(os.getpid)) < set(pids)
    inside, outside = listeners([*pids, os.getpid()])
    assert inside
    assert outside == []


@on_linux
def test_no_process_outlives_a_killed_owner(can_start_ranks, tmp_path):
    (script := tmp_path / "owner.py").write_text("""if True:
        import os, subprocess, time
        import kernelbook as kb

        def work():
            subprocess.Popen(["sleep", "600"])
            print(os.getsid(0), flush=True)
            time.sleep(600)

        kb.Cluster(2).run(work)
    """)
    environment = os.environ | {"TMPDIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-u", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as owner:
        try:
            session = int(owner.stdout.readline().split()[-1])
            assert len(in_session(session)) > 6
        finally:
            owner.kill()
    assert survivors(session) == []
    assert not list(tmp_path.glob("kernelbook-cluster-*"))


@on_linux
def test_closing_lets_ranks_finish_their_files(can_start_ranks, tmp_path):
    def work():
        sys.modules["__main__"].log = open(tmp_path / "log", "w")  # noqa: SIM115
        sys.modules["__main__"].log.write("buffered")
        return os.getsid(0)

    with kb.Cluster(1, backend="debug") as cluster, kb.use("cpu"):
        (session,) = cluster.run(work)
        assert cluster.run(lambda: kb.device().backend) == ["debug"]
    assert (tmp_path / "log").read_text() == "buffered"
    assert survivors(session) == []
    with pytest.raises(kb.RankError, match="this cluster is closed"):
        cluster.run(print)
