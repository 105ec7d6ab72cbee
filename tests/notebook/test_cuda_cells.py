"""`%%gpu` cells of CUDA C++, as far as they go without a GPU."""

from unittest.mock import Mock

import pytest

import kernelbook as kb
from kernelbook.backends._contract import Absent
from kernelbook.foreign import _cuda_builds, _nvcc
from tests.cuda_cpp.conftest import nvrtc  # noqa: F401

pytestmark = pytest.mark.usefixtures("nvrtc")
KERNELS = "__global__ void a(int* x) { *x = N; }\n__global__ void b() {}\n"


@pytest.fixture(autouse=True)
def no_gpu_and_no_nvcc(monkeypatch):
    monkeypatch.setattr(_cuda_builds, "_first_device", lambda: None)
    monkeypatch.setattr(_nvcc.shutil, "which", lambda *_, **__: None)


def test_emit_shows_the_ptx_once_and_launches_nothing(cell):
    outcome = cell(
        f'%%gpu --emit --grid 4 --block (2, 2) --shared 2 * 8 --options "-DN=77"\n{KERNELS}'
    )
    assert len(outcome.displays) == 1 and ".entry _Z1aPi" in outcome.text and "77" in outcome.text
    assert cell("a._group, b._shared_bytes").value == ((2, 2), 16)


def test_emit_takes_the_word_ptx(cell):
    assert ".entry _Z1aPi" in cell(f"%%gpu --emit ptx --options -DN=1\n{KERNELS}").text


@pytest.mark.parametrize("flag", ["--block 0", "--shared 1.5"])
def test_a_wrong_size_names_its_flag(cell, flag):
    shown = cell(f"%%gpu {flag}\n{KERNELS}", fails=True).shown
    assert shown.startswith(f"UsageError: `{flag.split()[0]}`")


def test_without_a_compiler_only_the_use_of_a_kernel_fails(cell, monkeypatch):
    monkeypatch.setattr("kernelbook.backends.cuda._backend.sys", Mock(platform="darwin"))
    no_rocm = Mock(side_effect=Absent("macOS has no ROCm"))
    monkeypatch.setattr("kernelbook.backends.hip._hiprtc.architectures", no_rocm)
    said = cell(f"%%gpu\n{KERNELS}").stdout
    assert "macOS has no CUDA" in said and "cannot be launched" in said
    uses = [f"%%gpu {flag}\n{KERNELS}" for flag in ("--grid 1", "--emit", "--live")]
    for use in ["b[1]()", "b.source('ptx')", *uses]:
        assert "BackendUnavailable: CUDA C++ cannot be compiled" in cell(use, fails=True).shown


def test_a_launch_says_what_is_missing(cell):
    outcome = cell(f"%%gpu --grid 4 --options -DN=1\n{KERNELS}", fails=True)
    assert isinstance(outcome.error, kb.BackendUnavailable) and "no device here" in outcome.shown


def test_an_error_has_the_cells_line(cell):
    outcome = cell(f"%%gpu\n\n{KERNELS}", fails=True)
    assert f"`N` is undefined\n  Cell In[{outcome.count}], line 3\n" in outcome.shown


def test_a_program_needs_nvcc_but_its_kernels_ptx_does_not(cell):
    program = f"#define N 1\n{KERNELS}int main() {{ b<<<1, 1>>>(); }}"
    assert "CUDA Toolkit" in cell(f"%%gpu\n{program}", fails=True).shown
    assert ".entry _Z1bv" in cell(f"%%gpu --emit\n{program}").text
    assert "is a program" in str(cell(f"%%gpu --timeit\n{program}", fails=True).error)
    assert "cannot run on cpu" in cell(f"%%gpu -b cpu\n{program}", fails=True).shown
