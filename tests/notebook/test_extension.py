"""Loading the extension, and what a plain import does."""

import subprocess
import sys

import kernelbook as kb

FAULTY = """\
@kb.kernel
def faulty(a):
    a[index()] = nothing
faulty[1](kb.zeros(1))
"""


def test_it_binds_names_but_never_over_the_users(shell, bare_cell):
    bare_cell("Image = 'mine'; f32 = None")
    bare_cell("%load_ext kernelbook")
    names = shell.user_ns
    assert (names["Image"], names["f32"]) == ("mine", None)
    assert (names["kb"], names["Array"], names["vec3"]) == (kb, kb.Array, kb.vec3)
    assert not {"bool", "int", "float", "index", "pow"} & set(names)
    assert bare_cell("%who_ls").value == ["Image", "f32"]


def test_reloading_and_unloading(shell, cell):
    hooks = len(shell.events.callbacks["post_run_cell"])
    cell("%reload_ext kernelbook")
    assert len(shell.events.callbacks["post_run_cell"]) == hooks
    assert cell("%%gpu\n1 + 1").value == 2
    cell("%unload_ext kernelbook")
    assert not shell.events.callbacks["pre_run_cell"] + shell.events.callbacks["post_run_cell"]
    assert "not found" in cell("%%gpu\n1", fails=True).stderr


def test_help_has_every_flag(shell, cell):
    text = shell.object_inspect("%%gpu")["docstring"]
    flags = "backend device grid groups timeit compare emit fast-math unchecked threads lang"
    flags += " live profile profile-lines"
    assert all(f"--{flag}" in text for flag in flags.split())
    assert "%gpu use NAME" in shell.object_inspect("%gpu")["docstring"]


def test_importing_loads_no_notebook_and_no_driver():
    script = "import sys, kernelbook; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"IPython", "PIL", "pygments", "wgpu", "llvmlite", "cuda"} & set(loaded)


def test_a_plain_import_is_enough_in_the_terminal(tmp_path):
    output = subprocess.run(
        [
            *(sys.executable, "-m", "IPython", "--colors=nocolor", f"--ipython-dir={tmp_path}"),
            *("--simple-prompt", "--no-banner"),
        ],
        input="import kernelbook as kb\n'f32' in dir()\n%%gpu -b cpu\n" + FAULTY + "\n\n",
        capture_output=True,
        text=True,
        encoding="utf-8",
        timeout=120,
    ).stdout
    assert "Out[2]: False" in output
    assert "Cell In[3], line 4" in output
