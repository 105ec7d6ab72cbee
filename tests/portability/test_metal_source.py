"""MSL and HLSL, from naga: for `source` and `--emit`, and of every kernel that the suite ran."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

import kernelbook as kb
from kernelbook import Array, i64
from kernelbook.backends import _naga
from kernelbook.lang import index
from kernelbook.notebook._reports import Listings
from tests.portability.harvest import harvested

SHARDS = 2
METAL_REJECTS = {
    "a double": r"\bdouble[234]?\b",
    "naga's 64-bit division": r"long[234]? naga_(div|mod)\(",
    "a 64-bit atomic": r"atomic_u?long",
}
"""What naga writes without complaint."""
BEYOND_METAL = re.compile(r"\bf64\b|\dlf\b|atomic<[iu]64>")
"""Such a kernel is `Unsupported` there."""


@pytest.fixture
def naga():
    try:
        _naga.by_node([], "msl")
    except kb.Unsupported as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


def objections(msl):
    found = [what for what, pattern in METAL_REJECTS.items() if re.search(pattern, msl)]
    return found + ["an unnamed entry point"] * ("kernel void main_(" not in msl)


@pytest.mark.harvested
@pytest.mark.parametrize("shard", range(SHARDS))
def test_every_kernel_becomes_msl(naga, shard):
    kernels = [each for each in harvested("metal") if not BEYOND_METAL.search(each[1])]
    origins, texts = zip(*kernels[shard::SHARDS], strict=True)
    results = _naga.by_node(texts, "msl")
    problems = {
        origin: problem
        for origin, result in zip(origins, results, strict=True)
        if (problem := objections(result) if isinstance(result, str) else str(result))
    }
    assert not problems


@pytest.mark.harvested
@pytest.mark.parametrize("language", ["msl", "hlsl"])
def test_every_draw_becomes_both_stages(naga, language):
    origins, texts = zip(*harvested(f"{_naga.BACKEND_OF[language]}_draws"), strict=True)
    problems = {
        origin: str(result)
        for origin, result in zip(origins, _naga.by_node(texts, language), strict=True)
        if not (isinstance(result, str) and "vertex_main(" in result and "fragment_main(" in result)
    }
    assert not problems


def test_the_notebooks_wgsl_becomes_msl_as_it_is_written(naga):
    notebooks = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
    cells = ["".join(c["source"]) for n in notebooks for c in json.loads(n.read_bytes())["cells"]]
    shaders = [c.partition("\n")[2] for c in cells if c.startswith("%%gpu") and "@compute" in c]
    assert shaders and all("kernel void" in _naga.translated(each, "msl") for each in shaders)


@kb.kernel
def divide(a: Array[i64]):
    a[index()] //= a[0]


def test_a_backend_s_source_is_wgsl_and_a_language_s_is_that_language(naga):
    assert "@compute" in divide.source("metal") and "@compute" in divide.source("dx12")
    assert not objections(divide.source("msl")) and "[numthreads(" in divide.source("HLSL")
    assert objections(_naga.translated(divide.source("vulkan"), "msl"))


def test_a_user_s_shader_is_translated_with_its_overrides_defaults(naga):
    shader = kb.wgsl("""enable subgroups;
        @id(3) override n = 48u;
        @group(0) @binding(0) var<storage, read_write> a: array<u32>;
        @compute @workgroup_size(n) fn main() { a[0] = subgroupAdd(a[1]); }""")
    assert "simd_sum" in (msl := shader.main.source("msl")) and "(48)" in msl


def shown_for(target, monkeypatch, capsys):
    shown = []
    monkeypatch.setattr("kernelbook.notebook._reports.show_code", lambda *args: shown.extend(args))
    listings = Listings(target)
    listings.add_unlaunched([divide], "cpu")
    listings.show()
    return *shown[:2], capsys.readouterr().out


def test_emit_shows_msl(naga, monkeypatch, capsys):
    title, code, note = shown_for("metal", monkeypatch, capsys)
    assert (title, note) == ("divide, for metal (MSL)", "") and "<metal_stdlib>" in code


def test_without_a_translator_emit_shows_wgsl_and_source_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setenv("PATH", "")
    title, code, note = shown_for("dx12", monkeypatch, capsys)
    assert title.endswith("(WGSL)") and "@compute" in code and "npm install" in note
    with pytest.raises(kb.Unsupported, match=r"npm install --global naga-wasm@30\.1\.0"):
        divide.source("msl")


@pytest.mark.skipif(sys.platform == "win32", reason="its stand-in for naga is a shell script")
def test_naga_s_own_program_is_preferred_and_its_complaint_is_shown(tmp_path, monkeypatch):
    program = tmp_path / "naga"
    program.write_text(
        '#!/bin/sh\ncase $4 in *.metal) echo $1 >"$4";; *) echo no >&2; exit 1; esac'
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert divide.source("msl") == "--metal-version\n"
    with pytest.raises(kb.Unsupported, match="could not make HLSL of it\nno"):
        divide.source("hlsl")
