"""`Cluster.run`, `scatter` and `gather`."""

import dataclasses
import enum
import multiprocessing
import os
import threading
import time

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import Array, f32, i32, vec3
from kernelbook.cluster._joining import Seat, shares


def test_each_rank_is_a_process_of_its_own(cluster):
    found = cluster.run(lambda a, *, b: (kb.comm.rank, kb.comm.size, a + b, os.getpid()), 1, b=2)
    assert [each[:3] for each in found] == [(0, 3, 3), (1, 3, 3), (2, 3, 3)]
    assert len({os.getpid(), *(each[3] for each in found)}) == 4
    assert repr(cluster) == "<cluster of 3 ranks on this machine>"
    assert kb.Cluster.current() is cluster


@pytest.mark.parametrize(
    "whole",
    [
        np.arange(10, dtype=np.float64),
        np.arange(2, dtype=np.int8),
        np.zeros((0, 4), np.float32),
        np.arange(300_000).reshape(3, -1).T,
        np.arange(40).reshape(20, 2)[::-3],
        np.array(["a", "bc", "def", "g"]),
        [1.5, 2.5, 3.5, 4.5],
    ],
    ids=["uneven", "fewer rows than ranks", "empty", "transposed", "reversed", "text", "list"],
)
def test_scatter_splits_as_numpy_does_and_gather_undoes_it(cluster, whole):
    cluster.scatter("part", whole)
    parts = cluster.run(lambda: part)  # noqa: F821
    for got, expected in zip(parts, np.array_split(whole, 3), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
    np.testing.assert_array_equal(cluster.gather("part"), np.asarray(whole), strict=True)


def test_gather_keeps_a_mask_and_refuses_none(cluster):
    cluster.scatter("part", np.ma.masked_equal([1, 0, 3, 0], 0))
    assert cluster.gather("part").tolist() == [1, None, 3, None]
    cluster.run(lambda: setattr(__import__("__main__"), "part", kb.comm.reduce(1)))
    with pytest.raises(TypeError, match="`part` is None on ranks 1-2"):
        cluster.gather("part")


def test_a_result_that_cannot_be_opened_names_its_rank(cluster):
    class Broken:
        def __reduce__(self):
            return int, ("no number",)

    with pytest.raises(kb.RankError, match=r"result of rank 1 cannot be unpickled.*no number"):
        cluster.run(lambda: Broken() if kb.comm.rank == 1 else None)


def test_a_result_of_many_large_arrays_is_whole_and_writable(cluster):
    found = cluster.run(lambda: [np.full(20_000, n + kb.comm.rank) for n in range(70)])
    for rank, arrays in enumerate(found):
        assert [each.sum() for each in arrays] == [20_000 * (n + rank) for n in range(70)]
        assert all(each.flags.writeable and each.flags.aligned for each in arrays)


def test_each_rank_gets_its_own_copy_of_a_large_argument(cluster):
    def work(a):
        a += kb.comm.rank
        return a.sum()

    ones = np.ones(200_000)
    assert cluster.run(work, ones) == [200_000, 400_000, 600_000]
    assert ones.sum() == 200_000


def test_a_kernel_runs_on_the_backend_in_force_with_its_helpers(cluster, backend):
    offset = 5

    @kb.struct
    class Particle:
        position: vec3
        mass: f32

        def moment(self):
            return self.position.x * self.mass

    def shifted(value):
        return value + offset

    @kb.kernel
    def weigh(particles: Array[Particle], out: Array[f32]):
        one: Particle = particles[index()]  # noqa: F821
        out[index()] = shifted(one.moment())  # noqa: F821

    def work():
        out = kb.zeros(len(mine))  # noqa: F821
        weigh[len(out)](mine, out)  # noqa: F821
        return out, mine.device.backend, Particle(mass=kb.comm.rank)  # noqa: F821

    host = np.zeros(8, Particle.dtype)
    host["position"][:, 0], host["mass"] = np.arange(8), np.arange(8) + 1
    cluster.scatter("mine", kb.array(host))
    for offset in (5, 7):
        outs, backends, samples = zip(*cluster.run(work), strict=True)
        assert backends == (backend.backend,) * 3
        assert all(out.device is backend for out in outs)
        expected = np.arange(8) * (np.arange(8) + 1) + offset
        np.testing.assert_array_equal(np.concatenate([out.numpy() for out in outs]), expected)
    assert [(type(each), each.mass) for each in samples] == [(Particle, rank) for rank in range(3)]
    np.testing.assert_array_equal(cluster.gather("mine"), host, strict=True)


def test_a_kernel_that_is_sent_again_is_the_same_one(cluster):
    @kb.kernel
    def fill(out: Array[i32]):
        out[index()] = 1  # noqa: F821

    assert cluster.run(id, fill) == cluster.run(id, fill)


def test_a_wgsl_kernel_travels(cluster):
    module = kb.wgsl("""
        @group(0) @binding(0) var<storage, read_write> data: array<i32>;
        @compute @workgroup_size(4)
        fn twice(@builtin(global_invocation_id) id: vec3u) { data[id.x] *= 2; }
    """)

    def work(kernels):
        data = np.arange(4, dtype=np.int32) + kb.comm.rank
        kernels.twice[4](data)
        return data.tolist()

    assert cluster.run(work, module) == [[2 * (n + rank) for n in range(4)] for rank in range(3)]


def test_a_cuda_cpp_kernel_travels(cluster):
    try:
        gpu = kb.device("cuda")
    except kb.BackendUnavailable as error:
        pytest.skip(str(error))
    module = kb.cuda("__global__ void twice(int *data) { data[threadIdx.x] *= 2; }")
    twice = module.twice.configure(group=4)

    def work():
        data = kb.arange(4) + kb.comm.rank
        twice[4](data)
        return kb.comm.allgather(data).numpy().tolist()

    with kb.use(gpu):
        assert cluster.run(work) == [[2 * (n + rank) for rank in range(3) for n in range(4)]] * 3


def test_classes_come_back_as_themselves_and_unchanged(cluster):
    class Colour(enum.Enum):
        RED = 1

    @dataclasses.dataclass
    class Point:
        x: int
        colour: Colour
        made = 0

    def work():
        Point.made += 1
        return Point(kb.comm.rank, Colour.RED)

    assert cluster.run(work) == [Point(rank, Colour.RED) for rank in range(3)]
    assert Point.made == 0


def test_output_is_labelled_and_folded(cluster, capsys):
    def work():
        import sys

        if kb.comm.rank == 1:
            print("only one")
        print("all")
        print("odd" if kb.comm.rank % 2 else "even", end="")
        print("careful", file=sys.stderr)

    cluster.run(kb.comm.barrier)
    cluster.run(work)
    out, err = capsys.readouterr()
    assert out.splitlines() == [
        "[rank 1] only one", "[ranks 0-2] all", "[ranks 0, 2] even", "[rank 1] odd",
    ]  # fmt: skip
    assert err == "[ranks 0-2] careful\n"


def test_a_reply_that_comes_while_the_job_is_still_being_sent_is_heard(cluster, monkeypatch):
    session = cluster._session.engines.client.session
    send = session.send

    def send_slowly(*args, **options):
        time.sleep(0.1)
        return send(*args, **options)

    monkeypatch.setattr(session, "send", send_slowly)
    (instead_of_hanging := threading.Timer(30, cluster.close)).start()
    try:
        assert cluster.run(lambda: kb.comm.rank) == [0, 1, 2]
    finally:
        instead_of_hanging.cancel()


def test_threads_take_turns(cluster):
    found = {}

    def ask(n):
        found[n] = [cluster.run(lambda: int(kb.comm.allreduce(n))) for _ in range(3)]

    threads = [threading.Thread(target=ask, args=(n,)) for n in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {n: [[3 * n] * 3] * 3 for n in range(3)}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_is_refused_and_leaves_the_cluster_alone(cluster):
    def use():
        with cluster, pytest.raises(kb.RankError, match="this is a fork"):
            cluster.run(int)

    child = multiprocessing.get_context("fork").Process(target=use)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
    assert cluster.run(int) == [0, 0, 0]


def test_ranks_follow_the_working_folder_and_the_import_path(cluster, tmp_path, monkeypatch):
    (tmp_path / "written_later.py").write_text("def answer():\n    return open('data').read()\n")
    (tmp_path / "data").write_text("42")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    import written_later

    assert cluster.run(written_later.answer) == ["42"] * 3


def test_ranks_of_a_machine_are_numbered_and_share_its_cores():
    def at(host, cores):
        return Seat("", 0, 0, 0, host, frozenset(cores), len(cores))

    free, pinned = [at("a", range(8))] * 3, [at("b", [0, 1]), at("b", [2, 3])]
    assert shares([free[0], pinned[0], *free[1:], pinned[1]]) == [
        (0, 2), (0, 2), (1, 2), (2, 2), (1, 2),
    ]  # fmt: skip
    assert shares([at("a", [0])] * 2) == [(0, 1), (1, 1)]


def test_a_rank_takes_the_gpu_of_its_number_and_never_a_software_one(monkeypatch):
    from types import SimpleNamespace

    from kernelbook.runtime import _discovery

    devices = [SimpleNamespace(kind=kind) for kind in ("discrete", "discrete", "software")]
    monkeypatch.setitem(_discovery._found, "vulkan", devices)
    for local_rank, expected in enumerate([0, 1, 0, 1]):
        monkeypatch.setattr(_discovery, "_local_rank", local_rank)
        assert kb.device("vulkan") is devices[expected]
        assert kb.device("vulkan", 0) is devices[0]


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda c: kb.Cluster(0), ValueError, "at least 1"),
        (lambda c: kb.Cluster(2.0), TypeError, "must be an integer"),
        (lambda c: kb.Cluster(10_000), ValueError, "at most 256"),
        (lambda c: kb.Cluster(2, backend="cdua"), kb.BackendUnavailable, "Did you mean `cuda`"),
        (lambda c: kb.Cluster.connect(3), TypeError, "connection file"),
        (lambda c: kb.Cluster.connect("missing.json"), kb.BackendUnavailable, "missing.json"),
        (lambda c: c.run(3), TypeError, "takes a function"),
        (lambda c: c.run(kb.kernel(lambda: None)), TypeError, "launch the kernel in one"),
        (lambda c: c.run(print, threading.Lock()), TypeError, "cannot be sent to the ranks"),
        (lambda c: c.run(lambda: c.size), TypeError, "ranks use `kb.comm`"),
        (lambda c: c.run(lambda: threading.Lock()), kb.RankError, "cannot be sent back"),
        (lambda c: c.run(kb.Cluster, 2), kb.RankError, "a rank cannot open a cluster"),
        (lambda c: c.scatter(np.ones(3), "x"), TypeError, "name first"),
        (lambda c: c.scatter("x; y", [1]), ValueError, "cannot be the name"),
        (lambda c: c.scatter("x", 3), TypeError, "first axis"),
        (lambda c: c.gather("never"), kb.RankError, "ranks 0-2 raised .* no variable `never`"),
    ],
)
def test_bad_input_is_explained(cluster, call, kind, message):
    with pytest.raises(kind, match=message):
        call(cluster)
    assert not cluster.closed
