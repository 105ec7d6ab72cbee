"""`--live`, and what running cells does to views."""

import threading

import pytest

import kernelbook as kb

SHADER = """%%gpu --live 4x2
@kb.kernel
def {name}(image: Image, time, base: f32, gain=kb.slider({default}, 0.0, 4.0)):
    image[index()] = vec4(base * gain * {factor})
"""


def shader(name="shade", default=1.0, factor=1):
    return SHADER.format(name=name, default=default, factor=factor)


def level(view):
    return view.snapshot()[0, 0, 0]


@pytest.fixture
def run(cell, shell):
    cell("base = 0.1; time = 'not for the kernel'")

    def run(text, cell_id=None, fails=False):
        result = shell.run_cell(text, store_history=True, cell_id=cell_id)
        assert result.success != fails
        return result.result

    return run


@pytest.mark.parametrize("cell_id", ["a", None])
def test_a_rerun_replaces_the_view_and_keeps_its_state(run, cell_id):
    first = run(shader(), cell_id)
    assert first.size == (4, 2)
    first.set(gain=2)
    for _ in range(30):
        first.step()
    memory = kb.device().memory().arrays
    run(shader(factor="missing"), cell_id, fails=True)
    second = run(shader(factor=2) if cell_id else shader(), cell_id)
    assert first.closed and kb.device().memory().arrays <= memory
    assert second.stats.time > 0.49 and level(second) == (102 if cell_id else 51)
    assert run(shader(default=3.0), cell_id).controls == {"gain": 3}


def test_a_renamed_kernel_inherits_too(run):
    run(shader(), "a").set(gain=2)
    assert run(shader("other"), "a").controls == {"gain": 2}


def test_cells_that_reuse_a_name_keep_their_own_views(run):
    first, second = run(shader(factor=2), "a"), run(shader(factor=4), "b")
    third = run("kb.live(shade, size=(1, 1), base=0.2)", "c")
    assert [level(view) for view in (first, second, third)] == [51, 102, 204]


def test_the_cell_that_imports_owns_its_views(bare_cell):
    text = "%load_ext kernelbook\nimport numpy as np\nkb.live(lambda: np.zeros((1, 1)))"
    first = bare_cell(text).value
    assert not bare_cell(text).value.closed and first.closed


def test_definitions_are_taken_up_between_cells_and_not_during_one(run, shell):
    run("A = 1; B = 1")
    view = run(shader(factor="(A + B)"), "a")
    levels = []

    def stream_a_frame():
        with view._player._turn:
            levels.append(int(view._player._advance().pixels()[0, 0, 0]))

    def look():
        thread = threading.Thread(target=stream_a_frame)
        thread.start()
        thread.join()

    shell.user_ns["look"] = look
    run("A = 2; look(); B = 2; look()")
    run("look()")
    assert levels == [51, 51, 102]


def test_an_error_names_the_cell_and_ends_with_its_cause(run, shell):
    run("def helper(): return 2")
    view = run(shader(factor="helper()"), "a")
    run("\ndef helper():\n    return [2]")
    with pytest.raises(kb.CompileError):
        view.snapshot()
    assert f"Cell In[{shell.execution_count - 1}], line 3" in view.stats.error
    run("def helper(): return 4")
    assert level(view) == 102 and view.stats.playing


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("%%gpu --live\nx = 1", "defines none"),
        ("%%gpu --live big\nx = 1", "1280x720"),
        ("%%gpu --live --grid 4\nx = 1", "keep one"),
        (shader().replace("4x2", "0x2"), "0 × 2"),
        (shader(), "needs an argument `base`"),
    ],
)
def test_mistakes(cell, text, phrase):
    shown = cell(text, fails=True).shown
    assert phrase in shown and "kernelbook/" not in shown


def test_a_variable_that_is_set_again_reaches_the_view(run):
    view = run(shader(factor=2), "a")
    run("base = 0.4")
    assert level(view) == 204


def test_a_callback_replaces_the_view_that_it_dropped(run):
    callback = run("lambda: kb.live(lambda: np.zeros((1, 1)))")
    dropped, kept, latest = callback()._player, callback(), callback()
    assert dropped.is_closed and not kept.closed and not latest.closed
