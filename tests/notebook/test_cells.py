"""A `%%gpu` cell is an ordinary cell, and any cell settles its launches."""

import sys

import numpy as np
import pytest

import kernelbook as kb
from kernelbook.notebook import _after_cell
from kernelbook.runtime._recording import hooks

BROKEN = "@kb.kernel\ndef k(a):\n    a[0] = sqroot(2.0)\nk[1](np.zeros(1))"


def test_namespace_value_and_semicolon(shell, cell):
    assert cell("%%gpu\na = 20\ndef f(): return a + 1\n2 * f()").value == 42
    assert cell("_ + a").value == 62
    assert cell("%%gpu\na;  # quiet").value is None
    assert cell("%%gpu\n# only a comment").value is None
    shell.ast_node_interactivity = "last_expr_or_assign"
    assert cell("%%gpu\nb = 5").value == 5


def test_other_magics_and_await(cell):
    assert "Wall time" in cell("%%gpu\nx = np.zeros(3)\n%time fill[3](x, 1)").stdout
    assert "Wall time" in cell("%%time\n%%gpu\nfill[3](x, 2)").stdout
    assert cell("x").value.tolist() == [2, 2, 2]
    awaited = cell("%%gpu -b debug\nimport asyncio\nawait asyncio.sleep(0.01)\nkb.device().backend")
    assert awaited.value == "debug"


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("1 / 0", ZeroDivisionError),
        ("x = (", SyntaxError),
        ("return 1", SyntaxError),
        ("fill[3]('text', 1)", TypeError),
        ("kb.show(np.zeros(3))", ValueError),
        ("raise KeyboardInterrupt", KeyboardInterrupt),
    ],
)
def test_an_error_is_shown_once_with_only_the_users_frames(cell, body, kind):
    failed = cell(f"%%gpu -b debug\n\npass\n{body}", fails=True)
    assert isinstance(failed.error, kind)
    assert f"Cell In[{failed.count}], line 4" in failed.shown
    assert failed.shown.count("Cell In[") == 1
    assert not any(word in failed.shown for word in (".py", "run_cell_magic", "hidden"))
    assert cell("kb.device().backend").value == "cpu"


def test_a_wrong_argument_in_a_plain_cell_has_no_internal_frames(cell):
    shown = cell("fill[3](np.zeros((3, 3)), 1)", fails=True).shown
    assert "`out`" in shown and "Cell In[2], line 1" in shown and ".py" not in shown


@pytest.mark.parametrize(
    ("heading", "line"),
    [
        ("", 3),
        ("\n \n", 5),
        ("%%gpu\n", 4),
        ("\n%%gpu\n\n\n", 7),
        ("%%time\n%%gpu\n", 5),
        ("%%time\n\n", 5),
    ],
)
def test_lines_are_numbered_as_in_the_editor(cell, heading, line):
    for _ in range(2):
        failed = cell(heading + BROKEN, fails=True, exactly=True)
        assert f"Cell In[{failed.count}], line {line}\n" in failed.shown
        assert "^^^^^^" in failed.shown and "sqrt" in failed.shown
        assert len(failed.shown.splitlines()) < 15


def test_each_timed_cell_keeps_its_own_source(shell, cell):
    compiler = shell.compile
    first = cell("\n%%time\n\n@kb.kernel\ndef wrong(a): a[0] = [1]", exactly=True)
    cell("%%time\n%time n = 1\ndef twice(v): return 2 * v\nn")
    assert cell("%%time\nkb.map(lambda v: twice(v) + 1, kb.full(1, 3.0))[0]").value == 7
    assert cell("%%time\nn = 2\nkb.map(lambda v: v - n, kb.full(1, 3.0))[0]").value == 1
    assert f"Cell In[{first.count}], line 5" in cell("wrong[1](np.zeros(1))", fails=True).shown
    failed = cell("%%time\npass\n1 / 0", fails=True)
    assert f"Cell In[{failed.count}], line 3" in failed.shown and shell.compile is compiler


def test_lines_under_a_magic_that_runs_the_rest_as_a_cell(shell, cell):
    outcome = cell("%%capture\n%%gpu\n@kb.kernel\ndef k(a): a[0] = [1]\n")
    assert f"Cell In[{outcome.count}], line 4" in cell("k[1](np.zeros(1))", fails=True).shown


def test_a_helper_from_before_the_extension_was_loaded(bare_cell):
    bare_cell("\n\ndef helper(x):\n    return [x]\n", exactly=True)
    bare_cell("%load_ext kernelbook")
    failed = bare_cell(
        "%%gpu --grid 1\na = kb.zeros(1)\n@kb.kernel\ndef k(a): helper(1)", fails=True
    )
    assert "Cell In[1], line 4" in failed.shown


def test_redefinitions_are_never_stale(cell):
    cell("SCALE = 2\ndef helper(x): return x + 1")
    cell("%%gpu\n@kb.kernel\ndef k(a): a[0] = helper(SCALE)\na = np.zeros(1)")
    assert cell("k[1](a); a[0]").value == 3
    cell("%%gpu\ndef helper(x): return x * 10")
    assert cell("k[1](a); a[0]").value == 20
    assert cell("SCALE = 3; k[1](a); a[0]").value == 30


@pytest.mark.parametrize(("heading", "line"), [("", 2), ("%%gpu\n", 3)])
def test_prints_and_faults_belong_to_their_cell(cell, backend, heading, line):
    cell("a = kb.zeros(4)\n@kb.kernel\ndef talk(a): print('thread', index())")
    assert cell(heading + "talk[2](a)").stdout == "thread 0\nthread 1\n"
    failed = cell(heading + "pass\nfill[5](a, 1)", fails=True)
    assert isinstance(failed.error, IndexError)
    assert "Cell In[1], line 6" in failed.shown
    assert f"from Cell In[{failed.count}], line {line}" in failed.shown
    both = cell(heading + "fill[5](a, 1)\n1 / 0", fails=True)
    assert "ZeroDivisionError" in both.shown and "thread 4" in both.stderr
    cell("kb.device().synchronize()")


def test_a_kernel_remembers_the_backend_that_its_cell_named(cell):
    race = "@kb.kernel\ndef race(a): a[0] = index()\n"
    cell("%%gpu -b hip,DEBUG\n" + race)
    assert "race" in cell("race[2](np.zeros(1))", fails=True).shown
    cell("%%gpu\n" + race)
    cell("race[2](np.zeros(1))")


def test_a_missing_backend_never_falls_back(shell, cell):
    absent = "dx12" if sys.platform == "darwin" else "metal"
    failed = cell(f"%%gpu --backend {absent} --emit\nran = True", fails=True)
    assert isinstance(failed.error, kb.BackendUnavailable) and "ran" not in shell.user_ns
    assert all(words in failed.shown for words in ("only on", "cpu", f"--emit {absent}"))
    assert "no device matches" in cell("%%gpu -d 99\n1", fails=True).shown
    assert cell("%%gpu -d 0\nkb.device().backend").value == "cpu"
    name = kb.device("debug").name
    assert cell(f"%%gpu -d {name}\nkb.device().backend").value == "debug"


def test_grid_and_groups_launch_the_last_kernel(shell, cell):
    cell("out = np.zeros((2, 3)); sizes = {'a --b': (2, 3)}")
    cell("""
        %%gpu --grid sizes['a --b']
        @kb.kernel
        def first(missing): pass
        @kb.kernel
        def last(out, /, base=10):
            i, j = index()
            out[i, j] = base * i + j
    """)
    np.testing.assert_array_equal(shell.user_ns["out"], [[0, 1, 2], [10, 11, 12]])
    cell("ids = np.zeros(8, np.int32)")
    grouped = "@kb.kernel(group=4)\ndef k(ids): ids[index()] = group_index()"
    cell("%%gpu --groups 2\n" + grouped)
    assert shell.user_ns["ids"].tolist() == [0, 0, 0, 0, 1, 1, 1, 1]
    failed = cell("%%gpu --groups 3\n" + grouped, fails=True)
    assert f"from Cell In[{failed.count}], line 1" in failed.shown


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("--grid 4\nx = 1", "defines none"),
        ("--grid 4\n@kb.kernel\ndef k(p, q): pass", "no `p` or `q`"),
        ("--grid size\n@kb.kernel\ndef k(): pass", "name 'size' is not defined"),
        ("--grid 2.5\n@kb.kernel\ndef k(): pass", "must be an integer"),
        ("--groups 2\n@kb.kernel\ndef k(): pass", "has no groups"),
    ],
)
def test_mistakes_are_explained(cell, text, words):
    shown = cell("%%gpu " + text, fails=True).shown
    assert words in shown and ".py" not in shown


def test_options_reach_the_launch_and_end_with_the_cell(cell):
    cell("from kernelbook.runtime._scope import state")
    read = "state.scope.fast_math, state.scope.unchecked, state.scope.threads"
    assert cell(f"%%gpu --fast-math --unchecked --threads 3\n{read}").value == (True, True, 3)
    assert cell(read).value == (False, False, None)


def test_the_output_history_does_not_pin_device_memory(cell):
    cell("import weakref; a = kb.zeros(4); alive = weakref.ref(a)")
    cell("%%gpu\na")
    cell("[a, 1]")
    assert cell("del a\nalive() is None").value


def test_show_displays_at_once(cell):
    big, small = cell("kb.show(kb.zeros((300, 200))); kb.show([[0.0, 1.0]])").displays
    assert set(big) == {"image/png", "text/plain"} and "200 × 300" in big["text/plain"]
    assert "pixelated" in small["text/html"]


@pytest.mark.parametrize("block", ["kb.graph()", "kb.stream('debug')"])
def test_an_interrupt_leaves_no_block_open(cell, block):
    cell(f"block = {block}\nblock.__enter__()\nraise KeyboardInterrupt", fails=True)
    after = cell("a = kb.zeros(2)\nfill[2](a, 3)\na.device.backend, a.numpy().tolist()")
    assert after.value == ("cpu", [3, 3]) and not hooks


def test_an_interrupt_on_a_loops_jump_is_shown_with_a_line(shell, cell, monkeypatch, tmp_path):
    # As ipykernel names cells, which makes IPython ask the frame itself for its line.
    monkeypatch.setattr(shell.compile, "get_code_name", lambda *_: str(tmp_path / "cell.py"))
    failed = cell(
        """
        import _thread, itertools, threading
        for turn in itertools.count():
            if turn == 0:
                threading.Timer(0.01, _thread.interrupt_main).start()
        """,
        fails=True,
    )
    assert f"Cell In[{failed.count}], line 4" in failed.shown


def test_the_heap_is_trimmed_in_a_hundredth_of_the_time(monkeypatch):
    now, trims = [1.0], []

    def trim_slowly():
        trims.append(now[0])
        now[0] += 0.5

    monkeypatch.setattr(_after_cell, "perf_counter", lambda: now[0])
    monkeypatch.setattr(_after_cell, "return_freed_memory", trim_slowly)
    heap = _after_cell.Heap()
    for now[0] in (1.0, 2.0, 50.0, 52.0):
        heap.trim()
    assert trims == [1.0, 52.0]
