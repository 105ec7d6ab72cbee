"""Whole programs, with a stand-in for nvcc whose "machine code" is the text's Python comments."""

import os
import sys

import pytest

import kernelbook as kb
from kernelbook.foreign import _nvcc
from kernelbook.ir._source import Source

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a script")
NVCC = r"""
import pathlib, sys
file, output = sys.argv[1], pathlib.Path(sys.argv[3])
text = pathlib.Path(file).read_text()
if "nope" in text:
    sys.exit(f'{file}(2): error: identifier "nope" is undefined\n    nope();\n    ^\n\n1 error')
script = [line[2:] for line in text.splitlines() if line.startswith("//")]
head = [f"#!{sys.executable} -Su", "import os, sys", f"options = {sys.argv[4:]}"]
output.write_text("\n".join(head + script))
output.chmod(0o700)
"""


@pytest.fixture(autouse=True)
def toolkit(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (nvcc := tmp_path / "bin" / "nvcc").write_text(f"#!{sys.executable} -S{NVCC}")
    nvcc.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return nvcc


def run(text, options=()):
    _nvcc.run_program(text, Source("Cell In[1]", [], 1), options)


def test_it_is_built_for_this_gpu_and_runs_in_this_folder(capsys, tmp_path):
    run("//print(os.getcwd(), options)\n//print('é', file=sys.stderr)", "'-DX=a; b' -O3")
    out, err = capsys.readouterr()
    assert out.startswith(str(tmp_path.resolve())) and err == "é\n"
    assert "'-arch=native'" in out and "'-DX=a; b', '-O3'" in out


def test_nvccs_errors_have_the_cells_line():
    with pytest.raises(kb.CompileError) as caught:
        run("int main() {\n  nope();\n}")
    expected = ["identifier `nope` is undefined", "  Cell In[1], line 3", "    nope();", "    ^^^^"]
    assert str(caught.value).splitlines() == expected


@pytest.mark.parametrize(
    ("end", "words"), [("sys.exit(3)", "status 3"), ("os.kill(os.getpid(), 15)", "by SIGTERM")]
)
def test_a_bad_end_is_an_error_after_the_output(capsys, end, words):
    with pytest.raises(kb.KernelError, match=words):
        run(f"//print('x' * 2_000_000)\n//{end}")
    assert len(capsys.readouterr().out) == 2_000_001


def test_an_interrupt_ends_the_program_and_its_children(monkeypatch):
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)

    def interrupt(text):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sys.stdout, "write", interrupt)
        run(
            "//import time; f = open('pipe', 'w'); os.fork(); print(); time.sleep(20); f.write('!')"
        )
    os.set_blocking(reader, True)
    assert os.read(reader, 1) == b""
    os.close(reader)


def test_without_nvcc_it_says_so(toolkit, monkeypatch, tmp_path):
    toolkit.unlink()
    monkeypatch.delenv("CUDA_PATH", raising=False)
    monkeypatch.setattr(_nvcc, "_USUAL_TOOLKIT", str(tmp_path))
    with pytest.raises(kb.BackendUnavailable, match="Install NVIDIA's CUDA Toolkit"):
        run("int main() {}")
