"""NVIDIA's own compiler accepts the generated CUDA C++. It needs no GPU."""

import os
import re
from unittest.mock import Mock

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import Array, i32
from kernelbook.backends._contract import Absent
from kernelbook.lang import index
from tests.codegen.samples import KERNELS, saxpy, waves
from tests.conformance.test_faults import many_checks
from tests.conformance.test_ragged_rows import hashed

ELF_MAGIC = b"\x7fELF"


@pytest.fixture(scope="module")
def compile_cuda():
    try:
        from kernelbook.backends.cuda import _nvrtc

        _nvrtc.version()
    except (ImportError, OSError, RuntimeError) as error:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"NVRTC is missing; `python run.py setup cuda` installs it ({error})")
    return _nvrtc.compile_cuda


@pytest.mark.parametrize("architecture", [75, 90])
@pytest.mark.parametrize("name", KERNELS)
def test_nvrtc_compiles_it_to_machine_code(compile_cuda, name, architecture):
    cubin = compile_cuda(KERNELS[name].source("cuda"), architecture, fast_math=False)
    assert cubin.startswith(ELF_MAGIC)


def test_options_are_not_confused_in_the_cache(compile_cuda):
    source = waves.source("cuda")
    options = [(75, False), (90, False), (90, True)]
    assert len({compile_cuda(source, sm, fast_math=fast) for sm, fast in options}) == len(options)


def test_a_gpu_newer_than_the_compiler_gets_ptx(compile_cuda):
    assert b".entry" in compile_cuda(saxpy.source("cuda"), 990, fast_math=False)


def test_a_gpu_older_than_the_compiler_is_sent_to_vulkan(compile_cuda):
    with pytest.raises(kb.Unsupported, match=r"sm_35.*vulkan"):
        compile_cuda(saxpy.source("cuda"), 35, fast_math=False)


def test_a_refusal_carries_the_compilers_message(compile_cuda):
    with pytest.raises(kb.CompileError, match="no_such_name"):
        compile_cuda("__global__ void k() { no_such_name(); }", 75, fast_math=False)


@pytest.fixture
def why_absent(compile_cuda, monkeypatch):
    """Why `cuda` has no device, given what a driver says of its version, its start and its GPU."""
    from kernelbook.backends.cuda import _api, _backend

    def ask(version=13000, status=0, architecture=90):
        def tell_version(reference):
            reference._obj.value = version

        monkeypatch.setattr(_api, "_library", lambda: Mock(cuDriverGetVersion=tell_version))
        monkeypatch.setattr(_api, "architecture_of", lambda _: architecture)
        answers = {"cuDeviceGetCount": 1, "cuDeviceGet": 0, "cuDeviceGetName": b"Card"}
        for name, answer in (answers | {"cuDeviceGetAttribute": 0}).items():
            monkeypatch.setattr(_api.cu, name, Mock(return_value=(0, answer)))
        outcome = status if isinstance(status, Exception) else (_api.cu.CUresult(status),)
        monkeypatch.setattr(_api.cu, "cuInit", Mock(side_effect=[outcome]))
        with pytest.raises(Absent) as caught:
            _backend.adapters("cuda")
        return str(caught.value)

    return ask


@pytest.mark.parametrize(
    ("driver", "remedy"),
    [
        ({"version": 11040, "status": RuntimeError()}, "CUDA 11; install version 580"),
        ({"version": 12080}, "CUDA 12; install version 580"),
        ({"status": 803}, "restart the machine"),
        ({"status": 100}, "nvidia-smi"),
        ({"status": RuntimeError("no cuGetProcAddress")}, "nvidia-smi"),
        ({"architecture": 35}, "use `vulkan`"),
    ],
)
def test_an_old_or_broken_driver_gives_a_remedy(why_absent, driver, remedy):
    assert remedy in why_absent(**driver)


def test_a_gpu_without_nvrtc_gives_a_remedy(why_absent, monkeypatch):
    missing = Mock(side_effect=RuntimeError("libnvrtc.so.13 was not found"))
    monkeypatch.setattr("kernelbook.backends.cuda._nvrtc.version", missing)
    assert "NVRTC is missing" in (why := why_absent()) and "setup cuda" in why


def test_a_checked_loop_asks_for_several_elements_before_it_needs_one(compile_cuda):
    source = kb.kernel(hashed).source("cuda")
    assert re.search(r"(    const int \w+ = columns_\d+\[\w+\];\n *){8}", source)
    assert compile_cuda(source, 90, fast_math=False).startswith(ELF_MAGIC)


def test_threads_look_for_an_interrupt_at_their_start_only_if_their_loops_would_look_too_late():
    @kb.kernel
    def count(ends: Array[i32], out: Array[i32]):
        for k in range(ends[0]):
            out[0] += k

    def looks(grid):
        return count.source("cuda", *np.zeros((2, 1), i32), grid=grid).count("kb_stopped(mailbox")

    assert (looks(1 << 21), looks(1 << 30)) == (1, 2)


def test_many_checks_share_the_code_that_reports(compile_cuda, run_source):
    source = run_source(many_checks(70))["chase"].source("cuda")
    assert source.count("if (kb_claim(") == 1
    assert compile_cuda(source, 90, fast_math=False).startswith(ELF_MAGIC)


def test_a_warp_is_a_patch_only_where_loops_diverge_away_from_memory():
    def escape(out: Array[i32, 2]):
        i, j = index()
        while i < 1000:
            i += j + 1
        out[index()] = i

    def search(out: Array[i32, 2]):
        i, j = index()
        while out[i, j] > 0:
            i += 1
        out[index()] = i

    out = np.zeros((64, 64), i32)
    for function, row in ((escape, 8), (search, 32)):
        assert f"% {row}u" in kb.kernel(function).source("cuda", out, grid=out.shape)
