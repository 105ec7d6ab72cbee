"""The viewer in JupyterLab. Each test goes through several steps, as a notebook is slow to open."""

import base64
import re

import numpy as np
import pytest

from tests.browser.lab import what_is_missing
from tests.browser.throttle import throttle
from tests.browser.viewer import Viewer, decoded, until

if not what_is_missing():
    from playwright.sync_api import expect

LOAD = """
    %load_ext kernelbook
    import comm, ipywidgets, os, time
    import numpy as np

    def shade(x):
        return x
"""
RAMP = """
    @kb.kernel
    def ramp(image: Image, gain: f32 = kb.slider(1.0, 0, 1, step=0.01)):
        i, j = index()
        image[i, j] = vec4(gain * shade(j / 63), i / 31, (i + j) % 2, 1)

    view = kb.live(ramp, size=(64, 32))
    view
"""
COUNTER = """
    def count(frame):
        return np.full((16, 64), frame % 16 / 15)

    view = kb.live(count)
    view
"""
# It ends when the test makes the file, so whatever happens before that happens while it runs.
BUSY = """
    open("{0}.began", "w").close()
    while not os.path.exists("{0}.end"):
        time.sleep(0.02)
"""


def ramp(gain, shade=lambda x: x):
    i, j = np.mgrid[:32, :64]
    return np.dstack([gain * shade(j / 63), i / 31, (i + j) % 2])


@pytest.fixture
def lab(lab):
    yield lab
    assert not [error for error in lab.errors if "blob:" in error]  # Where anywidget puts us.


class Busy:
    def __init__(self, notebook, index, source=BUSY):
        self._notebook, self._index, self._source = notebook, index, source

    def __enter__(self):
        notebook = self._notebook
        notebook.edit(self._index, self._source.format(notebook.path.stem))
        notebook.start(self._index)
        until(notebook.page, notebook.path.with_suffix(".began").exists)

    def __exit__(self, *_):
        self._notebook.path.with_suffix(".end").touch()
        assert self._notebook.finish()


def subshells(notebook):
    return notebook.script("""
        const request = panel.sessionContext.session.kernel.requestListSubshell({});
        return (await request.done).content.subshell_id;
    """)


def saved_still(notebook, index):
    outputs = notebook.save()["cells"][index]["outputs"]
    return decoded(base64.b64decode(outputs[-1]["data"]["image/png"]))


def comes_to_rest(notebook):
    def frames_in_a_while():
        before = notebook.python("view.stats.frames")
        notebook.page.wait_for_timeout(500)
        return notebook.python("view.stats.frames") - before

    until(notebook.page, frames_in_a_while, lambda frames: frames == 0)


def test_editing_a_view(lab):
    notebook = lab.notebook(LOAD, RAMP, "def shade(x):\n    return 1 - x")
    notebook.run(0, 1)
    viewer = Viewer(notebook, 1)
    viewer.shows(ramp(1))
    expect(notebook.cell(1).locator(".kb-still")).to_be_hidden()
    gain = viewer.drag_slider("gain", 0.4)
    assert 0.3 < gain < 0.5
    viewer.shows(ramp(gain))

    notebook.edit(1, RAMP.replace("gain * shade", "gain * gain * shade"))
    notebook.run(1)
    viewer.shows(ramp(gain**2))
    expect(viewer.root.locator(".widget-readout")).to_have_text(f"{gain:.2f}")

    notebook.run(2)
    viewer.shows(ramp(gain**2, lambda x: 1 - x))

    lab.page.evaluate("""() => {
        window.announced = [];
        document.addEventListener('kernelbook:error', e => announced.push(e.detail.message));
    }""")
    notebook.edit(2, "def shade(x):\n    return x + missing  # <b>bold</b>")
    notebook.run(2)
    alert = viewer.root.get_by_role("alert")
    expect(alert).to_contain_text(re.compile(r"line 2.*x \+ missing  # <b>bold</b>", re.S))
    expect(viewer.button("Play")).to_be_visible()
    notebook.edit(2, "def shade(x):\n    return x * x")
    notebook.run(2)
    viewer.shows(ramp(gain**2, np.square))
    expect(alert).to_be_hidden()
    announced = lab.page.evaluate("announced")
    assert "missing" in announced[0] and announced[-1] is None

    notebook.python("view.close()")
    expect(notebook.cell(1).locator(".kb-still img")).to_be_visible()
    assert np.abs(saved_still(notebook, 1) - 255 * ramp(gain**2, np.square)).max() <= 1
    until(lab.page, lambda: subshells(notebook), lambda ids: ids == [])
    assert notebook.python("len(ipywidgets.widgets.widget._instances)") == 0
    targets = notebook.python("[c.target_name for c in comm.get_comm_manager().comms.values()]")
    assert not {"jupyter.widget", "kernelbook-viewer"} & set(targets)


def test_views_work_while_a_cell_is_busy(lab):
    notebook = lab.notebook(LOAD, RAMP, "first = view", COUNTER, "")
    lab.page.set_viewport_size({"width": 1280, "height": 1400})
    notebook.run(0, 1, 2, 3)
    still, moving = Viewer(notebook, 1), Viewer(notebook, 3)
    moving.moves()
    notebook.python("(seen := [], real := first._player.set_controls)[0]")
    spy = "lambda values: (seen.append(values['gain']), real(values))"
    notebook.python(f"setattr(first._player, 'set_controls', {spy})")
    # The page's messages must not pass for the end of a cell, or take its threads' output away.
    source = """
    ends = []
    get_ipython().events.register("post_execute", hook := lambda: ends.append(1))"""
    ending = """
    thread = __import__("threading").Thread(target=print, args=("cells ended:", len(ends)))
    thread.start()
    thread.join()
    get_ipython().events.unregister("post_execute", hook)"""
    with Busy(notebook, 4, source + BUSY + ending):
        moving.moves(10)
        gain = still.drag_slider("gain", 0.25)
        still.shows(ramp(gain))
        moving.button("Pause").click()
        expect(moving.button("Play")).to_be_visible()
        assert notebook.script("return panel.sessionContext.session.kernel.status") == "busy"
    lab.page.set_viewport_size({"width": 1280, "height": 900})
    seen = notebook.python("seen")
    assert seen == sorted(seen, reverse=True) and seen[-1] == pytest.approx(gain)
    expect(notebook.cell(4).locator(".jp-OutputArea")).to_have_text("cells ended: 0")


def test_a_kernel_without_subshells(lab):
    source = COUNTER.replace("(frame)", "(frame, gain=kb.slider(1.0, 0, 1, step=0.01))")
    notebook = lab.notebook(LOAD, source, "")
    notebook.script("""
        const { kernel } = panel.sessionContext.session;
        Object.defineProperty(kernel, 'supportsSubshells', { value: false });
    """)
    notebook.run(0, 1)
    viewer = Viewer(notebook, 1)
    viewer.moves()
    with Busy(notebook, 2):
        viewer.moves(5)
        gain = viewer.drag_slider("gain", 0.5)
        expect(viewer.root.locator(".kb-notice")).to_contain_text("until the running cell ends")
    notebook.wait_for_python(f"abs(view.controls['gain'] - {gain}) < 1e-6")
    viewer.moves()
    assert notebook.python("view._player.acknowledges_while_busy") is False

    # The server drops pictures like this when a cell floods it with output.
    notebook.python("setattr(view._player._screen, 'show', lambda *_: None)")
    comes_to_rest(notebook)
    notebook.python("delattr(view._player._screen, 'show')")
    viewer.moves(5)


def test_widgets_whose_modules_load_too_slowly_for_anywidget(lab):
    notebook = lab.notebook(LOAD, RAMP, "%%gpu --profile\nkb.zeros(1).numpy();")
    lab.page.evaluate("""() => {
        const timeout = (window.realTimeout = AbortSignal.timeout);
        AbortSignal.timeout = ms => {
            if (ms !== 2000) return timeout.call(AbortSignal, ms);
            return {addEventListener: (_, giveUp) => giveUp()};
        };
    }""")
    try:
        notebook.run(0, 1, 2)
        Viewer(notebook, 1).shows(ramp(1))
        expect(notebook.cell(2).locator(".kb-profile")).to_be_visible()
    finally:
        lab.page.evaluate("() => { AbortSignal.timeout = realTimeout }")
    assert any("Failed to initialize" in error for error in lab.errors)


def test_reloading_exporting_and_reopening(lab):
    from nbconvert import HTMLExporter

    notebook = lab.notebook(LOAD, RAMP, "")
    notebook.run(0, 1)
    viewer = Viewer(notebook, 1)
    gain = viewer.drag_slider("gain", 0.7)
    viewer.shows(ramp(gain))
    (subshell,) = subshells(notebook)

    notebook.reload()
    viewer = Viewer(notebook, 1)
    viewer.shows(ramp(gain))
    expect(viewer.root.locator(".widget-readout")).to_have_text(f"{gain:.2f}")
    with Busy(notebook, 2):
        gain = viewer.drag_slider("gain", 0.2)
        viewer.shows(ramp(gain))
    assert subshells(notebook) == [subshell]

    notebook.save()
    exported = lab.page.context.browser.new_page()
    exported.route("**/*", lambda route: route.abort())
    exported.set_content(HTMLExporter().from_filename(str(notebook.path))[0])
    image = exported.locator(".jp-OutputArea img")
    expect(image).to_be_visible()
    pixels = decoded(base64.b64decode(image.get_attribute("src").partition(",")[2]))
    exported.close()
    assert np.abs(pixels - 255 * ramp(gain)).max() <= 1

    lab.close_notebooks(keep_kernel=True)
    notebook = lab.open_notebook(notebook.path)
    expect(notebook.cell(1).locator(".kb-still img")).to_be_visible()
    complaint = notebook.cell(1).get_by_text("model not found")
    expect(complaint).to_be_attached()
    expect(complaint).to_be_hidden()


def test_a_view_out_of_sight_renders_nothing(lab):
    notebook = lab.notebook(LOAD, COUNTER, "view", "#\n" * 200 + "#")
    notebook.run(0, 1, 2)
    first, second = Viewer(notebook, 1), Viewer(notebook, 2)
    first.moves()
    second.moves()
    notebook.script("panel.model.cells.get(1).outputs.clear()")
    second.moves()

    scroll = "panel.content.outerNode.scrollTop = argument"
    notebook.script(scroll, 2000)
    comes_to_rest(notebook)
    notebook.script(scroll, 0)
    second.moves()

    hide = """hidden => {
        Object.defineProperty(document, 'hidden', { value: hidden, configurable: true });
        document.dispatchEvent(new Event('visibilitychange'));
    }"""
    lab.page.evaluate(hide, True)
    comes_to_rest(notebook)
    lab.page.evaluate(hide, False)
    second.moves()

    notebook.script("panel.model.cells.get(2).outputs.clear()")
    comes_to_rest(notebook)


def test_painting_with_the_mouse(lab):
    notebook = lab.notebook(
        LOAD,
        """
        @kb.kernel
        def paint(image: Image, mouse):
            i, j = index()
            if mouse.down and i32(mouse.x) == j and i32(mouse.y) == i:
                image[i, j] = vec4(2.5, 0.5, 0.25, 1)
                print("painted <i>", j, i)
            if i == 0 and j < 3:
                image[i, j] = vec4(sqrt(-1.0 - j), 0, 0, 1)

        kb.live(paint, size=(16, 8))
        """,
    )
    notebook.run(0, 1)
    viewer = Viewer(notebook, 1)
    assert viewer.canvas.evaluate("c => getComputedStyle(c).imageRendering") == "pixelated"
    expected = np.zeros((8, 16, 3))
    expected[0, :3] = 1, 0, 1
    for x, y in [(2, 5), (15, 7)]:
        lab.page.mouse.click(*viewer.place((x + 0.5) / 16, (y + 0.5) / 8))
        expected[y, x] = 1, 0.5, 0.25
        viewer.shows(expected)
    expect(viewer.root.locator(".kb-probe")).to_have_text(re.compile(r"x 15\s+y 7\s+2.5\s+0.5\s"))
    expect(viewer.root.locator(".kb-faults")).to_have_text("3 NaN")
    expect(viewer.root.get_by_role("log")).to_have_text("painted <i> 15 7")

    for key in ("ArrowUp", "ArrowLeft", "ArrowLeft", "Enter"):
        lab.page.keyboard.press(key)
    expected[6, 13] = 1, 0.5, 0.25
    viewer.shows(expected)

    with lab.page.expect_download() as download:
        viewer.button("Save as PNG").click()
    assert re.fullmatch(r"paint-\d+\.png", download.value.suggested_filename)
    assert np.abs(decoded(download.value.path().read_bytes()) - 255 * expected).max() <= 1

    notebook.script("await panel.sessionContext.shutdown()")
    expect(notebook.cell(1).locator(".kb-still img")).to_be_visible()
    assert np.abs(saved_still(notebook, 1) - 255 * expected).max() <= 1


def test_orbiting(lab):
    notebook = lab.notebook(
        LOAD,
        """
        @kb.kernel
        def eye(image: Image, camera=kb.Camera(vec3(0, 0, 2), vec3(0, 0, 0))):
            image[index()] = vec4(0.5 + camera.position / 8, 1)

        view = kb.live(eye, size=(64, 32))
        view
        """,
        "#\n" * 200 + "#",
    )
    notebook.run(0, 1)
    viewer = Viewer(notebook, 1)

    def is_at(*position):
        viewer.shows(0.5 + np.array(position) / 8, tolerance=2)

    is_at(0, 0, 2)
    scrolled = "return panel.content.outerNode.scrollTop"
    lab.page.mouse.move(*viewer.place(0.5, 0.9))
    lab.page.mouse.wheel(0, 40)
    until(lab.page, lambda: notebook.script(scrolled), lambda top: top == 40)

    viewer.drag((0.5, 0.5), (0.25, 0.5))  # Half the picture's height is a quarter of a turn.
    is_at(2, 0, 0)
    lab.page.mouse.wheel(0, 800 * np.log(1.5))
    is_at(3, 0, 0)
    assert notebook.script(scrolled) == 40
    viewer.drag((0.5, 0.25), (0.5, 0.75), "right")
    until(lab.page, lambda: viewer.pixels()[0, 0, 1], lambda green: green > 150)

    lab.page.keyboard.press("0")
    is_at(0, 0, 2)
    for _ in range(5):
        lab.page.keyboard.press("ArrowDown")
    is_at(0, 2 * np.sin(0.2 * np.pi), 2 * np.cos(0.2 * np.pi))

    viewer.button("Reset the camera").click()
    is_at(0, 0, 2)
    viewer.canvas.focus()
    touch = lab.page.context.new_cdp_session(lab.page)
    for kind, gap in [("touchStart", 0.1), ("touchMove", 0.15), ("touchMove", 0.2)]:
        fingers = [viewer.place(0.5 + side * gap, 0.5) for side in (-1, 1)]
        points = [{"x": x, "y": y} for x, y in fingers]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    is_at(0, 0, 1)


def test_keys_buttons_and_controls(lab):
    label = "<img src=x> $a$"
    notebook = lab.notebook(
        LOAD,
        f"""
        def flat(frame, level=kb.slider(3, 0, 10, label={label!r}), tint=kb.color(0, 0, 1),
                 lit=False, fine=kb.slider(0.123456, 0.1, 0.7, step=0.1)):
            return np.full((8, 32, 3), [frame % 16 / 15, level / 10, tint[2] * lit])

        view = kb.live(flat)
        view
        """,
        "for n in range(5000):\n    view.set(level=n % 10)",
    )
    notebook.run(0, 1)
    viewer, keys = Viewer(notebook, 1), lab.page.keyboard
    expect(viewer.root.locator(".kb-rate")).to_have_text(re.compile(r"\d fps"))
    expect(viewer.root.locator(".kb-kernel-time")).to_have_text(re.compile(r"kernel \d"))
    assert notebook.python("view.controls['fine']") == 0.123456

    lab.page.get_by_role("application", name="Live view of flat").click()
    keys.press("Space")
    expect(viewer.button("Play")).to_be_visible()
    keys.press("r")
    viewer.shows([0, 0.3, 0])
    keys.press(".")
    viewer.button("Step one frame").click()
    viewer.shows([2 / 15, 0.3, 0])

    def green_and_blue_become(*expected):
        def distance():
            return np.abs(viewer.pixels()[0, 0, 1:] - 255 * np.array(expected)).max()

        until(lab.page, distance, lambda value: value <= 1)

    viewer.slider(label).press("ArrowRight")
    viewer.root.get_by_role("checkbox", name="lit").press("Space")
    viewer.root.get_by_role("textbox", name="tint").fill("#000080")
    green_and_blue_become(0.4, 128 / 255)
    assert viewer.root.locator("img, mjx-container").count() == 0
    viewer.slider("fine").press("End")
    notebook.wait_for_python("view.controls['fine'] == 0.7")

    for target in (viewer.canvas, viewer.slider(label), viewer.button("Restart")):
        for key in "axddm":
            target.press(key)
    assert notebook.script("return [...panel.model.cells].map(c => c.type)") == ["code"] * 3

    viewer.canvas.press("f")
    lab.page.wait_for_function("document.fullscreenElement")
    assert viewer.canvas.bounding_box()["width"] == lab.page.evaluate("innerWidth")
    expect(viewer.slider(label)).to_be_in_viewport()
    viewer.button("Leave full screen").click()
    lab.page.wait_for_function("!document.fullscreenElement")

    notebook.run(2)
    expect(viewer.root.locator(".widget-readout").first).to_have_text("9")
    green_and_blue_become(0.9, 128 / 255)
    expect(viewer.root.locator(".kb-notice")).to_be_hidden()
    assert notebook.outputs(2) == []  # Not the server's warning of too many messages.

    notebook.script("await panel.sessionContext.restartKernel()")
    expect(notebook.cell(1).locator(".kb-still img")).to_be_visible()
    expect(viewer.canvas).to_be_hidden()


def test_a_second_page_on_a_slow_link(lab, server, browser):
    noise = """
        def noise(frame, gain=kb.slider(1.0, 0.5, 1, step=0.01)):
            return gain * np.random.default_rng(frame).random((200, 320, 3))

        view = kb.live(noise)
        view
    """
    near = lab.notebook(LOAD, noise)
    near.run(0, 1)
    near.save()
    with throttle(server.port) as proxy:
        other = server.open(browser, port=proxy.server_address[1])
        far = other.open_notebook(near.path)
        viewer = Viewer(far, 1)
        gain = Viewer(near, 1).drag_slider("gain", 0.5)
        expect(viewer.root.locator(".widget-readout")).to_have_text(f"{gain:.2f}")
        assert len(subshells(near)) == 1
        near.script("panel.model.cells.get(1).outputs.clear()")

        def width():
            return viewer.canvas.evaluate("canvas => canvas.width")

        proxy.bytes_a_second = 150_000
        until(other.page, width, lambda pixels: pixels < 320)
        assert viewer.canvas.bounding_box()["width"] == 320
        proxy.bytes_a_second = None
        until(other.page, width, lambda pixels: pixels == 320)
        other.page.goto("about:blank")
        comes_to_rest(near)
        other.close()
