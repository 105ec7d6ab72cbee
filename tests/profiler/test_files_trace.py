import json
import random
from collections import defaultdict

import pytest

from kernelbook.profiler._data import ProfileData
from kernelbook.profiler._files import load, save
from tests.profiler.samples import event, version_1


@pytest.fixture
def path(tmp_path):
    return tmp_path / "profile.json"


def trace_of(data, path):
    return json.loads(save(data, path).read_bytes())


def tracks(trace):
    """The slices of each named process and thread."""
    entries = trace["traceEvents"]
    names = {(e["pid"], e["tid"]): e["args"]["name"] for e in entries if e["ph"] == "M"}
    slices = defaultdict(list)
    for entry in entries:
        if entry["ph"] == "X":
            slices[names[entry["pid"], 0], names[entry["pid"], entry["tid"]]].append(entry)
    return slices


def test_each_thread_and_stream_has_a_named_track(path):
    trace = trace_of(version_1(), path)
    assert {track: [each["cat"] for each in slices] for track, slices in tracks(trace).items()} == {
        ("rank 0", "MainThread"): ["host", "compile", "wait"],
        ("rank 0", "cuda (NVIDIA H100) stream 0"): ["upload", "launch", "download"],
        ("rank 1", "vulkan (llvmpipe) stream 2"): ["launch"],
    }
    compiling = tracks(trace)["rank 0", "MainThread"][1]
    assert (compiling["name"], compiling["ts"], compiling["dur"]) == ("blur", 10.25, 1234.567)
    counters = [(e["ts"], e["args"]) for e in trace["traceEvents"] if e["ph"] == "C"]
    assert counters == [(1290, {"bytes": 3_145_728}), (2e6, {"bytes": 0})]


@pytest.mark.parametrize("to_whole", [int, round])
def test_slices_nest_or_follow_each_other(path, to_whole):
    rng = random.Random(0)
    events = [
        event(
            "e", rng.choice(["host", "launch"]), rng.randrange(-9, 999) / 7, rng.randrange(99) / 7
        )
        for _ in range(1500)
    ]
    data = ProfileData(200.0, sorted(events, key=lambda each: each.start_us))
    by_track = tracks(trace_of(data, path))
    assert sum(map(len, by_track.values())) == 1500
    for slices in by_track.values():
        starts = [to_whole(each["ts"] * 1000) for each in slices]
        ends = [at + to_whole(each["dur"] * 1000) for at, each in zip(starts, slices, strict=True)]
        assert starts == sorted(starts)
        assert starts[0] >= 0
        for later in range(len(slices)):
            assert not any(starts[later] < end < ends[later] for end in ends[:later])
    assert load(path) == data


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_survives_other_tools_and_later_releases(path, encoding):
    trace = trace_of(version_1(), path)
    record = trace["otherData"]["kernelbook_record"]
    trace["new"] = record["new"] = record["events"]["new"] = record["devices"]["cuda"]["new"] = 1
    record["events"]["duration_us"][0] = 2_400_000
    record["version"], record["dropped"] = 1.0, 3.0
    trace["traceEvents"] = [{"ph": "i", "name": "mark", "ts": 1}, *trace["traceEvents"][::-1]]
    path.write_text(json.dumps(trace, indent=2, sort_keys=True, ensure_ascii=False), encoding)
    assert repr(load(path)) == repr(version_1())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"dur":1234.567', '"dur":1234', "event 1 has a 'dur' that is not"),
        ('"name":"image"', '"name":"photo"', "event 2 has a 'name' that is not"),
        ('"bytes":1000,', '"bytes":1001,', "event 5 has a 'bytes' that is not"),
        ('"event":3', '"event":2', "event 2 is a copy"),
        ('"dropped":3', '"dropped":"3"', "dropped has '3' in place of a whole number"),
        ("1234567890123456789,1000]", "1234567890123456789.0,1000]", "in place of a whole number"),
        ('"duration_us":2500000.125', '"duration_us":NaN', "not finite"),
        ('"kernel":[0]', '"kernel":[2]', "no such kernel"),
        ('"stream":[0,0,', '"stream":[0,', "has 5 values, not 6"),
        ('"kind":["wait"]', '"kind":["nap"]', "'nap'"),
        ('"lanes":32,', "", "has no 'lanes'"),
    ],
)
def test_an_edit_is_reported_with_its_line(path, old, new, message):
    text = save(version_1(), path).read_text()
    path.write_text(text.replace(old, new))
    line = text[: text.index(old)].count("\n") + 1
    with pytest.raises(ValueError, match=f"line {line}: .*{message}"):
        load(path)


def test_a_deleted_slice_is_reported(path):
    lines = save(version_1(), path).read_text().splitlines()
    path.write_text("\n".join(line for line in lines if '"cat":"upload"' not in line))
    with pytest.raises(ValueError, match=r"event 2 \('image'\) is missing"):
        load(path)
