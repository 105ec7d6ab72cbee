"""What hipRTC makes of generated code and of users' CUDA C++, with no GPU."""

import re
import sys
from unittest.mock import Mock

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import Array, f32
from kernelbook.backends._contract import Absent
from kernelbook.backends.hip import _libraries
from kernelbook.backends.hip._building import HipRtc
from kernelbook.foreign._module import source_of
from kernelbook.frontends.cuda._interface import Request
from kernelbook.frontends.cuda._text import Text
from kernelbook.lang import barrier, index, local, shared
from tests.codegen.samples import KERNELS, waves
from tests.portability.hip import ARCHITECTURES, load_hiprtc

KERNEL = "__global__ void k(float* a) { *a = 1; }"


@pytest.fixture(scope="module")
def hiprtc():
    return load_hiprtc()


def build(text, *options, instance="", architecture="gfx942"):
    request = Request(Text(text, source_of(text, "cuda", "CUDA C++")), options, False, instance)
    return HipRtc(architecture).build(request)


def test_generated_code_needs_no_rocm_and_has_no_ptx():
    for kernel in KERNELS.values():
        text = kernel.source("hip")
        assert "__global__" in text and not re.search(r"\basm\b|__\w+_sync\b|__syncwarp", text)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_shared_and_local_memory_up_to_the_limit(hiprtc, architecture):
    @kb.kernel(group=1024)
    def fill(a: Array[f32], at: int):
        ours, mine = shared(f32, 16384), local(f32, 8192)
        ours[index()] = mine[index()] = a[0]
        barrier()
        a[index()] = ours[at] + mine[at]

    code = hiprtc.compile_hip(fill.source("hip"), architecture, fast_math=False)
    assert code.startswith(b"\x7fELF")


def test_fast_math_changes_the_code_but_keeps_nan(hiprtc):
    source, more = waves.source("hip"), {"more_options": hiprtc.AS_LLVM}
    exact, fast = (hiprtc.compile_hip(source, "gfx942", fast_math=f, **more) for f in (False, True))
    assert b"preserve-sign" in fast and exact != fast
    assert b'"no-nans-fp-math"="true"' not in fast


@pytest.mark.parametrize("architecture", ["gfx9999", "gfx1100:xnack+", "sm_90", ""])
def test_an_unknown_architecture_never_reaches_hiprtc(hiprtc, architecture):
    with pytest.raises(kb.Unsupported, match=r"newer ROCm, or use `vulkan`"):
        hiprtc.compile_hip(KERNEL, architecture, fast_math=False)


def test_a_hiprtc_that_would_end_the_process_is_found_out_in_a_child(hiprtc, monkeypatch):
    monkeypatch.setattr(hiprtc, "architectures", lambda: ("gfx9999",))
    with pytest.raises(kb.Unsupported, match=r"(?s)trial kernel.*another build of ROCm"):
        hiprtc.compile_hip(KERNEL, "gfx9999", fast_math=False)


def test_what_a_launch_has_to_know_is_read_from_the_compiler(hiprtc, tmp_path):
    (tmp_path / "own.h").write_text(
        "#include <vector>\nstd::vector<int> host;\nint two() { return 2; }"
    )
    text = """
        #include <cooperative_groups.h>
        #include <cstdio>
        #include "own.h"
        __constant__ float unset[4];
        __global__ void line(float* a) { a[blockDim.y * threadIdx.x] = two() * N; }
        __global__ void plane(const int2* a) { printf("%d", a[blockIdx.y].x); }
        __global__ void cube(float* a) {
            extern __shared__ float s[];
            a[threadIdx.z] = *s + *unset;
        }
        __global__ void all() { cooperative_groups::this_grid().sync(); }
        __global__ void ranked(int* a) {
            __syncthreads();
            *a = cooperative_groups::this_grid().size();
        }
        int main() { line<<<1, 1>>>(0); }"""
    options = "-D", "N=3", "-arch=sm_75", "-lineinfo", "--use_fast_math", f"-I{tmp_path}"
    built = build(text, *options, architecture="gfx1100")
    line, plane, cube, *_ = entries = built.entries
    assert [each.axes for each in entries[:3]] == [1, 2, 3]
    assert [each.number for each in entries if each.reports] == [1]
    assert [each.number for each in entries if each.has_dynamic_shared] == [2]
    assert [each.number for each in entries if each.is_cooperative] == [3]
    assert (line.unset_constants, cube.unset_constants) == ((), ("unset",))
    assert plane.parameters[0].is_const and plane.parameters[0].type.dtype.names == ("x", "y")
    assert all(f"{each.symbol}.kd".encode() in built.code for each in entries)
    assert not built.warnings


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\n__global__ void k(int* a) { *a = nothing; }", r"`nothing`.*= nothing; }\n +\^"),
        (f"#include <mma.h>\n{KERNEL}", r"`mma.h` is NVIDIA's.*<mma.h>.*on `cuda`"),
        ('__global__ void k() { asm volatile("bar.sync 0;"); }', "Inline PTX"),
        ('__global__ void k(float* a) { asm("mov.f32 %0, 0;" : "=f"(*a)); }', "Inline PTX"),
        ("__global__ void k() { __nanosleep(5); }", r"`__nanosleep`.*`hip` lacks it"),
        ("__device__ void f();\n__global__ void k() { f(); }", r"undefined.*f\(\)"),
        ("__global__ void k() {\n", r"expected `}`, to close what this line opens"),
    ],
)
def test_what_cannot_work_is_refused_by_name(hiprtc, text, expected):
    with pytest.raises(kb.CompileError, match=f"(?s){expected}"):
        build(text)


def test_a_wrong_instance_is_named(hiprtc):
    with pytest.raises(kb.CompileError, match="cannot be instantiated as `k<3>`"):
        build("template <class T> __global__ void k(T* a) {}", instance="k<3>")


@pytest.mark.parametrize("option", ["--offload-arch=gfx9999", "-mllvm", "-Wl,-x", "-I"])
def test_options_that_could_end_the_process_are_refused(hiprtc, option):
    with pytest.raises(kb.CompileError, match="option"):
        build(KERNEL, option)


def test_a_cuda_text_shows_amds_assembly_without_nvrtc(hiprtc, monkeypatch):
    monkeypatch.setattr("kernelbook.backends.cuda._backend._compiler", Mock(side_effect=Absent))
    assembly = kb.cuda(KERNEL).k.source("hip")
    assert "global_store_dword" in assembly and "function __assert" not in assembly


@pytest.mark.skipif(sys.platform != "linux", reason="its files are Linux's")
@pytest.mark.parametrize(
    ("contents", "expected"),
    [(None, "was not found"), ("not a library", "cannot be loaded"), ("", "too old")],
)
def test_a_missing_broken_or_old_rocm_gives_a_remedy(monkeypatch, tmp_path, contents, expected):
    file = tmp_path / "libamdhip64.so"
    if contents:
        file.write_text(contents)
    elif contents is not None:
        file.symlink_to(np._core._multiarray_umath.__file__)  # Any other library will do.
    monkeypatch.setattr(_libraries, "_folders", lambda: [tmp_path])
    monkeypatch.setattr(_libraries, "path_of", _libraries.path_of.__wrapped__)
    with pytest.raises(Absent, match=f"{expected}.*install ROCm 6.*`vulkan`"):
        _libraries.Library("amdhip64", {"hipGetDevicePropertiesR0600": ()})
