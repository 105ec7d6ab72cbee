"""A live scene and a preview in JupyterLab."""

import numpy as np

from tests.browser.lab import what_is_missing
from tests.browser.test_viewer import Busy, comes_to_rest
from tests.browser.viewer import Viewer, decoded, until

if not what_is_missing():
    from playwright.sync_api import expect

LOAD = """
    %load_ext kernelbook
    import ipywidgets, os, time

    scene = kb.Scene.cornell_box()
"""
REPAINT = """
    scene.set_material(4, (0.05, 0.05, 0.6))
    open("{0}.began", "w").close()
    while not os.path.exists("{0}.end"):
        time.sleep(0.02)
"""
RED, GREEN, BLUE = range(3)


def share(pixels, channel):
    """Of the picture, in which this channel is much the brightest."""
    others = np.delete(pixels, channel, axis=2).max(axis=2)
    return (pixels[..., channel] > 1.4 * others + 10).mean()


def grain(pixels):
    return np.abs(np.diff(pixels, axis=1)).mean()


def test_orbiting_a_live_scene(lab):
    notebook = lab.notebook(LOAD, "view = kb.live(scene, size=(96, 96), spp=64)\nview", "")
    notebook.run(0, 1)
    viewer = Viewer(notebook, 1)
    clock = viewer.root.locator(".kb-clock")
    expect(clock).to_have_text("64 of 64 spp")
    comes_to_rest(notebook)
    ahead = viewer.pixels()

    viewer.button("Pause").click()
    viewer.drag((0.5, 0.5), (0.62, 0.5))
    notebook.wait_for_python("abs(view.camera.position.x + 1.436) < 0.05")  # 3.9 sin(0.12 π)
    until(lab.page, lambda: share(viewer.pixels(), GREEN) > 1.3 * share(ahead, GREEN))
    comes_to_rest(notebook)
    noisy = viewer.pixels()
    viewer.button("Play").click()
    expect(clock).to_have_text("64 of 64 spp")
    comes_to_rest(notebook)
    refined = viewer.pixels()
    assert grain(refined) < 0.8 * grain(noisy)

    viewer.button("Pause").click()
    assert viewer.drag_slider("exposure", 0.65) > 1
    until(lab.page, lambda: viewer.pixels().mean() > 1.3 * refined.mean())
    assert notebook.python("view.stats.samples") == 64

    viewer.button("Reset the camera").click()
    with Busy(notebook, 2, REPAINT):
        until(lab.page, lambda: share(viewer.pixels(), BLUE) > 0.03)
    assert not [error for error in lab.errors if "blob:" in error]


def test_a_preview_steers_the_traced_view(lab):
    source = "preview = kb.preview(scene, (192, 192), boxes=0, traced=True, spp=8)\npreview"
    notebook = lab.notebook(LOAD, source)
    notebook.run(0, 1)
    viewer, canvas = Viewer(notebook, 1), notebook.cell(1).locator("canvas:not(.kb-picture)")

    def drawn():
        return decoded(canvas.screenshot())

    ahead = until(lab.page, drawn, lambda pixels: share(pixels, RED) > 0.05)
    assert share(ahead[:, :96], GREEN) == share(ahead[:, 96:], RED) == 0
    assert (ahead[..., BLUE] - ahead[..., RED] > 60).mean() > 0.005  # The boxes' lines.

    box = canvas.bounding_box()
    lab.page.mouse.move(box["x"] + 90, box["y"] + 90)
    lab.page.mouse.down()
    lab.page.mouse.move(box["x"] + 102, box["y"] + 90, steps=3)
    lab.page.mouse.up()
    notebook.wait_for_python("abs(preview.view.camera.position.x + 1.492) < 0.05")  # 3.9 sin(π/8)
    green = share(drawn(), GREEN)
    assert green > 1.3 * share(ahead, GREEN)
    until(lab.page, lambda: abs(share(viewer.pixels(), GREEN) / green - 1) < 0.4)

    notebook.edit(1, "pass")
    notebook.run(1)
    assert notebook.python("len(ipywidgets.widgets.widget._instances)") == 0
    assert not lab.errors
