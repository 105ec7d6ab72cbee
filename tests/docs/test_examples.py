"""Runs each page's examples as the cells of one notebook. development.md has the conventions."""

import ast
import re
import shutil
from importlib.util import find_spec

import numpy as np
import pytest

import kernelbook as kb
from tests.docs.pages import PAGES, examples

STATED = re.compile(r"^(?P<indent> *)(?P<code>\S.*?) +# → (?P<text>.*)$", re.MULTILINE)


def has_cuda():
    return any(device.backend == "cuda" for device in kb.devices())


IS_HERE = {
    "cuda": has_cuda,
    "nvcc": lambda: has_cuda() and shutil.which("nvcc"),
    "torch": lambda: find_spec("torch"),
    "a cluster under Slurm": lambda: False,
}


@pytest.fixture
def readers_files(tmp_path, monkeypatch):
    """A working folder with the files that the examples suppose their reader to have."""
    import trimesh

    monkeypatch.chdir(tmp_path)
    trimesh.creation.icosphere(1).export("model.glb")
    for name in ("sky.exr", "paint.png", "metallic_roughness.png"):
        kb.save_image(name, np.full((4, 8, 3), 0.5))


def only_compile(example):
    if not example.source.startswith("%%gpu"):
        ast.parse(example.source, example.place)
    elif find_spec("cuda"):
        kernels = example.source.partition("\n")[2].partition("int main(")[0]
        (name,) = re.findall(r"__global__ void (\w+)", kernels)
        assert ".entry" in getattr(kb.cuda(kernels), name).source("ptx")


def run(example, cell, namespace):
    values, printed = [], (example.output or "").splitlines()
    fails = bool(printed and re.match(r"\w+Error: ", printed[0]))

    def watch(line):
        if line["code"].startswith("print("):
            printed.append(line["text"])
            return line[0]
        values.append(line["text"])
        return f"{line['indent']}_found.append(repr({line['code']}))"

    found = namespace["_found"] = []
    outcome = cell(STATED.sub(watch, example.source), fails=fails)
    assert found == values, example.place
    shown = "\n".join([outcome.stdout, *outcome.tracebacks])
    for line in printed:
        pattern = ".*".join(map(re.escape, line.split("…")))
        assert re.search(f"{pattern}$", shown, re.MULTILINE), f"{example.place}:\n{shown}"


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.stem)
@pytest.mark.filterwarnings("error::UserWarning")
def test_the_examples_give_what_they_say(page, bare_cell, shell, readers_files, request):
    if any("--ranks" in example.source for example in examples(page)):
        request.getfixturevalue("can_start_ranks")
        request.addfinalizer(lambda: kb.Cluster.current().close())
    bare_cell("%load_ext kernelbook\nimport numpy as np")
    for example in examples(page):
        if example.needs and not IS_HERE[example.needs]():
            only_compile(example)
        elif example.needs in ("cuda", "nvcc"):
            with kb.use("cuda"):
                run(example, bare_cell, shell.user_ns)
        else:
            run(example, bare_cell, shell.user_ns)
