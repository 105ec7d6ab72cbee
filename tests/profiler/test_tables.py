import math
import pickle

import pandas as pd
import pytest

from kernelbook.profiler import _tables
from kernelbook.profiler._data import LineCounts, ProfileData
from tests.profiler.samples import event, facts, random_profile, version_1


def test_events_have_the_documented_columns():
    table = _tables.events(version_1())
    documented = "name kind device stream rank start_us duration_us clock bytes grid cell line"
    assert " ".join(table.columns) == documented
    assert table["grid"].tolist()[2:5] == [(), (1024, 768), (1048576,)]
    assert table["bytes"][4] == 1234567890123456789


@pytest.mark.parametrize("table", [_tables.events, _tables.summary, _tables.lines])
def test_an_empty_table_has_the_dtypes_of_a_full_one(table):
    empty = table(ProfileData(lines=[]))
    assert len(empty) == 0
    assert empty.dtypes.to_dict() == table(version_1()).dtypes.to_dict()
    assert empty["bytes"].dtype == "int64"


def test_the_summary_agrees_with_pandas():
    data = random_profile(1, events=2000)
    data.events = [each._replace(name="ab"[each.line % 2], bytes=each.line) for each in data.events]
    keys = ["name", "kind", "device"]
    groups = _tables.events(data).groupby(keys)["duration_us"]
    summary = _tables.summary(data)
    assert summary["total_us"].is_monotonic_decreasing
    summary = summary.set_index(keys).sort_index()
    assert summary["calls"].to_dict() == groups.size().to_dict()
    for column, how in [
        ("total", "sum"),
        *((how, how) for how in ("mean", "median", "min", "max")),
    ]:
        assert summary[f"{column}_us"].tolist() == pytest.approx(groups.agg(how).tolist())


def test_rates_and_how_well_operations_are_known():
    data = ProfileData(
        duration_us=10_000.0,
        events=[
            *[event("exact", duration=500.0, bytes=10**6, kernel=0)] * 2,
            *[event("counted", duration=500.0, kernel=1)] * 2,
            event("mixed", duration=500.0, kernel=0),
            event("mixed", duration=500.0, kernel=2),
            event("partly", kernel=0),
            event("partly", kernel=3),
            event("instant", duration=0.0, bytes=8, kernel=0),
            event("x", "upload", duration=100.0, bytes=10**6),
            event("span", "host"),
        ],
        kernels=[facts("a", 3e6), facts("b", 9e9, False), facts("c", 1e6, False), facts("d")],
        lines=[LineCounts(1, "In[1]", line, 1, 0, 2_500_000, 0) for line in (2, 3)],
    )
    rows = _tables.summary(data).set_index("name")
    figures = ["GFLOP/s", "flops_basis"]
    assert rows.loc["exact", ["share", "GB/s", *figures]].tolist() == [0.1, 2, 6, "exact"]
    assert rows.loc["counted", figures].tolist() == [5, "counted"]
    assert rows.loc["mixed", figures].tolist() == [4, "at most"]
    assert rows.loc["partly", "flops_basis"] == "unknown"
    assert rows.loc["x", "GB/s"] == 10
    assert rows.loc[["partly", "instant", "x", "span"], "GFLOP/s"].isna().all()
    assert rows.loc[["instant", "span"], "GB/s"].isna().all()


def test_lines_are_summed_over_the_sizes_of_a_kernel():
    data = ProfileData(
        kernels=[facts("k"), facts("k"), facts("k", device="cpu")],
        lines=[
            LineCounts(0, "In[1]", 3, 10, 40, 1, 32),
            LineCounts(0, "In[1]", 2, 32, 0, 0, 32),
            LineCounts(1, "In[1]", 3, 22, 88, 2, 96),
            LineCounts(2, "unread.py", 3, 5, 20, 0, 0),
        ],
        sources={"In[1]": "def k(a):  # \x0c\r\n    if a[0]:\n        a[1] = 2\n"},
    )
    rows = _tables.lines(data).to_numpy().tolist()
    assert rows[:2] == [
        ["k", "cuda", "In[1]", 2, "    if a[0]:", 32, 0, 0, 1.0],
        ["k", "cuda", "In[1]", 3, "        a[1] = 2", 32, 128, 3, 0.25],
    ]
    assert rows[2][:-1] == ["k", "cpu", "unread.py", 3, "", 5, 20, 0]
    assert math.isnan(rows[2][-1])


def test_lines_that_were_not_counted_say_how_to():
    with pytest.raises(ValueError, match=r"kb\.profile\(lines=True\)"):
        _tables.lines(ProfileData())


def test_a_comparison_matches_across_devices_and_keeps_what_one_side_lacks():
    slow = event("k", duration=40.0, device="cpu")
    before = ProfileData(900.0, [slow, slow, event("k", "compile", duration=7.0)])
    after = ProfileData(300.0, [event("k", duration=10.0), event("x", "upload", duration=20.0)])
    assert _tables.compare(before, after).fillna(-1).to_numpy().tolist() == [
        ["wall time", "total", "", "", 1, 1, 900, 300, 3],
        ["k", "launch", "cpu", "cuda", 2, 1, 80, 10, 8],
        ["x", "upload", "", "cuda", 0, 1, -1, 20, -1],
        ["k", "compile", "cuda", "", 1, 0, 7, -1, -1],
    ]


def test_a_comparison_prints_short_numbers_and_no_nan():
    before = ProfileData(1234567.891, [event("<k>", duration=1.0)])
    table = _tables.compare(before, ProfileData(700000.0))
    assert type(table) is pd.DataFrame and table["speedup"][0] == 1234567.891 / 700000
    with pd.option_context("display.width", 200, "display.max_columns", 20):
        text, html = repr(table), table._repr_html_()
    assert text.splitlines()[1].split()[-3:] == ["1,234,568", "700,000", "1.76"]
    assert "<td>1.76</td>" in html and "&lt;k&gt;" in html
    assert "NaN" not in text + html
    assert pickle.loads(pickle.dumps(table)).equals(table)
