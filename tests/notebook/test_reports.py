"""`--emit`, `--timeit`, `--compare` and `%gpu`."""

import re

import numpy as np
import pytest

import kernelbook as kb
from kernelbook.notebook._comparison import Difference
from kernelbook.notebook._output import duration

ADD = "@kb.kernel\ndef add(a: Array[i32], n: i32):\n    a[index()] += n\n"


def rows(outcome, table=0):
    html = outcome.displays[table]["text/html"]
    return [re.findall(r"<td[^>]*>(.*?)</td>", row) for row in html.split("<tr>")[2:]]


@pytest.mark.parametrize(
    ("target", "sign"),
    [("", "define "), ("ir", "kernel add"), ("cuda", "__global__"), ("metal", "kb_point")],
)
def test_emit_needs_no_device_and_no_launch(cell, target, sign):
    assert sign in cell(f"%%gpu --emit {target}\n{ADD}").text


def test_emit_shows_a_loops_launches_once(cell):
    outcome = cell("%%gpu --emit cuda\nx = np.zeros(4)\nfor n in range(9): fill[4](x, n)\nx[0]")
    assert len(outcome.displays) == 1 and outcome.value == 8
    assert "depends on its arguments" in cell("%%gpu --emit\n@kb.kernel\ndef k(a): pass").stdout
    assert "no kernel" in cell("%%gpu --emit\npass").stdout


def test_timeit_times_a_loop_once_and_changes_no_result(cell, backend):
    body = "a = kb.zeros(4, i32)\nfor n in range(100): add[4](a, n)\na.numpy().tolist()"
    outcome = cell(f"%%gpu --timeit\n{ADD}{body}")
    assert outcome.value == [sum(range(100))] * 4
    (row,) = rows(outcome)
    assert row[:5] == ["add", f"Cell In[{outcome.count}], line 6", "4", backend.backend, "100"]


def test_timeit_does_not_repeat_prints(cell):
    assert cell("%%gpu --timeit --grid 1\n@kb.kernel\ndef k(): print('once')").stdout == "once\n"
    assert "no launch" in cell("%%gpu --timeit\npass").stdout


def test_compare_runs_the_cell_once(cell, backend):
    body = "a = kb.zeros(4, i32)\nfor n in range(5): add[4](a, n)\na.numpy().tolist(), a.device"
    outcome = cell(f"%%gpu --compare {backend.backend},cpu,debug\n{ADD}{body}")
    assert outcome.value == ([10] * 4, backend)
    assert [row[3:8] for row in rows(outcome)] == [
        ["5", "a", f"{backend.backend} / {other}", "0", ""] for other in ("cpu", "debug")
    ]


def test_compare_finds_a_difference(cell, backend):
    if "subgroups" not in backend.features:
        pytest.skip("needs subgroups")
    cell("@kb.kernel(group=64)\ndef k(a): a[index()] = subgroup_size() if index() == 2 else 0")
    sizes = [
        cell(f"%%gpu -b {name}\na = np.zeros(64, int); k[64](a); a[2]").value
        for name in (backend.backend, "cpu")
    ]
    (row,) = rows(cell(f"%%gpu --compare {backend.backend},cpu\nk[64](a)"))
    gap = abs(sizes[0] - sizes[1])
    assert row[6:8] == [str(gap), "[2]" if gap else ""]


def test_compare_fails_the_cell_for_a_fault_elsewhere(shell, cell):
    text = "%%gpu --compare cpu,debug\n@kb.kernel\ndef k(a): a[0] = index()\n"
    failed = cell(text + "k[2](np.zeros(1))\nended = True", fails=True)
    assert "on debug" in failed.shown and "failed" in rows(failed)[0] and shell.user_ns["ended"]


@pytest.mark.parametrize(
    ("ours", "theirs", "largest", "first"),
    [
        ([np.nan, np.inf, 1], [np.nan, np.inf, 1], 0, ""),
        ([[0, 1], [2, 3]], [[0, 1.5], [4, 3]], 2, "[0, 1]"),
        ([0.0, 1.0], [0.0, np.nan], np.inf, "[1]"),
        ([-(2**63), 0], [2**63 - 1, 0], 2**64 - 1, "[0]"),
        ([True, False], [True, True], 1, "[1]"),
        (np.array([(1, 2), (3, 4)], "i4,f4"), np.array([(1, 2), (3, 9)], "i4,f4"), 5, "[1]"),
    ],
)
def test_differences(ours, theirs, largest, first):
    difference = Difference()
    difference.add(np.array(ours), np.array(theirs), 1)
    assert (difference.largest, difference.first) == (largest, first)


def test_durations():
    assert list(map(duration, [1.234e-6, 0.0009999, 0.25, 3])) == [
        *("1.23 µs", "1 ms", "250 ms", "3.00 s")
    ]


def test_the_device_list_and_use(cell):
    listing = cell("%gpu")
    assert [row[0] for row in rows(listing) if "default" in row] == ["cpu"]
    assert any("only on" in why for _, why in rows(listing, 1))
    assert "Using debug" in cell("%gpu use debug").stdout
    assert cell("kb.device().backend").value == "debug"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("use", "needs a backend"),
        ("use cdua", "Did you mean `cuda`?"),
        ("mem", "Did you mean `memory`?"),
        ("cpu", "Did you mean `%gpu use cpu`?"),
        ("--backend cpu", "`%%gpu`"),
        ("dashboard cuda", "does not take `cuda`"),
    ],
)
def test_bad_commands(cell, line, words):
    assert words in cell(f"%gpu {line}", fails=True).shown


def test_memory_log_and_reset(shell, cell, backend):
    name = backend.backend
    cell(f"%gpu reset {name}")
    cell("a = kb.zeros(256); globals()['<b>$x$'] = kb.zeros(4)")
    launched = cell("for n in range(3): fill[8](a, n)\nfill[2](a, 0)").count
    memory = cell(f"%gpu memory {name}")
    assert rows(memory)[0][1:3] == ["2", "1,040"]
    assert [row[0] for row in rows(memory, 1)] == ["a", "&lt;b&gt;$x$"]
    assert rows(cell(f"%gpu log {name}")) == [
        ["fill", "8", f"Cell In[{launched}], line 1", "3"],
        ["fill", "2", f"Cell In[{launched}], line 2", "1"],
    ]
    assert "2 arrays" in cell(f"%gpu reset {name}").stdout
    assert "reset" in cell("a.numpy()", fails=True).shown
    assert cell("a = kb.zeros(1); fill[1](a, 7); a.numpy()[0]").value == 7
    assert isinstance(shell.user_ns["fill"], kb.Kernel)


def test_an_algorithm_is_compared_and_timed_as_a_whole(cell, backend):
    cell("a = kb.array([3, -1, 2, 7])")
    body = "kb.scan(kb.sort(a, key=lambda v: -v)).numpy().tolist(), int(np.sum(a))"
    outcome = cell(f"%%gpu --compare {backend.backend},cpu\n{body}")
    assert outcome.value == ([7, 10, 12, 11], 11)
    place, pair = f"Cell In[{outcome.count}], line 2", f"{backend.backend} / cpu"
    assert [row[:7] for row in rows(outcome)] == [
        [name, place, "4", "1", "result", pair, "0"] for name in ("kb.sort", "kb.scan", "sum")
    ]
    timed = cell("%%gpu --timeit\nfor _ in range(3): kb.reduce(max, a)")
    assert [(row[0], row[4]) for row in rows(timed)] == [("kb.reduce", "3")]
    assert "timed whole" in timed.text


DRAW = """
def vertex(p, shift): return vec4(p + shift, 0.5, 1), p
def fragment(p): return vec4(p, 0, 1)
target, corners = kb.Framebuffer((8, 8)), kb.array([(-1.0, -1), (3, -1), (-1, 3)])
rasterizer = kb.Rasterizer(vertex, fragment, depth=None, blend="add")
for _ in range(2): rasterizer.draw(target, corners, shift=0.0)
target.color.numpy()[..., 3].tolist() == [[2] * 8] * 8
"""


def test_a_draw_is_compared_timed_and_shown_as_a_whole(cell, backend):
    outcome = cell(f"%%gpu --compare {backend.backend},cpu --timeit --emit{DRAW}")
    assert outcome.value is True and "vertex" in outcome.text
    tables = [rows(outcome, n) for n, each in enumerate(outcome.displays) if "text/html" in each]
    timed, *compared = sorted(
        (row for table in tables for row in table), key=lambda r: r[4][0] > "9"
    )
    assert timed[:2] == ["draw(vertex, fragment)", f"Cell In[{outcome.count}], line 6"]
    assert [row[4] for row in compared] == ["color", "depth"]
    assert all(float(row[6]) < 1e-5 for row in compared)


def test_a_profile_leaves_out_the_repeats_of_an_algorithm(cell):
    cell("a = kb.ones(8)\nwith kb.profile() as alone:\n    kb.scan(a)")
    cell("beside = kb.profile().__enter__()")
    cell("%%gpu --timeit\nkb.scan(a);")
    cell("beside.__exit__(None, None, None)")
    alone, beside = cell("[(p.events.kind == 'launch').sum() for p in (alone, beside)]").value
    assert alone == beside > 0


def test_a_draw_moves_a_structs_arrays_and_shows_each_launch_apart(cell):
    outcome = cell("""%%gpu --compare cpu,debug --emit
@kb.struct
class Paint:
    colours: Array[vec4]
rasterizer = kb.Rasterizer(lambda p: vec4(p, 0, 1), lambda paint: paint.colours[0])
corners, paint = [(-1.0, -1), (3, -1), (-1, 3)], Paint(kb.ones(1, vec4))
rasterizer.draw(kb.Framebuffer((2, 2)), corners, paint=paint)
""")
    assert [row[4:7] for row in rows(outcome, -1)] == [
        [array, "cpu / debug", "0"] for array in ("color", "depth")
    ]
    assert "vertex, for cpu" in outcome.text and "fragment, for cpu" in outcome.text
