"""`%gpu dashboard` in JupyterLab."""

import json
import re

import pytest

expect = pytest.importorskip("playwright.sync_api").expect

START = """
%load_ext kernelbook
import os, threading, time

@kb.kernel
def fill(a: Array[f32]):
    a[index()] = 1

a = kb.zeros(256)
%gpu dashboard
"""
UNTIL_TOLD = """
while not os.path.exists({flag!r}):
    with kb.span("<img src=x onerror=alert(1)>"):
        fill[a](a)
    time.sleep(0.01)
"""
THRICE = "for _ in range(3):\n    fill[a](a)"
DASHBOARD = "__import__('kernelbook.notebook._dashboard').notebook._dashboard._slots[get_ipython()]"
THREADS = "sum('dashboard' in thread.name for thread in threading.enumerate())"


@pytest.fixture(autouse=True)
def _no_script_errors(lab):
    yield
    assert not [error for error in lab.errors if "blob:" in error]


def figure(cell, table, name, heading):
    row = cell.get_by_role("table", name=table).locator("tbody tr", has_text=name)
    return row.locator(f'[data-heading="{heading}"]')


def launches(cell):
    return figure(cell, "Kernels", "fill", "launches")


def press(cell, name):
    cell.locator(".kb-dashboard > header").get_by_role("button", name=name).click()


def saved_launches(notebook):
    text = "".join(notebook.save()["cells"][0]["outputs"][-1]["data"]["text/plain"])
    return int(re.search(r"^fill +cpu +(\d+)", text, re.MULTILINE)[1])


def test_it_updates_and_obeys_while_another_cell_is_busy(lab, tmp_path):
    flag = tmp_path / "enough"
    notebook = lab.notebook(START, UNTIL_TOLD.format(flag=str(flag)))
    cell = notebook.cell(0)
    state = cell.locator(".kb-dashboard-state")
    notebook.run(0)
    expect(state).to_have_text("idle")
    expect(cell.locator(".kb-still")).to_be_hidden()
    notebook.start(1)
    try:
        expect(launches(cell)).to_have_text(re.compile(r"\d{2}"))
        expect(launches(cell)).not_to_have_text(launches(cell).inner_text())
        expect(state).to_have_text("live")
        expect(cell.locator(".kb-dashboard-device")).to_contain_text("1.0 KiB in use")
        expect(cell.locator(".kb-timeline canvas")).to_be_visible()

        press(cell, "Pause")
        expect(state).to_have_text("paused")
        press(cell, "Clear")
        expect(launches(cell)).to_have_count(0)
        press(cell, "Resume")
        expect(launches(cell)).to_be_visible()
        expect(cell.get_by_role("table", name="Compiles")).to_have_count(0)

        press(cell, "Stop")
        expect(cell.locator(".kb-dashboard")).to_have_count(0)
        expect(cell.locator(".kb-still")).to_be_visible()
        expect(cell.locator(".kb-still")).to_contain_text("stopped after")
        assert notebook.script("return panel.sessionContext.session.kernel.status") == "busy"
    finally:
        flag.touch()
    assert notebook.finish()
    assert notebook.python(THREADS) == 0 and notebook.outputs(1) == []
    notebook.wait_for_python("'kernelbook-viewer' not in get_ipython().kernel.comm_manager.comms")


def test_it_counts_unseen_survives_a_reload_and_leaves_its_totals_in_the_file(lab):
    notebook = lab.notebook(START, THRICE)
    notebook.run(0, 1)
    expect(launches(notebook.cell(0))).to_have_text("3")

    press(notebook.cell(0), "Pause")
    notebook.run(1)
    assert saved_launches(notebook) == 6
    expect(launches(notebook.cell(0))).to_have_text("3")
    press(notebook.cell(0), "Resume")
    expect(launches(notebook.cell(0))).to_have_text("6")

    notebook.script("panel.content.widgets[0].outputHidden = true")
    notebook.run(1)
    notebook.wait_for_python(f"not {DASHBOARD}.dashboard._pacing._is_wanted")
    notebook.script("panel.content.widgets[0].outputHidden = false")
    expect(launches(notebook.cell(0))).to_have_text("9")

    notebook.reload()
    expect(launches(notebook.cell(0))).to_have_text("9")
    notebook.run(1)
    expect(launches(notebook.cell(0))).to_have_text("12")
    assert saved_launches(notebook) == 12
    assert len(json.dumps(notebook.save())) < 20_000

    lab.close_notebooks(keep_kernel=True)
    cell = lab.open_notebook(notebook.path).cell(0)
    expect(cell.get_by_role("row", name=re.compile(r"^fill cpu 12 "))).to_be_visible()


def test_it_lists_a_live_view_and_gives_way_to_another_dashboard(lab):
    view = """
        @kb.kernel
        def glow(image: Image, time: f32):
            i, j = index()
            image[i, j] = vec4(fract(time))
        display(kb.live(glow, size=(400, 8)))
        %gpu dashboard
    """
    notebook = lab.notebook(START, view)
    notebook.run(0)
    expect(notebook.cell(0).locator(".kb-dashboard")).to_be_visible()
    notebook.run(1)
    first, second = notebook.cell(0), notebook.cell(1)
    expect(first.locator(".kb-still")).to_contain_text("stopped after")
    expect(first.locator(".kb-dashboard")).to_have_count(0)
    notebook.script("panel.content.widgets[0].hide()")  # Which leaves room for both outputs.
    expect(figure(second, "Live views", "glow", "frames/s")).to_have_text(re.compile(r"\d"))
    expect(figure(second, "Kernels", "glow", "launches")).to_have_text(re.compile(r"\d{2}"))
    assert notebook.python(THREADS) == 1
