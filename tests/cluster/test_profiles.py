"""Profiles of real ranks."""

import itertools
import socket
import sys
import time

import numpy as np
import pytest

import kernelbook as kb
from kernelbook.cluster._clocks import Clocks
from kernelbook.cluster._profiles import request
from kernelbook.profiler._recorder import Recorder
from kernelbook.runtime._recording import Origin, here
from tests.comm.launching import on_mpich

WORK = """
@kb.kernel
def fill(out: Array[f32]):
    i = index()
    if i % 4 == 0:
        out[i] = 1.0

def work():
    out = kb.zeros(400 * (kb.comm.rank + 1), f32)
    with kb.use("cpu"), kb.span("filling"):
        fill[400 * (kb.comm.rank + 1)](np.zeros(len(out), np.float32))
    return kb.comm.allreduce(np.ones(100, np.float32))
"""


def skew(offsets, drifts):
    """Gives kernelbook on this rank the clock of another machine, or its own again."""
    offset, drift, since = offsets[kb.comm.rank], drifts[kb.comm.rank], time.perf_counter()

    def skewed():
        now = time.perf_counter()
        return now + offset + drift * (now - since)

    for name, module in list(sys.modules.items()):
        if name.startswith("kernelbook.") and "perf_counter" in vars(module):
            module.perf_counter = skewed if offset else time.perf_counter


def pass_round(laps, pause):
    """Returns the true time just inside each lap."""
    rank, size, times = kb.comm.rank, kb.comm.size, []
    for lap in range(laps):
        time.sleep(pause * bool(lap))
        with kb.span("lap"):
            times.append(time.perf_counter())
            token = kb.comm.recv(rank - 1) if rank else np.zeros(2)
            kb.comm.send(token, (rank + 1) % size)
            if not rank:
                kb.comm.recv(size - 1)
    return times


def fail_on_rank_1():
    with kb.span("before"):
        kb.comm.barrier()
    if kb.comm.rank == 1:
        raise ValueError("no")


def test_kernels_spans_and_communication_of_all_ranks(cluster, run_source, tmp_path):
    work = run_source(WORK)["work"]
    with kb.profile() as plain, kb.profile(lines=True) as p, kb.span("all"):
        cluster.run(work)
        cluster.run(work)
    events = p.events
    launches = events[events.kind == "launch"]
    assert sorted(zip(launches["rank"], launches.grid, strict=True)) == [
        (rank, (400 * (rank + 1),)) for rank in (0, 0, 1, 1, 2, 2)
    ]
    talks = events[events.device == "comm"][["name", "kind", "bytes"]]
    assert talks.values.tolist() == [["allreduce", "host", 400]] * 6
    (whole,) = events[events["rank"] == -1].itertuples()
    assert whole.start_us == events.start_us.min()
    assert whole.start_us + whole.duration_us == (events.start_us + events.duration_us).max()
    assert p.ranks()[
        ["rank", "machine", "communication_bytes", "clock_error_us"]
    ].values.tolist() == [[rank, socket.gethostname(), 800, 0] for rank in range(3)]
    counts = dict(zip(p.lines().source.str.strip(), p.lines().executions, strict=True))
    assert (counts["i = index()"], counts["out[i] = 1.0"]) == (2 * 2400, 2 * 600)
    ((cell, line),) = set(zip(launches.cell, launches.line, strict=True))
    assert p._data.sources[cell].splitlines()[line - 1].strip().startswith("fill[400")
    assert len(plain.events) == len(events)
    for suffix in ("csv", "json"):
        assert kb.Profile.load(p.save(tmp_path / f"p.{suffix}"))._data == p._data


@pytest.mark.parametrize(
    "offsets", [(0, 0, 0), (0, 5000, -70), (300, 5000, -70)], ids=["local", "some", "remote"]
)
def test_clocks_are_aligned(cluster, offsets):
    cluster.run(skew, offsets, (0, 8e-5, -8e-5))
    try:
        with kb.profile():
            cluster.run(int)  # The clocks have just jumped, which only a job can show.
        with kb.profile() as p:
            began = p._recorder.began
            true = cluster.run(pass_round, 4, 0.1)
    finally:
        cluster.run(skew, (0, 0, 0), (0, 0, 0))
    events, errors = p.events, p.ranks().clock_error_us.tolist()
    events["end_us"] = events.start_us + events.duration_us
    assert [error > 0 for error in errors] == [False, bool(offsets[1]), bool(offsets[2])]
    assert ("several clocks" in repr(p)) == any(offsets)
    assert ("No rank has the notebook's clock" in repr(p)) == all(offsets)
    assert events.start_us.min() > 0

    def named(rank, name):
        return events[(events["rank"] == rank) & (events.name == name)]

    for sender, receiver in itertools.pairwise([0, 1, 2, 0]):
        sends, receipts = (
            named(sender, f"send to {receiver}"),
            named(receiver, f"recv from {sender}"),
        )
        assert len(sends) == len(receipts) == 4
        slack = errors[sender] + errors[receiver]
        assert (receipts.end_us.values + slack >= sends.start_us.values).all()

    # One shift, which is none if a rank is local, puts each true time inside its lap.
    early, late = [], []
    for rank, times in enumerate(true):
        laps, inside = named(rank, "lap"), (np.array(times) - began) * 1e6
        early += list(laps.start_us - inside - errors[rank])
        late += list(laps.end_us - inside + errors[rank])
    assert max(early) <= min(late)
    assert all(offsets) or max(early) <= 0 <= min(late)


def test_a_job_that_fails_keeps_its_events(cluster):
    with pytest.raises(kb.RankError, match="rank 1"), kb.profile() as p:
        cluster.run(fail_on_rank_1)
    assert sorted(p.events.query("name == 'before'")["rank"]) == [0, 1, 2]


def test_work_without_a_line_of_its_own_has_that_of_the_job(cluster):
    with kb.profile() as p:
        cluster.run(kb.array, np.ones(5, np.float32))
        line = sys._getframe().f_lineno - 1
    theirs = p.events[p.events["rank"] >= 0]
    assert set(zip(theirs.cell, theirs.line, strict=True)) == {(__file__, line)}
    assert list(p._data.sources) == [__file__]


def test_ranks_keep_to_the_limit(cluster):
    with kb.profile(limit=9) as p:
        cluster.run(pass_round, 5, 0)
    assert p.events["rank"].value_counts().to_dict() == {0: 3, 1: 3, 2: 3}
    assert p.dropped == 3 * 5 * 3 - 9


def test_neither_a_dashboard_nor_a_live_view_makes_ranks_record(monkeypatch):
    with Recorder(10, views=True).recording(lines=False):
        assert request(Clocks(), None) is None
    with kb.profile():
        assert request(Clocks(), None) is not None
        monkeypatch.setattr(here, "origin", Origin("view of scene", is_view=True))
        assert request(Clocks(), None) is None


def test_each_rank_of_a_script_writes_its_own_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = "import kernelbook as kb\nwith kb.span(f'of {kb.comm.rank}'): kb.comm.barrier()"
    result = on_mpich("-c", script, ranks=2, KERNELBOOK_PROFILE="1")
    names = {file.name: kb.Profile.load(file).events.name.tolist() for file in tmp_path.iterdir()}
    assert names == {
        "kernelbook_profile.csv": ["of 0", "barrier"],
        "kernelbook_profile_rank1.csv": ["of 1", "barrier"],
    }, result.stdout
