"""Completion, as a front end gets it. `|` is the cursor."""

import pytest
from IPython.core.completer import provisionalcompleter, rectify_completions

BACKENDS = {"cuda", "hip", "metal", "vulkan", "dx12", "gl", "cpu", "debug"}


@pytest.fixture
def complete(shell, cell, capsys):
    """The last words of the texts that the completions would leave before the cursor."""

    def run(marked, *, jedi=False):
        shell.Completer.use_jedi = jedi
        text, cursor = marked.replace("|", ""), marked.index("|")
        with provisionalcompleter():
            found = list(rectify_completions(text, shell.Completer.completions(text, cursor)))
        assert capsys.readouterr() == ("", "")  # IPython prints what a matcher raises.
        return {(text[: each.start] + each.text).split()[-1] for each in found}

    return run


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("%%gpu --ba|", {"--backend"}),
        ("\n%%gpu --t|\nx = 1", {"--timeit", "--threads"}),
        ("%%gpu --timeit --t|", {"--threads"}),
        ("%%gpu --l|", {"--lang", "--live"}),
        ("%%gpu --fast-| --timeit", {"--fast-math"}),
        ("%%gpu --grid (h, w) --un|", {"--unchecked"}),
        ("%%gpu --emit --ti|", {"--timeit"}),
        ("%%gpu -b |", {"auto", *BACKENDS}),
        ("%%gpu --backend c|", {"cuda", "cpu"}),
        ("%%gpu --backend=v|", {"--backend=vulkan"}),
        ("%%gpu -b cuda,c|", {"cuda,cpu"}),
        ("%%gpu --compare cpu, d|", {"debug", "dx12"}),
        ("%%gpu --emit |", {"ir", *BACKENDS}),
        ("%%gpu --lang |", {"python", "wgsl", "cuda"}),
        ("%gpu |", {"use", "memory", "log", "reset", "ranks", "dashboard"}),
        ("%gpu dashboard |", {"stop"}),
        ("x = 1\n%gpu me|", {"memory"}),
        ("%gpu use metal,v|", {"metal,vulkan"}),
        ("%gpu reset de|", {"debug"}),
    ],
)
def test_the_magics(complete, text, expected):
    assert complete(text) == expected


def test_only_flags_that_may_still_be_given_are_offered(complete):
    offered = complete("%%gpu -b cpu --groups 4 --timeit |")
    assert offered >= {"--emit", "--unchecked"}
    assert not offered & {"--backend", "--compare", "--grid", "--groups", "--timeit"}


@pytest.mark.parametrize(
    "text",
    ["%%gpu --threads |", "%%gpu --grid n -|", "%%gpu # |", "x\n%%gpu |", "%%gpus |", "%gpu x |"],
)
def test_no_flag_or_backend_where_none_can_stand(complete, text):
    assert not complete(text) & {"--timeit", "vulkan"}


@pytest.mark.parametrize(
    "text",
    [
        "%%gpu\ndef helper(x):\n    return smooths|",
        "%%gpu -d 'it'\ndef helper(x):\n    '''It's\nsmooth.'''\n\n    if x:\n\t\ty = 1 + smooths|",
        "@kb.kernel\ndef k(a):\n    for i in range(3):\n        a[i] = smooths|\nk[1](a)",
        "@kb.kernel(\n    group=64,\n)\ndef k(\n    a,\n):\n    x = smooths|",
        "@kb.struct\nclass S:\n    x: f32\n    def method(self):\n        return smooths|",
    ],
)
def test_built_ins_inside_kernel_code(complete, text):
    assert complete(text) == {"smoothstep"}


@pytest.mark.parametrize(
    "text",
    [
        "def plain():\n    smooths|",
        "@kb.kernel\ndef k(a):\n    pass\ndef plain():\n    smooths|",
        "%%gpu\ndef k(a):\n    pass\nsmooths|",
        "%%gpu\nfor i in range(3):\n    smooths|",
        "%%gpu\ndef k(a):\n    a.smooths|",
        "%%gpu\ndef k(a):\n    # smooths|",
        "%%gpu\ndef k(a):\n    print('a smooths|",
        "%%gpu --lang wgsl\ndef k(a):\n    smooths|",
    ],
)
def test_no_built_ins_elsewhere(complete, text):
    assert not any("smoothstep" in each for each in complete(text))


@pytest.mark.parametrize("jedi", [False, True])
def test_python_still_completes(complete, cell, jedi):
    cell("fraction = 0.5")
    assert complete("%%gpu -b cpu\nnp.linsp|", jedi=jedi) == {"np.linspace"}
    assert complete("%%gpu\ndef k(a):\n    x = frac|", jedi=jedi) == {"fract", "fraction"}
    assert complete("%%gpu --grid frac|", jedi=jedi) == {"fraction"}


def test_unloading_takes_it_away(complete, cell):
    cell("%unload_ext kernelbook")
    assert "--backend" not in complete("%%gpu --ba|")
