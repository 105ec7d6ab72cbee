"""A profile's display in JupyterLab, and as a page of its own."""

from dataclasses import replace

import numpy as np
import pytest

import kernelbook as kb
from kernelbook.profiler._data import LineCounts, ProfileData
from tests.browser.timeline import HOSTILE, Timeline, crowded, event, small
from tests.browser.viewer import until
from tests.profiler.samples import with_ranks

KERNEL = """
%load_ext kernelbook
import time

@kb.kernel
def mark(out: Array[f32]):
    i = index()
    if i % 4 == 0:
        out[i] = 1.0

out = kb.zeros(800, f32)
mark[800](out)
"""
PROFILED = """
%%gpu --profile-lines
with kb.span("<img src=x onerror=window.hacked=1>"):
    time.sleep(0.05)
mark[800](out)
1 / 0
"""
SMALL = "from tests.browser.timeline import small\ndisplay(kb.Profile._of(small()))"
OUTER, INNER, DEVICE = range(3)


def expect(locator):
    from playwright.sync_api import expect

    return expect(locator)


@pytest.fixture(scope="module")
def _plain_page(browser, tmp_path_factory):
    page, faults = browser.new_page(), []
    path = tmp_path_factory.mktemp("page") / "profile.html"
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
    yield page, path, faults
    page.close()


@pytest.fixture
def page_of(_plain_page):
    """Opens a saved page, which must raise nothing and ask for nothing."""
    page, path, faults = _plain_page
    faults.clear()
    page.set_viewport_size({"width": 1100, "height": 400})
    page.emulate_media(color_scheme="light")

    def show(data):
        kb.Profile._of(data).save(path)
        page.goto("about:blank")  # A reload would keep the scrolling.
        page.goto(path.as_uri())
        return Timeline(page)

    yield show
    assert not faults


def test_zooming_and_clicking_through_to_a_line_of_a_cell_that_failed(lab):
    notebook, page = lab.notebook(KERNEL, PROFILED), lab.page
    notebook.run(0)
    notebook.run(1, fails=True)
    timeline = Timeline(page, notebook.cell(1))
    expect(notebook.cell(1).locator(".kb-still")).to_be_hidden()
    # One thread in four stores four bytes.
    expect(timeline.line(8).locator(".kb-heat")).to_contain_text(["200", "800 B"])
    expect(timeline.root).to_contain_text("counts, not times")
    expect(timeline.line(1).locator(".kb-text")).to_have_text("%load_ext kernelbook")
    expect(notebook.cell(0).locator(".kb-lab-heat")).to_have_text(["800", "800", "200"])

    before = timeline.stretches(-1)[-1]
    timeline.point(before.mean(), -1)
    page.keyboard.down("Control")
    for _ in range(4):
        page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    expect(timeline.extent).to_contain_text(" of ")
    timeline.click(timeline.stretches(-1)[-1].mean(), -1)
    expect(timeline.details).to_contain_text("mark launch")
    expect(timeline.chosen).to_have_text("mark[800](out)")
    timeline.root.get_by_role("button", name="def mark").click()
    expect(timeline.root.locator(".kb-defining").last).to_contain_text("out[i] = 1.0")

    # To JupyterLab these keys would add a cell and delete one.
    for focused in (timeline.root.get_by_role("listbox"), timeline.canvas):
        timeline.root.get_by_role("button", name="Zoom in").click()
        page.keyboard.type("add")
        expect(timeline.extent).to_contain_text(" of ")
        focused.focus()
        page.keyboard.type("add0")
        expect(timeline.extent).not_to_contain_text(" of ")
    assert notebook.script("return panel.model.cells.length") == 2
    page.keyboard.press("Escape")
    page.keyboard.press("ArrowRight")
    expect(timeline.details).to_contain_text("<img src=x onerror=window.hacked=1> host")
    assert page.evaluate("window.hacked") is None
    assert not lab.errors


def test_reloading_exporting_and_reopening(lab):
    from nbconvert import HTMLExporter

    def shows_the_still(scope):
        image = scope.locator(".kb-still img")
        expect(image).to_be_visible()
        assert image.evaluate("image => image.decode().then(() => image.height)") > 80
        expect(scope.locator(".kb-still table")).to_contain_text("</script><img")
        assert image.page.evaluate("window.hacked") is None

    notebook = lab.notebook("%load_ext kernelbook", SMALL)
    notebook.run(0, 1, 1)
    notebook.reload()
    timeline = Timeline(lab.page, notebook.cell(1))
    timeline.click(0.15, INNER)
    expect(timeline.chosen).to_have_text("with kb.span('inner'):")

    assert timeline.ink() < 100
    lab.set_theme("dark")
    until(lab.page, lambda: timeline.ink() > 200)

    notebook.save()
    exported = lab.page.context.browser.new_page()
    exported.route("**/*", lambda route: route.abort())
    exported.set_content(HTMLExporter().from_filename(str(notebook.path))[0])
    shows_the_still(exported)
    exported.close()

    lab.close_notebooks(keep_kernel=True)
    notebook = lab.open_notebook(notebook.path)
    shows_the_still(notebook.cell(1))
    expect(notebook.cell(1).get_by_text("model not found")).to_be_hidden()


def test_the_mouse(page_of):
    timeline = page_of(small())
    page = timeline.page

    def inner_is_at(*shares):
        until(
            page, lambda: timeline.stretches(INNER), lambda at: np.allclose(at, shares, atol=0.01)
        )

    inner_is_at(0.1, 0.2)
    timeline.point(0.4, DEVICE)
    for words in ("blur", "200 ms on the device clock", "grid 4096", "4 GB", "20 GB/s"):
        expect(timeline.tooltip).to_contain_text(words)

    box = timeline.canvas.bounding_box()
    for y, shares, result in [(10, (0.05, 0.55), (0.1, 0.3)), (60, (0.5, 0.45), (0.05, 0.25))]:
        page.mouse.move(box["x"] + shares[0] * box["width"], box["y"] + y)
        page.mouse.down()
        page.mouse.move(box["x"] + shares[1] * box["width"], box["y"] + y, steps=3)
        page.mouse.up()
        inner_is_at(*result)
    page.mouse.wheel(-0.1 * box["width"], 0)
    inner_is_at(0.15, 0.35)

    page.mouse.wheel(0, 40)
    until(page, lambda: page.evaluate("scrollY"))
    inner_is_at(0.15, 0.35)


def test_a_page_follows_the_system_into_the_dark(page_of):
    timeline = page_of(small())
    assert timeline.bars() and timeline.ink() < 100
    timeline.page.emulate_media(color_scheme="dark")
    until(timeline.page, lambda: timeline.ink() > 200)


def test_an_instant_at_the_very_end_can_be_seen_and_clicked(page_of):
    timeline = page_of(ProfileData(1e6, [event("last", "download", 1e6, 0, 1)]))
    assert timeline.bars()[0][1].sum() >= 2
    timeline.click(timeline.stretches(0).mean(), 0)
    expect(timeline.details).to_contain_text("last download")


@pytest.mark.parametrize("means", ["wheel", "keys"])
def test_zooming_keeps_a_thin_span_in_its_place(page_of, means):
    timeline = page_of(small())
    page = timeline.page
    timeline.click(0.803, DEVICE)  # Two pixels beside it.
    if means == "keys":
        page.keyboard.type("w" * 8)
    else:
        page.keyboard.down("Control")
        for _ in range(11):
            page.mouse.wheel(0, -100)
        page.keyboard.up("Control")
    expect(timeline.extent).to_contain_text("3.91 ms of" if means == "keys" else "4.09 ms of")
    assert np.allclose(timeline.stretches(-1), [(0.8, 0.8)], atol=0.01)


def test_lines_spans_and_advice_lead_to_each_other(page_of):
    data = small()
    data.lines[0] = LineCounts(0, "In[1]", 4, 32, 0, 0, 32)  # Now most lanes idle, which is advice.
    timeline = page_of(data)
    heat = timeline.line(5).locator(".kb-heat")
    expect(heat).to_have_text(["2.05k", "8.19 kB", "25%"])
    expect(timeline.root).to_contain_text("1,234 events were dropped")
    timeline.line(5).click()
    expect(timeline.details).to_have_text("2 spans highlighted")
    assert len(timeline.bars()) == 1
    assert np.allclose(timeline.stretches(0), [(0.3, 0.5), (0.8, 0.8)], atol=0.01)

    timeline.canvas.focus()
    for key in ("ArrowRight", "ArrowRight", "f"):
        timeline.page.keyboard.press(key)
    expect(timeline.details).to_contain_text(HOSTILE[:55])
    expect(timeline.extent).to_contain_text("300 ms of 1 s")
    expect(timeline.chosen).to_have_text("# <b>x")
    assert timeline.page.locator("img").count() == 0

    timeline.root.get_by_role("list", name="Advice").get_by_role("button").first.click()
    expect(timeline.chosen).to_have_text("a[i] = 1")

    def source_is_beside():
        return timeline.line(1).bounding_box()["x"] > timeline.canvas.bounding_box()["width"]

    assert source_is_beside()
    timeline.page.set_viewport_size({"width": 500, "height": 800})
    assert not source_is_beside()


def test_an_empty_profile_and_a_crowded_one(page_of):
    expect(page_of(ProfileData()).details).to_contain_text("No compile, transfer, launch or span")

    timeline = page_of(crowded(100_000))
    expect(timeline.extent).to_contain_text("100,000 spans")
    assert np.allclose(timeline.stretches(1), [(0, 1)], atol=0.01)
    timeline.line(4).click()
    expect(timeline.details).to_have_text("80,000 spans highlighted")
    timeline.canvas.focus()
    timeline.page.keyboard.type("w" * 12)
    assert 10 < len(timeline.stretches(0)) < 60  # 100,000 spans / 4,096, and gaps between them.


@pytest.mark.parametrize("count", [4, 16])
def test_ranks_stand_beside_their_lanes(page_of, count):
    data = with_ranks(count)
    data.ranks[0] = replace(data.ranks[0], machine=HOSTILE)
    timeline = page_of(data)
    names = timeline.root.locator(".kb-group")
    expect(names).to_have_text(["notebook", *(f"rank {rank}" for rank in range(count))])
    # The notebook has one row. A rank has one for its host, and one for its device.
    for rank in (0, count - 1):
        work = 0.8 * (rank + 1) / count
        assert timeline.stretches(1 + 2 * rank) == pytest.approx(np.array([[work, 0.9]]), abs=0.01)
        assert timeline.stretches(2 + 2 * rank) == pytest.approx(np.array([[0, work]]), abs=0.01)
        _, height = timeline.point(0.85, 1 + 2 * rank)
        box = names.nth(1 + rank).bounding_box()
        assert box["y"] < height < box["y"] + box["height"]
    timeline.click(0.85, 3)
    expect(timeline.details).to_contain_text("allreduce communication · rank 1")
    expect(timeline.details).to_contain_text("8 kB")
    expect(timeline.chosen).to_have_text("kb.comm.allreduce(u)")
    timeline.root.get_by_role("button", name="allreduce").click()
    expect(timeline.details).to_have_text(f"{count} spans highlighted")
    rows = timeline.root.get_by_role("table", name="Time by rank").get_by_role("row")
    expect(rows).to_have_count(1 + count)
    expect(rows.nth(1)).to_contain_text("</script><img")
    assert timeline.page.evaluate("window.hacked") is None
