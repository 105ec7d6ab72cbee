"""Line counts in the editor's gutter."""

import pytest

expect = pytest.importorskip("playwright.sync_api").expect

SHOW = """
def show(*lines):
    keys = "cell", "line", "text", "executions", "bytes", "lanes"
    lines = [dict(zip(keys, each)) if isinstance(each, tuple) else each for each in lines]
    display({"text/plain": "a profile"}, raw=True, metadata={"kernelbook": {"lines": lines}})
"""
HELPER = """
def helper(x):
    y = x + 1
    return y
"""
PROFILED = """
a = 1
show(
    ("In[2]", 2, "    y = x + 1", 1_234_567, 4096, 0.25),
    ("In[2]", 3, "    return y", 1, 0, None),
    ("In[3]", 1, "a = 1", 5000, 0, 1.0),
)
"""
_ROWS = """cell => [...cell.querySelectorAll('.kb-lab-heat')].map(marker => {
    const box = marker.getBoundingClientRect(), middle = box.top + box.height / 2;
    const line = [...cell.querySelectorAll('.cm-line')].find(
        line => line.getBoundingClientRect().bottom > middle);
    return [marker.textContent, line.textContent];
})"""


@pytest.fixture(autouse=True)
def _no_script_errors(lab):
    yield
    assert not [error for error in lab.errors if "extensions/kernelbook" in error]


def expect_counts(cell, *rows):
    """Each is a count, and the text of the line that it is drawn beside."""
    expect(cell.locator(".kb-lab-heat")).to_have_text([count for count, _ in rows])
    expect(cell.locator(".cm-gutters")).to_have_count(1 if rows else 0)
    assert cell.evaluate(_ROWS) == [list(row) for row in rows]


def test_counts_stand_beside_their_lines_until_an_edit_and_return_in_a_reopened_notebook(lab):
    notebook = lab.notebook(SHOW, HELPER, PROFILED)
    notebook.run(0, 1, 2)
    for is_reopened in (False, True):
        if is_reopened:
            notebook.save()
            lab.close_notebooks(keep_kernel=True)
            notebook = lab.open_notebook(notebook.path)
        expect_counts(notebook.cell(1), ("1.23M", "    y = x + 1"), ("1", "    return y"))
        expect_counts(notebook.cell(2), ("5k", "a = 1"))
        expect_counts(notebook.cell(0))

    hot, cold = (notebook.cell(1).locator(".kb-lab-heat").nth(n) for n in (0, 1))
    for words in ("1,234,567 times", "4,096 bytes", "25% of lanes", "counts", "not times"):
        assert words in hot.get_attribute("title")
    assert "lanes" not in cold.get_attribute("title")
    expect(hot.locator("[data-lanes=few]")).to_be_visible()
    expect(cold.locator("[data-lanes]")).to_have_count(0)
    background = "marker => getComputedStyle(marker).backgroundColor"
    assert hot.evaluate(background) != cold.evaluate(background)

    notebook.cell(1).locator(".cm-line").first.click()
    lab.page.keyboard.type("  # edited")
    expect_counts(notebook.cell(1))
    expect_counts(notebook.cell(2), ("5k", "a = 1"))

    notebook.script("panel.content.activeCellIndex = 2")
    lab.command("notebook:clear-cell-output")
    expect_counts(notebook.cell(2))


def test_the_latest_profile_wins_and_only_on_matching_text(lab):
    first = 'show(("In[2]", 2, "    y = x + 1", 10, 0, None))'
    notebook = lab.notebook(SHOW, HELPER, first.replace("10", "20"), first)
    helper = notebook.cell(1)
    notebook.run(0, 1, 3)
    expect_counts(helper, ("10", "    y = x + 1"))
    notebook.run(2)
    expect_counts(helper, ("20", "    y = x + 1"))
    notebook.script("panel.model.sharedModel.deleteCell(2)")
    expect_counts(helper, ("10", "    y = x + 1"))

    notebook.edit(
        2,
        """
        show(("In[2]", 2, "    y = x + 2", 30, 0, None), ("In[2]", 3, "    return y", 30, 0, None))
        show(("In[2]", 99, "", 40, 0, None), ("In[77]", 1, "", 1, 0, 0), ("a.py", 1, "", 1, 0, 0))
        show(None, 5, {}, ("In[2]", 2.5, "", 1, 0, 0), ("In[2]", 3, "    return y", "<b>", 0, 0))
        show(("In[1]", 1, "def show(*lines):", 7, "many", "most"))
        """,
    )
    notebook.run(2)
    expect_counts(notebook.cell(0), ("7", "def show(*lines):"))
    expect_counts(helper)
    notebook.run(0)  # It has another count now.
    expect_counts(notebook.cell(0))
