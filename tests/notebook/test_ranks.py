"""`%%gpu --ranks`, and which variables go to the ranks."""

import numpy as np
import pytest


@pytest.fixture
def ranks(cell, cluster, shell):
    """Runs a cell on the three ranks of `cluster`, which start with no variables of a test's."""

    def run(text, flags="", **options):
        from textwrap import dedent

        return cell(f"%%gpu --ranks 3 {flags}\n" + dedent(text).strip("\n"), **options)

    shell.user_ns["cluster"] = cluster
    yield run
    if not cluster.closed:
        cell(
            "%%gpu --ranks 3\nfor name in list(globals()):\n if len(name) < 3: del globals()[name]"
        )


def test_a_cell_uses_what_earlier_cells_defined(cell, ranks):
    cell("""
        SCALE = 2.0

        @kb.struct
        class Pair:
            a: f32
            b: f32

        def total(pair):
            return SCALE * (pair.a + pair.b)

        @kb.kernel
        def sums(x: Array[f32]):
            pair: Pair = Pair(x[index()], 1.0)
            x[index()] = total(pair)

        x = np.arange(7, dtype=np.float32)
        cluster.scatter("x", x)
    """)
    ranks("sums[len(x)](x)")
    once = 2 * (np.arange(7) + 1)
    np.testing.assert_array_equal(cell("cluster.gather('x')").value, once)
    cell("SCALE = 3.0")
    ranks("sums[len(x)](x)")
    np.testing.assert_array_equal(cell("cluster.gather('x')").value, 3 * (once + 1))
    cell("def total(pair): return pair.a - pair.b")
    ranks("k = sums", "--grid len(x)")
    np.testing.assert_array_equal(cell("cluster.gather('x')").value, 3 * (once + 1) - 1)
    np.testing.assert_array_equal(cell("x").value, np.arange(7))


def test_a_function_of_the_ranks_sees_a_constant_change(cell, ranks):
    cell("DT = 1")
    ranks("def f(): return DT * 10")
    cell("DT = 2")
    assert ranks("f()").text == "[ranks 0-2] 20"
    cell("def f(): return -DT")
    assert ranks("f()").text == "[ranks 0-2] -2"


def test_the_latest_binding_wins(cell, ranks):
    cell("n = 0")
    for expected in (1, 2):
        assert ranks("n += 1\nn").text == f"[ranks 0-2] {expected}"
    cell("n = 0")
    assert ranks("n += 1\nn").text == "[ranks 0-2] 1"
    cell("del n")
    assert ranks("n").text == "[ranks 0-2] 1"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("%%gpu\nn = 0", 0),
        ("%%time\nn = 0", 0),
        ("if True:\n    n: int = 0", 0),
        ("for n in [0]: pass", 0),
        ("from os import SEEK_SET as n", 0),
        ("if False:\n    n = 0", 5),
        ("try:\n    n = 1 // 0\nexcept ArithmeticError: pass", 5),
        ("%timeit -n1 -r1 n = 0", 5),
        ("n = cluster.run(lambda: n)[0]", 5),
    ],
)
def test_binding_the_same_object_counts_when_it_happens(cell, ranks, text, expected):
    cell("n = 0")
    ranks("n += 5")
    cell(text)
    assert ranks("n").text == f"[ranks 0-2] {expected}"


def test_the_ranks_may_bind_the_same_object_again_or_only_some_of_them(cell, ranks):
    ranks("n = 1")
    cell("n = 7")
    ranks("n = 1")
    assert ranks("n").text == "[ranks 0-2] 1"
    cell("n = 8")
    ranks("if kb.comm.rank == 0: n = 1")
    assert cell("cluster.gather('n').tolist()").value == [1, 8, 8]


def test_a_name_that_is_read_unseen_is_never_stale(cell, ranks):
    cell("n, a = 1, [1]")
    ranks("n, a")
    cell("n, a = 2, [2]")
    assert ranks("eval('n')").text == "[ranks 0-2] 2"
    assert "Add a line with `a` alone" in ranks("eval('a')", fails=True).shown
    assert "[ranks 0-2] [2]" in ranks("%%time\nprint(a)").stdout


def test_an_object_keeps_its_state_on_the_ranks_until_it_changes(cell, ranks):
    cell("class C:\n    n = m = 0\n    def later(self): return lambda: 0.5\nc = C()")
    ranks("c.n += 1")
    cell("held = c.later()")
    assert ranks("c.n, c.m").text == "[ranks 0-2] (1, 0)"
    cell("del C.m")
    assert ranks("hasattr(c, 'm')").text == "[ranks 0-2] False"


def test_a_cached_function_travels(cell, ranks):
    cell("import functools\n@functools.cache\ndef f(n): return n if n < 2 else f(n-1) + f(n-2)")
    assert ranks("f(50)").text == "[ranks 0-2] 12586269025"
    cell("class C:\n    @functools.cached_property\n    def p(self): return f(10)")
    assert ranks("C().p").text == "[ranks 0-2] 55"


def test_a_function_of_one_timed_cell_is_not_read_from_another(cell, ranks):
    cell("%%time\ndef f(v): return v + 1\nkb.map(f, kb.zeros(1))")
    ranks("f")
    cell("%%time\ndef g(v): return v + 2\nkb.map(g, kb.zeros(1))")
    assert ranks("[float(kb.map(h, kb.zeros(1))[0]) for h in (f, g)]").text.endswith("[1.0, 2.0]")
    cell("%%time\ndef g(v): return v + 3")
    assert ranks("float(kb.map(g, kb.zeros(1))[0])").text == "[ranks 0-2] 3.0"


def test_a_change_in_place_is_noticed_and_otherwise_the_copies_are_left_alone(cell, ranks):
    cell("a = np.zeros(2, int)")
    ranks("a[0] += 1")
    assert ranks("a.tolist()").text == "[ranks 0-2] [1, 0]"
    cell("a[1] = 5")
    assert ranks("a.tolist()").text == "[ranks 0-2] [0, 5]"
    cell("del a")
    assert "name 'a' is not defined" in ranks("a", fails=True).shown


def test_gathering_keeps_the_parts_and_a_new_array_replaces_them_aloud(cell, ranks):
    cell("cluster.scatter('u', np.arange(6))")
    cell("u = cluster.gather('u').reshape(2, 3)")
    cell("cluster.gather('u').sum()")
    kept = ranks("len(u), u.ndim")
    assert (kept.text, kept.stderr) == ("[ranks 0-2] (2, 1)", "")
    cell("u = np.arange(9)")
    replaced = ranks("len(u)")
    assert replaced.text == "[ranks 0-2] 9"
    assert "`u` replaces each rank's own" in replaced.stderr


def test_an_earlier_or_partial_gathering_is_a_new_array(cell, ranks):
    cell("cluster.scatter('u', np.arange(3)); s = cluster.gather('u')")
    ranks("u += 10")
    cell("u = s")
    assert ranks("u.tolist()").text == "[ranks 0-2] [0, 1, 2]"
    cell("cluster.scatter('u', np.arange(3)); u = cluster.gather('u')[::-1]")
    assert ranks("u.tolist()").text == "[ranks 0-2] [2, 1, 0]"


def test_what_cannot_travel_matters_only_if_it_is_read(cell, ranks):
    cell("import threading, xml.dom.minidom\nlk = threading.Lock()")
    assert ranks("lk if False else xml.dom.minidom.__name__").text.endswith("'xml.dom.minidom'")
    assert "The notebook's `lk` cannot be sent" in ranks("lk", fails=True).shown


def test_an_error_gives_the_cells_and_lines_once(cell, ranks):
    helper = cell("\n\ndef g(n):\n    return 1 / n\n", exactly=True)
    outcome = ranks("v = 1\ng(kb.comm.rank % 2)", fails=True)
    assert outcome.shown.splitlines() == [
        "RankError: ranks 0, 2 raised ZeroDivisionError: division by zero",
        f"  Cell In[{outcome.count}], line 3",
        "    g(kb.comm.rank % 2)",
        f"  Cell In[{helper.count}], line 4, in g",
        "    return 1 / n",
    ]


def test_a_syntax_error_is_shown_as_without_ranks(cell, ranks):
    alone, shared = cell("%%gpu\ndef f(:", fails=True), ranks("def f(:", fails=True)
    assert shared.shown == alone.shown.replace(f"In[{alone.count}]", f"In[{shared.count}]")


def test_a_compile_error_cites_the_cell_that_has_it(cell, ranks):
    wrong = cell("@kb.kernel\ndef k(x: Array[f32]):\n    x[0] = missing")
    shown = ranks("k[1](kb.zeros(1))", fails=True).shown
    assert shown.startswith(
        "RankError: ranks 0-2 raised CompileError: kernel `k`: `missing` is not"
    )
    assert f"Cell In[{wrong.count}], line 3" in shown


def test_flags_and_wgsl_work_on_the_ranks(cell, ranks):
    cell("cluster.scatter('v', np.arange(12, dtype=np.int32))")
    ranks(
        """
        @group(0) @binding(0) var<storage, read_write> v: array<i32>;
        @compute @workgroup_size(4)
        fn sq(@builtin(global_invocation_id) id: vec3u) { v[id.x] *= v[id.x]; }
        """,
        "--grid len(v) -b debug",
    )
    np.testing.assert_array_equal(cell("cluster.gather('v')").value, np.arange(12) ** 2)
    assert ranks("kb.device().backend", "-b debug").text == "[ranks 0-2] 'debug'"
    assert "there is no backend" in ranks("1", "-b nothing", fails=True).shown


def test_pictures_come_back_labelled(ranks):
    outcome = ranks("kb.show(np.full((2, 2, 3), kb.comm.rank // 2, np.float32))")
    labels, pictures = outcome.displays[::2], outcome.displays[1::2]
    assert [each["text/plain"] for each in labels] == ["[ranks 0-1]", "[rank 2]"]
    assert len({each["image/png"] for each in pictures}) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("%%gpu --ranks 3 --live\n1", "`--live` does not go with `--ranks`"),
        ("%%gpu --ranks 3\nimport asyncio\nawait asyncio.sleep(0)", "cannot `await`"),
        ("%%gpu --ranks 3\nreturn 1", "'return' outside function"),
        ("%%gpu --ranks 999\n1", "kb.Cluster.connect"),
        ("%gpu ranks 4", "`%%gpu --ranks 4` runs a cell"),
    ],
)
def test_misuse_is_explained(cell, cluster, text, message):
    assert message in cell(text, fails=True).shown


def test_the_first_cell_starts_ranks_and_a_loss_costs_only_them(cell, can_start_ranks):
    cell("import os\nkept = 5")
    first = cell("%%gpu --ranks 2\nmine = os.getpid()\nprint(kept)")
    assert first.stdout == "[ranks 0-1] 5\n"
    assert cell("%%gpu --ranks 2\nmine == os.getpid()").text == "[ranks 0-1] True"
    assert "<cluster of 2 ranks on this machine>" in cell("%gpu ranks").stdout
    cell("os.kill(int(kb.Cluster.current().gather('mine')[1]), 9)")
    lost = cell("%%gpu --ranks 2\nkb.comm.barrier()", fails=True)
    assert lost.shown.startswith("RankError: rank 1 was killed by SIGKILL")
    assert cell("%%gpu --ranks 2\nint(kb.comm.allreduce(kept))").text == "[ranks 0-1] 10"
