"""The viewer's Python side, with this file in the place of the page."""

import base64
import gc
import io
import json
import queue
import threading

import numpy as np
import pytest

from kernelbook.backends._waiting import interruptibly

WIDGET = "application/vnd.jupyter.widget-view+json"
SOURCE = """
def ramp(gain=kb.slider(0.5, 0, 1), steps=kb.slider(2, 1, 5), tint=kb.color("teal"), lit=True,
         camera=kb.Camera()):
    return gain * np.tile(np.linspace(0, 1, 8), (4, 1))

view = kb.live(ramp)
view
"""


def distance(bundle, gain):
    from PIL import Image

    image = Image.open(io.BytesIO(base64.b64decode(bundle["image/png"]))).convert("RGB")
    return np.abs(np.asarray(image) - 255 * gain * np.linspace(0, 1, 8)[:, None]).max()


def census():
    import comm
    from ipywidgets.widgets.widget import _instances

    return set(_instances), set(comm.get_comm_manager().comms)


class Page:
    def __init__(self, view):
        self.player = view._player
        self.screen = self.player._screen
        self.canvas, self.received = self.screen.widgets.canvas, queue.Queue()
        self.canvas.send = lambda content, buffers: self.received.put((content, buffers))
        self.say({"type": "hello", "keepsStill": False})

    def post(self, message):
        data = {"method": "custom", "content": message}
        self.canvas.comm.handle_msg({"content": {"data": data}, "buffers": []})

    def say(self, *events, page="first"):
        self.post({"page": page, "events": list(events)})

    def next(self, kind):
        while (message := self.received.get(timeout=60))[0]["type"] != kind:
            pass
        json.dumps(message[0], allow_nan=False)
        return message[0]


@pytest.fixture(autouse=True)
def _widgets(needs):
    needs("anywidget")


@pytest.fixture
def page(cell):
    return Page(cell(SOURCE).value)


MALFORMED_EVENTS = [
    (None, "None is no known event"),
    ({"type": "explode"}, "no known event"),
    ({"type": ["play"]}, "no known event"),
    ({"type": "painted"}, "`number` of painted must be a whole number"),
    ({"type": "painted", "number": True}, "not True"),
    ({"type": "painted", "number": 10**400}, "`number` of painted"),
    ({"type": "mouse", "x": "1", "y": 1, "down": True}, "`x` of mouse must be a number"),
    ({"type": "mouse", "x": 1, "y": 1, "down": 1}, "`down` of mouse must be true or false"),
    ({"type": "hover", "x": -1, "y": 0}, "`x` of hover"),
    ({"type": "orbit", "dx": float("nan"), "dy": 0}, "not nan"),
    ({"type": "pan", "dx": 0, "dy": 1e300}, "`dy` of pan"),
    ({"type": "zoom", "factor": 0}, "must be a positive number"),
    ({"type": "control", "name": "nothing", "value": 1}, "no control `nothing`"),
    ({"type": "control", "name": "gain", "value": 7}, "`gain` runs from 0.0 to 1.0"),
    ({"type": "control", "name": "gain", "value": float("inf")}, "must be finite"),
    ({"type": "control", "name": "gain", "value": 10**400}, "must be finite"),
    ({"type": "control", "name": "gain", "value": {}}, "`value` of control"),
    ({"type": "control", "name": "steps", "value": 3.5}, "whole number"),
    ({"type": "control", "name": "tint", "value": "#12"}, "not a colour"),
    ({"type": "control", "name": "lit", "value": "yes"}, "True or False"),
]
MALFORMED = [
    (None, "expected an object"),
    ("x" * 10**6, "expected an object"),
    ({"events": []}, "`page` must be"),
    ({"page": "a", "events": {}}, "`events` must be a list"),
    ({"page": "a", "events": [{"type": "step"}] * 5000}, "at most 1000"),
    *(({"page": "a", "events": [event]}, words) for event, words in MALFORMED_EVENTS),
]


def test_a_malformed_message_is_reported_and_changes_nothing(page, capsys):
    before = page.player.values, page.player.frames
    for message, words in MALFORMED:
        page.post(message)
        text = page.next("notice")["text"]
        assert words in text and len(text) < 500
    page.canvas.set_state({"viewer": 1, "_esm": "other"})
    assert (page.player.values, page.player.frames) == before
    assert page.canvas.viewer == page.screen.id
    assert capsys.readouterr() == ("", "")
    page.say({"type": "control", "name": "gain", "value": 1 + 1e-15})
    assert page.player.values["gain"] == 1


def test_the_inbox_takes_anything(page):
    import comm

    def post(data):
        message = {"header": {"subshell_id": "s"}, "content": {"data": data}}
        comm.get_comm_manager().comms["kernelbook-viewer"].handle_msg(message)

    for data in (None, [], {"viewer": []}):
        post(data)
        assert "names no viewer" in page.next("notice")["text"]
    post({"viewer": "closed since"})
    post({"viewer": page.screen.id, "page": "first", "events": [{"type": "pause"}]})
    assert not page.player.status.playing and page.canvas.subshell == "s"
    page.player.close()
    post({"release": True})
    assert "kernelbook-viewer" not in comm.get_comm_manager().comms


def test_a_view_is_watched_while_any_page_sees_it(page, monkeypatch):
    calls = []
    monkeypatch.setattr(page.player, "watch", calls.append)

    def present(name, visible):
        page.say({"type": "present", "keepsStill": False, "visible": visible}, page=name)

    present("first", True)
    present("second", True)
    present("first", False)
    assert calls == [True, True]
    page.say({"type": "goodbye"}, page="second")
    assert calls[2:] == [False]
    present("crashed", True)
    page.say({"type": "hello", "keepsStill": False}, page="reloaded")
    assert calls[3:] == [True, False]


def test_other_front_ends_get_controls_and_stills_from_python(page, shell):
    stills = queue.Queue()
    shell.display_pub.publish = lambda data, *_, **options: stills.put((data, options["update"]))
    slider = page.screen.widgets.root.children[1].children[0]
    slider.set_state({"value": 0.75})
    page.say({"type": "present", "keepsStill": False, "visible": True})
    page.say({"type": "painted", "number": page.next("picture")["number"]})
    while "image/png" not in (still := stills.get(timeout=60))[0]:
        pass
    assert distance(still[0], 0.75) <= 1 and still[1]


def test_a_widget_holds_what_a_page_set_for_the_next_page_to_load(page):
    page.say({"type": "control", "name": "gain", "value": 0.25})
    assert page.screen.widgets.root.children[1].children[0].get_state()["value"] == 0.25


@pytest.mark.parametrize(("low", "high"), [(1e-5, 1e-3), (-1e9, 0.5), (0.0, 3.0)])
def test_a_sliders_readout_tells_its_steps_apart(cell, low, high):
    page = Page(cell(f"kb.live(lambda v=kb.slider({low}, {low}, {high}): np.zeros((2, 2)))").value)
    slider = page.screen.widgets.root.children[1].children[0]
    for end in (low, high - slider.step):
        assert len({format(v, slider.readout_format) for v in (end, end + slider.step)}) == 2


def test_a_loop_of_changes_sends_few_messages_and_ends_on_the_last(page, cell):
    cell("for n in range(3001):\n    view.set(gain=n / 4000)")
    slider = page.screen.widgets.root.children[1].children[0]
    descriptions = 0
    while slider.value != 0.75 or not page.received.empty():
        descriptions += page.received.get(timeout=60)[0]["type"] == "description"
    assert descriptions < 1000


def test_displaying_twice_and_after_closing(cell):
    first, second = cell(SOURCE).displays, cell("display(view)").displays
    assert first[0][WIDGET] == second[0][WIDGET]
    assert distance(second[1], 0.5) <= 1
    (update,) = cell("view.set(gain=1); view.snapshot(); view.close()").displays
    assert distance(update, 1) <= 1
    (closed,) = cell("view").displays
    assert "closed" in closed["text/plain"] and WIDGET not in closed


def test_a_name_stays_text_in_the_still(cell):
    source = SOURCE.replace("view = ", """ramp.__name__ = '"><script>'\nview = """)
    _, still = cell(source).displays
    assert "<script>" in still["text/plain"] and "<script>" not in still["text/html"]


def test_a_large_still_is_a_jpeg(cell):
    source = "kb.live(lambda: np.random.default_rng(0).random((400, 600, 3)))"
    assert set(cell(source).displays[1]) == {"text/plain", "text/html", "image/jpeg"}


def test_a_terminal_gets_text(shell, bare_cell):
    shell.display_formatter.active_types = ["text/plain"]
    bare_cell("%load_ext kernelbook\nimport numpy as np")
    outcome = bare_cell(SOURCE)
    assert "<live view of ramp" in outcome.stdout and not outcome.displays


def test_a_hundred_reruns_leave_nothing(cell, shell):
    from kernelbook.notebook._viewer_widgets import Canvas

    def canvases():
        gc.collect()
        return {each for each in gc.get_objects() if issubclass(type(each), Canvas)}

    interruptibly(int)  # Starts the compilers' thread, which lasts.
    before, threads, of_other_tests = census(), threading.active_count(), canvases()
    for _ in range(100):
        assert shell.run_cell(SOURCE, cell_id="the same").success
        Page(shell.user_ns["view"]).say({"type": "present", "keepsStill": True, "visible": True})
    assert len(census()[0] - before[0]) <= 12
    cell("view.close()")
    assert census() == before and threading.active_count() <= threads
    assert canvases() == of_other_tests


def test_redefined_controls_replace_their_widgets(cell):
    before = census()
    page = Page(cell(SOURCE).value)
    page.next("description")
    cell("def ramp(other=kb.slider(1, 0, 3)):\n    return np.ones((4, 8))")
    cell("view.snapshot();")
    assert list(page.next("description")["controls"]) == ["other"]
    cell("view.close()")
    assert census() == before


def test_under_nbclient_there_is_a_still_and_nothing_renders(needs, tmp_path, monkeypatch):
    needs("nbclient", "ipykernel", "nbconvert")
    import nbformat
    from nbclient import NotebookClient
    from nbconvert import MarkdownExporter

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("KERNELBOOK_BACKEND", "cpu")
    sources = [
        "import time\nimport kernelbook as kb\nimport numpy as np",
        SOURCE.replace("ramp(gain", "ramp(time, gain"),
        "time.sleep(0.5)\nassert (view.stats.frames, view.stats.sent) == (1, 0), view.stats",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    NotebookClient(notebook, timeout=120, kernel_name="python3").execute()
    widget, still = notebook.cells[1].outputs
    assert WIDGET in widget.data and distance(still.data, 0.5) <= 1
    text, resources = MarkdownExporter().from_notebook_node(notebook)
    assert "data:image/png" in text or resources["outputs"]
