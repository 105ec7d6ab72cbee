"""`Cluster.connect`, to clusters that ipyparallel's own launchers started."""

import os
import time
from contextlib import contextmanager

import numpy as np
import pytest

import kernelbook as kb
from tests.cluster.test_faults import interrupt_when


@contextmanager
def launched(engines, folder, monkeypatch):
    import ipyparallel
    from traitlets.config import Config

    from kernelbook.cluster._processes import environment_for, find_launcher

    launcher = find_launcher()
    for name, value in environment_for(launcher, 1).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("IPYTHONDIR", str(folder))
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(kb.__path__[0]), prepend=os.pathsep)
    theirs = ipyparallel.Cluster(
        n=2, engines=engines, delay=0, controller_ip="127.0.0.1", log_level=50, cluster_id="",
        controller_args=["--ping=250", "--HeartMonitor.max_heartmonitor_misses=100"],
        config=Config(MPILauncher={"mpi_cmd": [str(launcher)]}),
    )  # fmt: skip
    try:
        theirs.start_cluster_sync()
        yield theirs
    finally:
        theirs.stop_cluster_sync()


def test_an_mpi_job_is_joined_left_running_and_watched(can_start_ranks, tmp_path, monkeypatch):
    def sleep():
        (tmp_path / str(kb.comm.rank)).touch()
        time.sleep(600)

    with launched("mpi", tmp_path, monkeypatch) as theirs:
        with kb.Cluster.connect(theirs) as cluster:
            cluster.scatter("part", np.arange(5))
            assert cluster.run(lambda: int(kb.comm.allreduce(part.sum()))) == [10, 10]  # noqa: F821
            interrupt_when(tmp_path / "0", tmp_path / "1")
            with pytest.raises(KeyboardInterrupt, match="ranks 0-1 were stopped"):
                cluster.run(sleep)
        file = tmp_path / "profile_default" / "security" / "ipcontroller-client.json"
        with pytest.raises(kb.BackendUnavailable, match="only 2 of 3 engines"):
            kb.Cluster.connect(file, size=3, timeout=1)
        cluster = kb.Cluster.connect(file)
        assert cluster.gather("part").tolist() == [0, 1, 2, 3, 4]
        with pytest.raises(kb.RankError, match=r"(?s)ranks? (0-)?1 .* ended.*Start the engines"):
            cluster.run(lambda: os._exit(1) if kb.comm.rank else kb.comm.barrier())
        assert cluster.closed


def test_engines_without_mpi_work_but_cannot_talk(can_start_ranks, tmp_path, monkeypatch):
    with launched("local", tmp_path, monkeypatch) as theirs, kb.use("cpu"):
        cluster = kb.Cluster.connect(theirs, size=2, backend="cpu")
        with kb.profile() as profile:
            found = cluster.run(lambda a: (kb.comm.rank, kb.array(a).size), np.ones(100_000))
        assert found == [(0, 100_000), (1, 100_000)]
        assert sorted(profile.events.query("kind == 'upload'")["rank"]) == [0, 1]
        with pytest.raises(kb.RankError, match="ranks 0-1 raised Unsupported: `barrier` needs MPI"):
            cluster.run(kb.comm.barrier)
        scene = kb.Scene.cornell_box()
        shared, alone = (scene.render((8, 8), spp=5, cluster=each) for each in (cluster, None))
        np.testing.assert_allclose(shared, alone, rtol=1e-4, atol=1e-6)
        cluster.close()
