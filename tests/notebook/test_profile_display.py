"""A profile's display without a browser: what is saved, what is sent, and what is left behind."""

import base64
import gc
import json
import re
import sys
import weakref
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from kernelbook.notebook._profile_picture import timeline_svg
from kernelbook.profiler._data import KernelFacts, LineCounts, ProfileData
from kernelbook.profiler._report import report_of
from kernelbook.profiler._spans import lay_out
from tests.browser.timeline import HOSTILE, crowded, event, small

SHOW = "display(kb.Profile._of(data))"


def enormous():
    """Everything that can be many is many, and everything that can be long is long."""
    long = '<&"😀' * 200
    data = crowded(20_000)
    data.events = [
        each._replace(name=f"{n % 5000}{long}", thread=f"{n % 97}{long}", stream=n % 41)
        for n, each in enumerate(data.events)
    ]
    data.sources["In[1]"] = "\n".join([long[:400]] * 100 + ["x = 1"] * 3000)
    data.kernels = [KernelFacts(long, "cuda", "In[1]", 1, 3100, (1,), (1,), True, None, False)]
    data.lines = [LineCounts(0, "In[1]", n, 10**12 - n, 10**13, 0, 10**13) for n in range(1, 3101)]
    data.notes = [long] * 500
    return data


def census():
    import comm
    from ipywidgets.widgets.widget import _instances

    return dict(_instances), set(comm.get_comm_manager().comms)


def open_profiles():
    return [each for each in census()[0].values() if type(each).__name__ == "ProfileWidget"]


@pytest.fixture
def show(cell, shell, needs):
    """Displays a profile, and returns its still and that output's metadata."""
    needs("anywidget")

    def run(data, cell_id="one"):
        outputs = []
        shell.user_ns["data"] = data
        shell.display_pub.publish = lambda data, metadata=None, **_: outputs.append(
            (data, metadata)
        )
        assert shell.run_cell(SHOW, cell_id=cell_id).success
        _widget, still = outputs
        return still

    return run


def test_nested_spans_lie_under_their_parents_and_each_thread_and_stream_has_a_lane():
    events = [
        event("child", "host", 0, 4, 1),
        event("parent", "host", 0, 10, 1),
        event("sibling", "host", 4, 6, 1),
        event("elsewhere", "host", 1, 2, 1, thread="worker"),
        event("first", "launch", 2, 5.3, 1),
        event("touching", "download", 7, 1, 1),
        event("beside", "launch", 3, 1, 1, stream=1),
    ]
    wait = event("wait", "wait", 5, 1, 1)
    spans = lay_out(ProfileData(10, events, [wait]))
    assert [(lane.title, lane.rows) for lane in spans.lanes] == [
        ("host", [1, 2, 1]), ("host · worker", [1]), ("cuda · stream 0", [2]),
        ("cuda · stream 1", [1]),
    ]  # fmt: skip
    names = " ".join(spans.labels[number].name for number in spans.label)
    assert names == "parent child sibling wait elsewhere first touching beside"


def test_an_executed_notebook_grows_by_under_300_kb(needs, tmp_path, monkeypatch):
    needs("anywidget", "nbclient")
    import nbclient
    import nbformat

    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    setup = "from tests.notebook.test_profile_display import enormous\ndata = enormous()"
    code = f"%load_ext kernelbook\n{setup}\n{SHOW}"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    client = nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}})
    client.km = client.create_kernel_manager()
    client.km.kernel_spec.argv = [sys.executable, "-m", "ipykernel", "-f", "{connection_file}"]
    client.execute(cleanup_kc=True)

    assert "widgets" in notebook.metadata
    assert notebook.cells[0].outputs[-1].metadata.kernelbook.lines[0].line == 1
    assert len(nbformat.writes(notebook).encode()) < 300_000


@pytest.mark.parametrize("flag", ["--profile", "--profile-lines"])
@pytest.mark.parametrize(
    ("ending", "error", "launches"),
    [
        ("pass", type(None), 1),
        ("1 / 0", ZeroDivisionError, 1),
        ("raise KeyboardInterrupt", KeyboardInterrupt, 1),
        ("fill[9](a, 1)", IndexError, 2),
    ],
)
def test_a_cell_shows_its_profile_however_it_ends(needs, cell, flag, ending, error, launches):
    needs("anywidget")
    text = f"%%gpu {flag}\na = kb.zeros(8)\nfill[a](a, 1)\na.numpy()\n{ending}"
    outcome = cell(text, fails=ending != "pass")
    assert isinstance(outcome.error, error)
    assert re.search(rf"^fill +launch +cpu +{launches} ", outcome.text, re.MULTILINE)
    assert ("not times" in outcome.text) == (flag == "--profile-lines")
    assert len(open_profiles()) == 1


def test_the_still_keeps_text_as_text(show):
    bundle, _ = show(small())
    json.dumps(bundle, ensure_ascii=False).encode()
    html, text = bundle["text/html"], bundle["text/plain"]
    assert "&lt;/script&gt;&lt;img" in html and "# &lt;b&gt;x" in html
    assert "script>" not in html and html.count("<img") == 1
    svg = ElementTree.fromstring(base64.b64decode(re.search(r"base64,([^\"]+)", html)[1]))
    assert {"outer", "inner", "blur", HOSTILE[:29] + "…"} <= set(svg.itertext())
    assert re.search(r"blur +launch +cuda +2 +200 ms", text)
    assert all(words in each for words in ("1,234 events", "not times") for each in (html, text))


def test_the_source_has_magics_as_they_were_typed(shell):
    typed = ["%load_ext kernelbook", "if x:", "    %time f('a', \"b\")", "y = !ls -l", "%who"]
    typed.append("get_ipython().system('a' + name + 'b')")
    data = ProfileData(sources={"In[1]": shell.transform_cell("\n".join(typed))})
    assert report_of(data).sources == {"In[1]": typed}


def test_a_compile_is_not_captioned_like_a_launch():
    events = [event("blur", "compile", 0, 5, 1), event("blur", "launch", 5, 5, 1)]
    svg = ElementTree.fromstring(timeline_svg(lay_out(ProfileData(10, events))))
    assert [text for text in svg.itertext() if "blur" in text] == ["compile blur", "blur"]


def test_the_gutter_gets_sums_over_kernels_and_at_most_a_thousand_lines(show):
    data = small()
    data.kernels *= 2
    data.lines = [LineCounts(0, "In[1]", 5, 10, 40, 0, 40), LineCounts(1, "In[1]", 5, 30, 8, 0, 40)]
    data.lines.append(LineCounts(1, "In[1]", 3, 7, 0, 0, 0))
    assert show(data)[1]["kernelbook"]["lines"] == [
        dict(cell="In[1]", line=5, text="        a[i] = 1", executions=40, bytes=48, lanes=0.5),
        dict(cell="In[1]", line=3, text="    i = index()", executions=7, bytes=0, lanes=None),
    ]
    data.sources["In[1]"] = "x\n" * 1200
    data.lines = [LineCounts(0, "In[1]", n, n, 0, 0, 0) for n in range(1, 1201)]
    lines = show(data)[1]["kernelbook"]["lines"]
    assert {each["line"] for each in lines} == set(range(201, 1201))
    assert not show(ProfileData())[1]


def test_the_data_comes_by_message_and_other_messages_are_ignored(show):
    show(small())
    (widget,), sent = open_profiles(), []
    widget.send = lambda _content, buffers: sent.append(buffers)
    for content in (None, "fetch", {"type": ["fetch"]}, {"type": "fetch"}):
        data = {"method": "custom", "content": content}
        widget.comm.handle_msg({"content": {"data": data}, "buffers": []})
    ((_header, columns),) = sent
    assert np.frombuffer(columns, "<f8", 5).tolist() == [0, 7e5, 1e5, 3e5, 8e5]
    assert "outer" not in json.dumps({k: v for k, v in widget.get_state().items() if k[0] != "_"})


def test_nothing_is_left_behind(show, shell):
    before = census()
    show(small())
    first = weakref.ref(*open_profiles())
    show(small())
    gc.collect()
    assert first() is None and len(open_profiles()) == 1

    show(small(), "another")
    assert len(open_profiles()) == 2
    shell.get_parent = lambda: {"metadata": {"deletedCells": ["another"]}}
    shell.run_cell("pass", cell_id="one")
    assert census() == before

    for number in range(20):
        show(ProfileData(), f"cell {number}")
    assert len(open_profiles()) == 16
    shell.run_line_magic("unload_ext", "kernelbook")
    assert census() == before


def test_a_terminal_gets_plain_text(shell, bare_cell):
    shell.display_formatter.active_types = ["text/plain"]
    shell.user_ns["data"] = small()
    (bundle,) = bare_cell(f"%load_ext kernelbook\n{SHOW}").displays
    assert list(bundle) == ["text/plain"]
    assert re.search(r"In\[1\], line 5 +a\[i\] = 1 +2.05k +8.19 kB +25%", bundle["text/plain"])
    assert "\x00" not in bundle["text/plain"]
