"""NVIDIA's own compiler accepts the generated CUDA C++. It needs no GPU."""

import os

import pytest

import kernelbook as kb
from tests.codegen.samples import KERNELS, saxpy, waves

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
