"""Profiles with ranks: how jobs are merged, and what is made of them. No cluster runs here."""

import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

import kernelbook as kb
from kernelbook.notebook._profile_picture import timeline_svg
from kernelbook.notebook._profile_still import as_html, as_text
from kernelbook.profiler._data import DeviceFacts, LineCounts, MemorySample, ProfileData
from kernelbook.profiler._files import load, save
from kernelbook.profiler._merging import Job, Merger, Part
from kernelbook.profiler._report import report_of
from tests.profiler.samples import AWKWARD, event, facts, random_profile, version_1, with_ranks

FILES = Path(__file__).parent / "files"
H100, A100 = DeviceFacts("H100", "discrete", 32), DeviceFacts("A100", "discrete", 32)


def part(events, began=100.0, device=H100, rate=1.0, **fields):
    given = {"kernels": [facts("k", 10.0)], "devices": {"cuda": device}} | fields
    return Part(ProfileData(1e5, events, **given), "node", began, rate)


def merged(*jobs, own=None, limit=1000):
    own = own or ProfileData(1e6)
    merger = Merger(100.0, limit, own.lines is not None)
    for job in jobs:
        merger.add(job if isinstance(job, Job) else Job(job), limit - len(merger))
    return kb.Profile._of(merger.joined(own))


def test_jobs_take_their_place_on_the_notebooks_clock():
    launch = [event("k", start=1000.0, duration=2000.0, kernel=0)]
    own = ProfileData(1e6, [event("all", "host", 5.0, 9e5)])
    first = {0: part(launch, 100.25), 1: part(launch, 100.125, rate=1.5)}
    p = merged(first, {0: part(launch, 100.5)}, own=own)
    assert p.events[["rank", "start_us", "duration_us"]].values.tolist() == [
        [-1, 5, 9e5], [1, 126_500, 3000], [0, 251_000, 2000], [0, 501_000, 2000],
    ]  # fmt: skip
    assert p.ranks().total_us.tolist() == [200_000, 150_000]


def test_other_models_under_one_name_are_kept_apart():
    launch = [event("k", kernel=0)]
    mine = {"kernels": [facts("mine", 7.0)], "devices": {"cuda": DeviceFacts("T4", "discrete", 32)}}
    own = ProfileData(1e6, [event("mine", start=9.0, kernel=0)], **mine)
    job = {rank: part(launch, device=model) for rank, model in enumerate([H100, A100, A100, H100])}
    p = merged(job, job, own=own)
    assert {label: each.name for label, each in p._data.devices.items()} == {
        "cuda": "H100", "cuda@rank1": "A100", "cuda@notebook": "T4",
    }  # fmt: skip
    assert p.summary()[["name", "device", "calls", "ranks", "flops"]].values.tolist() == [
        ["k", "cuda", 4, 2, 40], ["k", "cuda@rank1", 4, 2, 40], ["mine", "cuda@notebook", 1, 1, 7],
    ]  # fmt: skip


def test_counts_of_lines_are_summed_over_ranks_and_jobs():
    def counted(runs):
        lines = [LineCounts(0, "In[1]", 2, runs, 4 * runs, 3 * runs, 64, 1)]
        return part([event("k", kernel=0)], lines=lines, sources={"In[1]": "def k():\n  x = 1"})

    jobs = {0: counted(10), 1: counted(20)}, {0: counted(66)}
    p = merged(*jobs, own=ProfileData(1e6, lines=[]))
    assert p.lines().values.tolist() == [["k", "cuda", "In[1]", 2, "  x = 1", 96, 384, 288, 0.5]]
    assert p.summary()[["flops", "flops_basis"]].values.tolist() == [[288, "counted"]]
    with pytest.raises(ValueError, match="did not count lines"):
        merged(*jobs).lines()


def test_ranks_share_the_limit():
    five = part([event("k", start=float(at), kernel=0) for at in range(5)], dropped=1)
    p = merged({0: five, 1: five}, {0: five, 1: five}, limit=6)
    assert sorted(zip(p.events["rank"], p.events.start_us, strict=True)) == [
        (rank, start) for rank in (0, 1) for start in (0, 1, 2)
    ]
    assert p.dropped == 24 - 6


def test_the_memory_of_endless_jobs_is_thinned_without_losing_the_peak():
    sizes = [10**9 if job == 7 else job for job in range(2500)]
    parts = (
        part([], 100.0 + at, memory=[MemorySample(0, "cuda", n)]) for at, n in enumerate(sizes)
    )
    (rank,) = merged(*({0: each} for each in parts))._data.ranks
    assert len(rank.memory) <= 1000
    assert (max(each.bytes for each in rank.memory), rank.memory[-1].bytes) == (10**9, 2499)


def test_a_summary_gives_the_share_and_the_speed_of_one_rank():
    rows = kb.Profile._of(with_ranks(2)).summary().set_index("name")
    assert rows.loc["heat", ["calls", "ranks", "total_us", "share"]].tolist() == [2, 2, 12_000, 0.6]
    assert rows.loc["heat", "GFLOP/s"] == pytest.approx(1e6 / 6e-3 / 1e9)
    assert rows.loc["allreduce", ["kind", "device", "bytes"]].tolist() == ["host", "comm", 16_000]
    assert rows.loc["allreduce", "GB/s"] == pytest.approx(8000 / 3e-3 / 1e9)
    assert rows.loc["solve", "share"] == 1


def test_a_comparison_takes_the_slowest_rank():
    alone = kb.Profile._of(ProfileData(20_000.0, [event("heat", duration=16_000.0)]))
    table = alone.compare(kb.Profile._of(with_ranks(4))).set_index("name")
    assert table.loc["heat", ["calls_after", "after_us", "speedup"]].tolist() == [1, 8000, 2]


def test_rounding_leaves_no_negative_zero():
    profile = merged({0: part([event("k", start=0.5, duration=0.2, kernel=0)])})
    assert repr(float(profile.ranks().transfers_us[0])) == "0.0"


def test_each_moment_of_a_rank_counts_once():
    events = [
        event("k", "compile", 0.0, 100.0),
        event("k", "launch", 100.0, 1000.0, kernel=0),
        event("k", "launch", 600.0, 1000.0, kernel=0, stream=1),
        # It waits for those kernels, fetches their result, and only then communicates.
        event("send to 1", "host", 200.0, 2000.0, device="comm", bytes=64),
        event("a", "download", 1600.0, 50.0, bytes=64),
    ]
    (row,) = merged({0: part(events)}).ranks().to_dict("records")
    assert row == {
        "rank": 0, "machine": "node", "device": "cuda", "total_us": 100_000, "kernels_us": 1500,
        "transfers_us": 50, "compiles_us": 100, "communication_us": 550, "other_us": 97_800,
        "communication_bytes": 64, "clock_error_us": 0,
    }  # fmt: skip
    with pytest.raises(ValueError, match=r"no ranks.*--ranks"):
        kb.Profile._of(ProfileData()).ranks()


def test_imbalance_is_told_only_when_all_is_known():
    data = with_ranks(4, steps=2)
    (found,) = kb.Profile._of(data).advice()
    assert (found.kind, found.line, found.cost_us) == ("imbalance", 2, 16_000 - 10_000)
    assert "16 ms on rank 3, and for 8 ms on the average other rank" in found.finding
    assert "10 ms in communication" in found.finding
    assert not kb.Profile._of(replace(data, dropped=1)).advice()
    busy = part([event("k", duration=9000.0, kernel=0)])
    assert not merged({0: busy, 1: busy}).advice()
    assert merged({0: busy, 1: part([])}).advice()[0].cost_us == 4500
    assert not merged({0: busy}, {0: busy, 1: busy}).advice()
    steady = [event("k", start=1e4 * n, duration=1000.0, kernel=0) for n in range(3)]
    hiccup = [steady[0]._replace(duration_us=9000.0), *steady[1:]]
    assert not merged({0: part(steady), 1: part(hiccup)}).advice()
    bereaved = merged(Job({0: busy, 2: busy}, lost=[1]))
    assert not bereaved.advice()
    assert "On rank 1: the events of a job that failed are missing." in repr(bereaved)


def test_advice_does_not_take_ranks_for_repeats():
    def compiles(count, each_us):
        return part([event("k", "compile", 2e4 * n, each_us, line=3) for n in range(count)])

    assert not merged({rank: compiles(1, 9000.0) for rank in range(8)}).advice()
    (found,) = merged({rank: compiles(4, 1000.0 * (rank + 1)) for rank in (0, 1, 2, 5)}).advice()
    assert found.finding.startswith("On ranks 0-2, 5, and most on rank 5: `k` was compiled 4 ")
    assert found.cost_us == 3 * 6000


def test_charts_keep_ranks_apart():
    p = kb.Profile._of(with_ranks(2))
    assert {bar.name: (bar.base, bar.x) for bar in p.figure("ranks").data if any(bar.x)} == {
        "kernels": ((0, 0), (4, 8)), "communication": ((4, 8), (5, 1)),
        "other": ((9, 9), (0.5, 0.5)),
    }  # fmt: skip
    assert {line.name: line.y[-1] for line in p.figure("memory").data} == {
        "memory of notebook's cuda": 7, "memory of rank 0's cuda": 1000,
        "memory of rank 1's cuda": 2000,
    }  # fmt: skip
    assert "Time by rank" in p.figure().to_json()
    assert "Time by rank" not in kb.Profile._of(version_1()).figure().to_json()


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_ranks_load_back_whole(suffix, tmp_path):
    data = with_ranks(40)
    data.ranks = [replace(rank, machine=AWKWARD[rank.rank % len(AWKWARD)]) for rank in data.ranks]
    for each in (data, replace(random_profile(1), ranks=data.ranks)):
        assert repr(load(save(each, tmp_path / f"p.{suffix}"))) == repr(each)
    assert load(FILES / f"version_1_ranks.{suffix}") == with_ranks(2)


def test_one_process_is_saved_without_a_word_of_ranks(tmp_path):
    assert "ranks" not in save(version_1(), tmp_path / "p.json").read_text()


def test_a_trace_has_a_process_for_each_rank(tmp_path):
    entries = json.loads(save(with_ranks(2), tmp_path / "p.json").read_text())["traceEvents"]
    names = {e["pid"]: e["args"]["name"] for e in entries if e["name"] == "process_name"}
    assert list(names.values()) == ["notebook", "rank 0 (node0)", "rank 1 (node0)"]
    talks = [
        (e["pid"], e["ts"], e["args"]["bytes"]) for e in entries if "communication" in e["args"]
    ]
    assert talks == [(2, 4000, 8000), (3, 8000, 8000)]
    counters = [(e["pid"], e["args"]["bytes"]) for e in entries if e["ph"] == "C"]
    assert counters == [(1, 7), (2, 1000), (3, 2000)]


@pytest.mark.parametrize(("count", "named"), [(4, 4), (16, 16), (200, 32)])
def test_a_still_names_its_ranks_and_stays_small(count, named):
    data = with_ranks(count, steps=50)
    data.ranks[0] = replace(data.ranks[0], machine="<b>x")
    report = report_of(data)
    texts = [each.text or "" for each in ElementTree.fromstring(timeline_svg(report.spans)).iter()]
    assert [text for text in texts if text.startswith("rank")] == [
        f"rank {n}" for n in range(named)
    ]
    assert ("More ranks are left out here." in texts) == (named < count)
    html = as_html(report)
    assert "&lt;b&gt;x" in html and "<b>x" not in html
    assert len(html) < 150_000
    assert "communication" in as_text(report)
