"""The JupyterLab extension: highlighting, error marks, the backend picker and the panel."""

import re

import pytest

expect = pytest.importorskip("playwright.sync_api").expect

LOAD = "%load_ext kernelbook"
WGSL = """
@group(0) @binding(0) var<storage, read_write> data: array<f32>;
/* outer /* inner */ still */
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    data[id.x] = sqrt(2.5f);  // done
}"""
CUDA = """
#include <cuda_fp16.h>
extern "C" __global__ void scale(float* data) {
    data[threadIdx.x] *= 0x10u;  // done
}"""
HELPER = """

def helper(x):
    return x + missing_name
"""
CALLER = """%%gpu
@kb.kernel
def k(a: Array[f32]):
    a[index()] = helper(1.0)
k[1](kb.zeros(1))"""

_HAS_COLOUR = """([cell, text, variable]) => {
    const probe = cell.appendChild(document.createElement('i'));
    probe.style.color = `var(--jp-mirror-editor-${variable}-color)`;
    const colour = getComputedStyle(probe).color;
    probe.remove();
    return [...cell.querySelectorAll('.cm-line span')].some(
        span => span.textContent === text && getComputedStyle(span).color === colour);
}"""


@pytest.fixture(autouse=True)
def _no_script_errors(lab):
    yield
    lab.page.evaluate("jupyterapp.shell.collapseRight()")
    assert not [error for error in lab.errors if "extensions/kernelbook" in error]


def expect_colours(cell, **texts):
    """Each text is one token, in the theme's colour of that name."""
    for variable, text in texts.items():
        arguments = [cell.element_handle(), text, variable.replace("_", "-")]
        cell.page.wait_for_function(_HAS_COLOUR, arg=arguments)


def marks(cell):
    return cell.locator(".kb-lab-error-span")


def expect_marked(cell, text):
    expect(marks(cell).first).to_be_visible()
    assert "".join(marks(cell).all_text_contents()) == text


def picker(lab):
    return lab.page.locator(".kb-lab-picker")


def test_cells_are_highlighted_in_their_language(lab):
    python = f'%%gpu # --lang cuda\ntext = """{WGSL}\n"""\nimport this'
    notebook = lab.notebook("%%gpu" + WGSL, "%%gpu -b cuda" + CUDA, python)
    for theme in ("light", "dark"):
        lab.set_theme(theme)
        wgsl, cuda = notebook.cell(0), notebook.cell(1)
        expect_colours(wgsl, keyword="fn", meta="@compute", variable_2="vec3u", builtin="sqrt")
        expect_colours(wgsl, number="2.5f", comment="/* outer /* inner */ still */")
        expect_colours(cuda, keyword="__global__", builtin="threadIdx", comment="// done")
        expect_colours(notebook.cell(2), keyword="import")


def test_the_language_follows_the_typing(lab):
    cell = lab.notebook("%%gpu\nlet x = a // lambda").cell(0)
    expect_colours(cell, keyword="lambda")
    cell.locator(".cm-line").first.click()
    lab.page.keyboard.type(" --lang=WGSL")
    expect_colours(cell, keyword="let", comment="// lambda")
    lab.page.keyboard.press("Control+End")
    lab.page.keyboard.press("Control+/")
    expect_colours(cell, comment="// let x = a // lambda")
    lab.page.keyboard.press("Control+a")
    lab.page.keyboard.type("let x = a // lambda")
    expect_colours(cell, keyword="lambda")


def test_an_error_is_marked_in_the_helper_until_it_is_edited_or_run(lab):
    notebook = lab.notebook(LOAD, "", CALLER)
    notebook.script("panel.model.cells.get(1).sharedModel.setSource(argument)", HELPER)
    helper = notebook.cell(1)
    notebook.run(0, 1)
    notebook.run(2, fails=True)
    expect_marked(helper, "missing_name")
    expect(helper.locator(".kb-lab-error-message")).to_contain_text("missing_name")
    expect(marks(notebook.cell(2))).to_have_count(0)

    notebook.run(1)
    expect(marks(helper)).to_have_count(0)
    notebook.run(2, fails=True)
    expect_marked(helper, "missing_name")
    lab.command("notebook:clear-cell-output")
    expect(marks(helper)).to_have_count(0)

    notebook.run(2, fails=True)
    helper.locator(".cm-line").first.click()
    expect_marked(helper, "missing_name")
    lab.page.keyboard.type("# edited")
    expect(marks(helper)).to_have_count(0)
    notebook.run(2, fails=True)  # It still names that cell, which no longer shows what ran.
    expect(marks(helper)).to_have_count(0)


def test_the_marked_span_is_the_one_that_the_carets_mean(lab):
    terms = " + ".join(["1.0"] * 40)
    notebook = lab.notebook(LOAD, "")
    notebook.run(0)
    for line, span in [
        ("a[0] = a[5] + 1", "a[5]"),
        ("print('日本😀é <b>',\tnowhere)", "nowhere"),
        (f"a[0] = {terms} + nowhere + {terms}", "nowhere"),
    ]:
        notebook.edit(1, CALLER.replace("a[index()] = helper(1.0)", line))
        notebook.run(1, fails=True)
        expect_marked(notebook.cell(1), span)


def test_a_live_views_error_is_marked_until_the_helper_is_mended(lab):
    good = "def helper(x):\n    return x"
    live = """
        %%gpu --live 16x16
        @kb.kernel
        def k(image: Image):
            image[index()] = vec4(helper(1.0))
    """
    notebook = lab.notebook(LOAD, good, live)
    notebook.run(0, 1, 2)
    expect(notebook.cell(2).locator("canvas").first).to_be_visible()
    notebook.edit(1, HELPER)
    notebook.run(1)
    expect_marked(notebook.cell(1), "missing_name")
    notebook.edit(1, good)
    notebook.run(1)
    expect(marks(notebook.cell(1))).to_have_count(0)


def test_a_views_error_is_marked_as_text(lab):
    notebook = lab.notebook("first = 1\nsecond = 2", "print('a view')")
    notebook.run(0, 1)
    cell, view = notebook.cell(0), notebook.cell(1).locator(".jp-OutputArea-output")

    def report(detail):
        view.evaluate(
            "(node, detail) => node.dispatchEvent("
            "new CustomEvent('kernelbook:error', {bubbles: true, detail}))",
            detail,
        )

    message = "<img src=x> is wrong\n  Cell In[1], line 2\n    second = 2\n    ^^^^^^\nMend it."
    for clearing in ({"message": None}, None, {"message": message.replace("= 2", "= 3")}):
        report({"message": message})
        expect_marked(cell, "second")
        expect(cell.locator(".kb-lab-error-message")).to_have_text("<img src=x> is wrong Mend it.")
        report(clearing)
        expect(marks(cell)).to_have_count(0)


def test_the_picker_follows_the_kernel_and_chooses_from_the_keyboard(lab, tmp_path):
    gate = tmp_path / "gate"
    wait = f"import os, time\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.02)"
    notebook = lab.notebook(LOAD, "%gpu use debug", wait)
    expect(picker(lab)).to_be_hidden()
    notebook.run(0)
    expect(picker(lab)).to_have_text("cpu")
    notebook.run(1)
    expect(picker(lab)).to_have_text("debug")

    traces = "[sorted(globals()), In, get_ipython().execution_count]"
    before = notebook.python(traces)
    picker(lab).press("Enter")
    expect(lab.page.locator(".kb-lab-menu .lm-mod-toggled")).to_contain_text("debug")
    lab.page.keyboard.press("ArrowUp")
    lab.page.keyboard.press("Enter")
    expect(picker(lab)).to_have_text("cpu")
    expect(picker(lab)).to_be_focused()
    assert notebook.python("kb.device().backend") == "cpu"
    assert notebook.python(traces) == before

    notebook.start(2)
    picker(lab).click()
    lab.page.locator(".kb-lab-menu").get_by_text("debug:").click()
    expect(picker(lab)).to_have_text("cpu → debug")
    gate.touch()
    expect(picker(lab)).to_have_text("debug")

    notebook.reload()
    expect(picker(lab)).to_have_text("debug")
    notebook.script("await panel.sessionContext.restartKernel()")
    expect(picker(lab)).to_be_hidden()
    notebook.run(0)
    expect(picker(lab)).to_have_text("cpu")


def test_the_panel_shows_the_active_notebooks_devices_and_memory(lab):
    allocate = "field = kb.zeros((512, 512))\nglobals()['<b>x</b>'] = kb.zeros(256)"
    lab.close_notebooks()  # For a kernel that has not imported kernelbook.
    notebook = lab.notebook("import kernelbook as kb", allocate, "field.free()")
    panel = lab.page.locator(".kb-lab-panel")
    lab.command("kernelbook:show-devices")
    expect(panel).to_contain_text("%load_ext kernelbook")
    assert not notebook.python("'kernelbook' in __import__('sys').modules")

    notebook.run(0)
    expect(panel.get_by_role("radio", name=re.compile("^cpu"))).to_be_checked()
    expect(panel).to_contain_text("ROCm")
    notebook.run(1)
    rows = ["fieldfloat32 (512, 512)1.0 MiB", "<b>x</b>float32 (256,)1.0 KiB"]
    expect(panel.locator("tr")).to_have_text(rows)
    notebook.run(2)
    expect(panel).to_contain_text("1 array, 1.0 KiB")
    panel.get_by_role("radio", name=re.compile("^debug")).click()
    expect(picker(lab)).to_have_text("debug")

    lab.notebook("")
    expect(panel).to_contain_text("%load_ext kernelbook")
    expect(picker(lab)).to_be_hidden()
    lab.command("docmanager:open", path=notebook.path.name)
    expect(panel).to_contain_text("1 array, 1.0 KiB")
    assert "No such comm" not in lab.server.log


def test_nothing_is_asked_for_what_is_hidden(lab):
    notebook = lab.notebook(LOAD, "1")
    notebook.run(0)
    expect(picker(lab)).to_have_text("cpu")
    notebook.script("""
        panel.sessionContext.session.kernel.anyMessage.connect((_, {msg, direction}) => {
            if (direction === 'send' && msg.header.msg_type.startsWith('comm')) {
                window.asked?.push(...msg.content.data?.report ?? ['anything']);
            }
        });
    """)

    def asked_by_a_cell():
        notebook.python("0")  # Earlier questions are answered by now.
        notebook.script("window.asked = []")
        notebook.run(1)
        notebook.python("0")
        return set(notebook.script("return window.asked"))

    assert asked_by_a_cell() == {"default"}
    lab.command("statusbar:toggle")
    try:
        expect(picker(lab)).to_be_hidden()
        assert asked_by_a_cell() == set()
        lab.command("kernelbook:choose-backend")
        lab.page.locator(".kb-lab-menu").get_by_text("debug:").click()
        notebook.wait_for_python("kb.device().backend == 'debug'")
    finally:
        lab.command("statusbar:toggle")
    expect(picker(lab)).to_have_text("debug")


def test_a_still_of_the_tour_gives_way_to_the_real_output(lab):
    notebook = lab.notebook("6 * 7")
    notebook.script(
        "panel.model.sharedModel.addCell({cell_type: 'markdown', source: argument});"
        "panel.content.widgets[1].rendered = true",
        '![42](stills/none.png "Output of the cell above")\n\nIt multiplies.',
    )
    still, prose = (notebook.cell(1).locator("p").nth(n) for n in (0, 1))
    expect(still).to_be_visible()
    notebook.run(0)
    expect(still).to_be_hidden()
    expect(prose).to_be_visible()


def test_tab_completes_a_backend(lab):
    notebook = lab.notebook(LOAD, "%%gpu -b cpu,vul")
    notebook.run(0)
    notebook.cell(1).locator(".cm-line").click()
    lab.page.keyboard.press("Tab")
    lab.page.locator(".jp-Completer-item", has_text="vulkan").click()
    expect(notebook.cell(1).locator(".cm-line")).to_have_text("%%gpu -b cpu,vulkan")
