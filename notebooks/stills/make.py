"""Makes the notebooks' stills again, from their real output in JupyterLab.

    python -m notebooks.stills.make [NUMBER ...]

It needs the `test` and `cluster` extras, PyTorch and Chromium. A still is named at the top of the
Markdown cell under its code: a `.jpg` for a picture, and a `.png` for text or a chart.
"""

import io
import json
import re
import sys
from contextlib import suppress
from pathlib import Path

from PIL import Image, ImageOps
from playwright.sync_api import expect

from tests.browser.lab import chromium, jupyter_lab

FOLDER = Path(__file__).parent
STILL = re.compile(r"!\[.*?\]\(stills/(\S+)")
LARGEST_PICTURE = 520, 400
MOST_BYTES = 40_000
UPDATES_OF_A_VIEW = 30
# A view's frame rate says more about the machine than about the notebook.
OUTPUTS_ALONE = """
    .kb-figures { opacity: 0 }
    .jp-OutputPrompt, .jp-OutputArea-promptOverlay, .jp-cell-toolbar { display: none !important }
    .jp-OutputArea { max-height: none !important }
"""


def let_it_play(view):
    clock = view.locator(".kb-clock")
    with suppress(AssertionError):  # A scene stops by itself.
        for _ in range(UPDATES_OF_A_VIEW):
            expect(clock).not_to_have_text(clock.inner_text(), timeout=8000)
    if (pause := view.get_by_role("button", name="Pause")).is_visible():
        pause.evaluate("button => button.click()")  # Which brings a picture at full size.
        view.page.wait_for_timeout(2000)


def screenshot(notebook, index):
    cell, outputs = notebook.cell(index), notebook.outputs(index)
    area = cell.locator(".jp-OutputArea")
    area.evaluate("area => area.scrollIntoView({block: 'center'})")
    kinds = {kind for output in outputs for kind in output.get("data", ())}
    if any("widget" in kind for kind in kinds):
        area.locator("canvas, .kb-dashboard").first.wait_for()
    if any("plotly" in kind for kind in kinds):
        area.locator(".main-svg").first.wait_for()
    if area.locator(".kb-view").count():
        let_it_play(area.locator(".kb-view"))
    notebook.page.wait_for_timeout(500)
    area.evaluate("area => area.scrollIntoView({block: 'center'})")
    # Text above a picture would be too small to read, or say where a temporary file is.
    is_picture = any(kind.startswith("image/") for kind in outputs[-1].get("data", ()))
    if is_picture and not area.locator("canvas, .main-svg").count():
        area = area.locator("img").last
    return Image.open(io.BytesIO(area.screenshot())).convert("RGB")


def save(image, path):
    image = image.crop(ImageOps.invert(image).getbbox())
    if path.suffix == ".jpg":
        image.thumbnail(LARGEST_PICTURE, Image.Resampling.LANCZOS)
        for quality in range(65, 0, -10):
            image.save(path, quality=quality, optimize=True)
            if path.stat().st_size <= MOST_BYTES:
                break
    else:
        image = ImageOps.expand(image, 6, "white")
        image.quantize(48, Image.Quantize.FASTOCTREE).save(path, optimize=True)
    print(f"{path.name}: {image.width}×{image.height}, {path.stat().st_size / 1000:.0f} kB")


def make_stills(lab, path):
    sources, failing, stills = [], set(), {}
    for cell in json.loads(path.read_bytes())["cells"]:
        if cell["cell_type"] == "code":
            if "raises-exception" in cell["metadata"].get("tags", ()):
                failing.add(len(sources))
            sources.append("".join(cell["source"]))
        elif named := STILL.match("".join(cell["source"])):
            stills[len(sources) - 1] = FOLDER / named[1]
    notebook = lab.notebook(*sources)
    for index in range(max(stills) + 1):
        notebook.run(index, fails=index in failing)
        if index in stills:
            save(screenshot(notebook, index), stills[index])
            notebook.script("panel.model.cells.get(argument).outputs.clear()", index)
    lab.close_notebooks()


def main(numbers):
    with chromium() as browser, jupyter_lab() as server:
        lab = server.open(browser, viewport={"width": 1150, "height": 1500})
        lab.page.add_style_tag(content=OUTPUTS_ALONE)
        for path in sorted(FOLDER.parent.glob("*.ipynb")):
            if not numbers or int(path.name[:2]) in numbers:
                make_stills(lab, path)


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]])
