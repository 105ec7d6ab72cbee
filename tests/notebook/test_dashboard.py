"""The dashboard's totals, and its Python side with this file in the place of the page."""

import gc
import json
import pickle
import queue
import threading

import pytest

from kernelbook.notebook._dashboard_activity import MOST_SPANS, Activity
from kernelbook.notebook._dashboard_figures import Table, figures_of
from kernelbook.notebook._dashboard_pacing import Pacing
from kernelbook.notebook._dashboard_twin import twin_of
from kernelbook.profiler._data import Event, MemorySample, ProfileData
from tests.notebook.test_viewer import WIDGET, census

SECOND = 1e6
NONE = "–"


def event(name, start, us, *, kind="launch", device="cuda", size=0, detail=""):
    return Event(name, kind, device, 0, 0, start, us, "device", size, (), "", 0, detail=detail)


def figures(activity):
    return figures_of(activity, Table("Live views", [], 0, []))


def rows(activity, title):
    (table,) = (each for each in figures(activity).tables if each.title == title)
    return [row.cells for row in table.rows]


def test_the_figures_are_those_worked_out_by_hand():
    activity = Activity()
    for n in range(8):  # Four seconds, in which `steady` runs 10 times a second and `early` stops.
        now = n * SECOND / 2
        events = [event("steady", now + k * 1e5, 30_000, size=6 * 10**7) for k in range(5)]
        if n < 2:
            events += [
                event("early", now, 200_000),
                event("early", now, 7, device="cpu"),
                event("x", now, 200_000, kind="upload", size=2**30),
                event("early", now, 1500, kind="compile", detail=f"reason {n}"),
                event("a span", now, 400_000, kind="host", device=""),
            ]
        memory = [MemorySample(now, "cuda", 2**21 if n == 3 else 1024)]
        activity.add(ProfileData(now + SECOND / 2, events, memory=memory, dropped=n % 2))
    assert rows(activity, "Kernels") == [
        ["steady", "cuda", "10", "40", "60%", "30 ms", "2", "1.20 s"],
        ["early", "cuda", NONE, "2", "20%", "200 ms", NONE, "400 ms"],
        ["early", "cpu", NONE, "2", "100%", "7 µs", NONE, "14 µs"],
    ]
    assert rows(activity, "Transfers") == [
        ["x", "cuda", "upload", NONE, "2", "2.0 GiB", "5.37", "400 ms"]
    ]
    assert rows(activity, "Compiles") == [["early", "cuda", "reason 1", "2", "3 ms"]]
    (card,) = figures(activity).devices
    assert (card.busy, card.in_use, card.peak) == ("30%", "1.0 KiB", "2.0 MiB")
    assert figures(activity).warning.startswith("4 events")

    activity.clear()
    cleared = figures(activity)
    assert (cleared.tables, cleared.warning, cleared.devices[0].peak) == ([], "", "1.0 KiB")
    assert not activity.timeline()[0].events


def test_nothing_changes_once_the_work_has_stopped():
    activity = Activity()
    versions = []
    for n in range(1, 100):
        events = [event("once", 5, 10)] * (n == 1)
        activity.add(ProfileData(n * SECOND, events, memory=[MemorySample(n * SECOND, "cpu", 8)]))
        versions.append(activity.version)
    assert activity.is_idle and len(set(versions[2:])) == 1
    assert [each.name for each in activity.timeline()[0].events] == ["once"]


def test_the_timeline_begins_where_it_is_complete():
    activity = Activity()
    activity.add(ProfileData(30 * SECOND, [event(f"{n}", n * SECOND, 5) for n in range(30)]))
    data, begin = activity.timeline()
    assert [each.name for each in data.events] == [str(n) for n in range(19, 30)]
    dense = [event("dense", 30 * SECOND + 10 * n, 5) for n in range(3 * MOST_SPANS)]
    activity.add(ProfileData(31 * SECOND, dense))
    data, begin = activity.timeline()
    assert data.events == [each for each in dense if each.start_us > begin] == dense[-MOST_SPANS:]


def test_a_day_of_new_names_takes_no_more_memory_and_loses_no_count():
    activity, sizes, pieces = Activity(), [], 2880
    for n in range(pieces):
        now = n * 30 * SECOND
        events = [event(f"kernel {n} {k}", now, 1) for k in range(4)] + [event("main", now, 9)]
        memory = [MemorySample(now, "cuda", 10**9 if n == 720 else n)]
        activity.add(ProfileData(now + 30 * SECOND, events, memory=memory, notes=[f"note {n}"]))
        if n in (999, pieces - 1):
            sizes.append(len(pickle.dumps(activity)))
    assert sizes[1] < 1.1 * sizes[0]
    assert sum(tally.calls for tally in activity.totals.values()) == 5 * pieces
    names = [row[0] for row in rows(activity, "Kernels")]
    assert names[:2] == ["main", "(others)"] and f"kernel {pieces - 1} 3" in names
    peaks = figures(activity).devices[0].peaks
    assert peaks.index(10**9) / len(peaks) == pytest.approx(0.25, abs=0.01)
    assert len(json.dumps(twin_of(figures(activity), "key", is_stopped=True))) < 10_000


def test_names_stay_text_in_the_twin():
    activity = Activity()
    activity.add(ProfileData(9, [event("<script>\ud800" + "x" * 10**5, 0, 1)], notes=["<img>"]))
    html = twin_of(figures(activity), "key", is_stopped=False)["text/html"].encode()
    assert b"&lt;script&gt;" in html and b"<script" not in html and b"<img" not in html
    assert len(html) < 3000


def sent_in(pacing, seconds, *, is_answered=False, start=0):
    """When updates go out, if the figures change all the time."""
    times = []
    for now in (start + n / 4 for n in range(4 * seconds)):
        if pacing.is_due(now, now):
            serial = pacing.number(now)
            pacing.note_sent(now, now)
            times.append(now)
            if is_answered:
                pacing.ask(serial, is_from_subshell=True)
    return times


def test_updates_go_to_a_page_that_asks_and_ever_more_rarely_to_one_that_does_not():
    pacing = Pacing()
    pacing.ask(-1, is_from_subshell=True)
    assert len(sent_in(pacing, 10, is_answered=True)) == 40
    assert sent_in(pacing, 100, start=10) == [10, 14, 22, 38, 70]


def test_a_page_that_cannot_ask_during_a_cell_is_sent_updates_until_that_ends():
    pacing = Pacing()
    assert sent_in(pacing, 3) == [0, 1, 2]
    pacing.cell_is_running = False
    assert sent_in(pacing, 100, start=3) == []


def test_the_same_figures_go_out_again_only_to_a_page_that_lacks_them():
    pacing = Pacing()
    serial = pacing.number("same")
    pacing.note_sent(0, 0)
    pacing.ask(serial, is_from_subshell=True)
    assert not pacing.is_due("same", 100)
    pacing.ask(-1, is_from_subshell=True)
    assert pacing.is_due("same", 100) and pacing.number("same") == serial


class Page:
    def __init__(self, shell):
        from kernelbook.notebook._dashboard import _slots

        self.dashboard = _slots[shell].dashboard
        self.widget, self.received = self.dashboard.widget, queue.Queue()
        self.widget.send = lambda content, buffers=(): self.received.put(content)

    def post(self, message):
        data = {"method": "custom", "content": message}
        self.widget.comm.handle_msg({"content": {"data": data}, "buffers": []})

    def next(self, kind):
        while (message := self.received.get(timeout=60))["type"] != kind:
            pass
        json.dumps(message, allow_nan=False)
        return message

    def tables(self):
        while not self.received.empty():
            self.received.get()
        self.post({"type": "next", "has": -1})
        tables = self.next("update")["figures"]["tables"]
        return {table["title"]: [row["cells"] for row in table["rows"]] for table in tables}


@pytest.fixture
def page(needs, cell, shell):
    needs("anywidget")
    gc.collect()  # The views that earlier tests dropped are listed until then.
    cell("a = kb.zeros(256)\nfill[a](a, 0)")
    cell("%gpu dashboard")
    return Page(shell)


def test_it_counts_from_its_start_and_lists_the_open_views(page, cell):
    cell("""
        for _ in range(7):
            fill[a](a, 1)
        a.numpy()
        def grey(time):
            return np.zeros((4, 6))
        view = kb.live(grey)
    """)
    tables = page.tables()
    assert [row[3] for row in tables["Kernels"] if row[0] == "fill"] == ["7"]
    assert [row[:4:2] for row in tables["Live views"]] == [["grey", "out of sight"]]
    cell("view.close()")
    page.post({"type": "clear"})
    assert page.tables() == {}


def test_a_malformed_message_is_reported_and_changes_nothing(page, cell):
    cell("fill[a](a, 1)")
    for message in (None, "x" * 10**6, {"type": "next"}, {"type": "next", "has": "1"}, {"a": 1}):
        page.post(message)
        text = page.next("notice")["text"]
        assert "no known request" in text and len(text) < 300
    assert page.tables()["Kernels"][0][3] == "1"


def test_a_failure_stops_it_and_is_shown(page):
    from kernelbook.runtime._recording import taps

    page.dashboard._recorder.take = lambda: 1 / 0
    assert "ZeroDivisionError" in page.next("twin")["twin"]["text/plain"]
    page.dashboard._thread.join(60)
    assert not taps and page.widget.comm is None


@pytest.mark.parametrize("ending", ["button", "command", "another text", "unloading"])
def test_reruns_and_each_way_to_end_it_leave_nothing(needs, cell, shell, ending):
    needs("anywidget")
    from kernelbook.notebook._dashboard_screen import DashboardWidget
    from kernelbook.runtime._recording import taps

    before, threads = census(), set(threading.enumerate())
    for cell_id in ["one", "one", "another", "one"]:
        assert shell.run_cell("%gpu dashboard", cell_id=cell_id).success
        assert len(taps) == len(set(threading.enumerate()) - threads) == 1
    if ending == "button":
        Page(shell).post({"type": "stop"})
    elif ending == "command":
        assert "stopped after" in cell("%gpu dashboard stop").text
        assert cell("%gpu dashboard stop").stdout == "No dashboard is running.\n"
    elif ending == "another text":
        shell.run_cell("pass", cell_id="one")
    else:
        cell("%unload_ext kernelbook")
    assert census() == before and set(threading.enumerate()) <= threads and not taps
    gc.collect()
    assert sum(issubclass(type(each), DashboardWidget) for each in gc.get_objects()) <= 1


def test_a_terminal_is_told_what_to_use(shell, bare_cell):
    shell.display_formatter.active_types = ["text/plain"]
    bare_cell("%load_ext kernelbook")
    shown = bare_cell("%gpu dashboard", fails=True).shown
    assert "needs a notebook" in shown and "kb.profile()" in shown


def test_under_nbclient_the_twin_has_the_totals_of_later_cells(needs, tmp_path, monkeypatch):
    needs("nbclient", "ipykernel", "anywidget")
    import nbformat
    from nbclient import NotebookClient

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("KERNELBOOK_BACKEND", "cpu")
    sources = [
        "%load_ext kernelbook\n%gpu dashboard",
        "@kb.kernel\ndef fill(a: Array[f32]):\n    a[index()] = 1\na = kb.zeros(4)",
        "for _ in range(123):\n    fill[a](a)",
        "import sys\nassert 'kernelbook.display._playback' not in sys.modules",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    NotebookClient(notebook, timeout=120, kernel_name="python3").execute()
    widget, twin = notebook.cells[0].outputs
    assert WIDGET in widget.data and not any(each.outputs for each in notebook.cells[1:])
    assert ["fill", "cpu", "123"] in [
        row.split()[:3] for row in twin.data["text/plain"].split("\n")
    ]
    assert len(nbformat.writes(notebook)) < 100_000
