"""Finds NVIDIA's devices, or says what is missing."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from kernelbook.backends._contract import Absent, Adapter, Generator, Shape
from kernelbook.backends._dlpack_devices import CUDA
from kernelbook.backends._tiling import gpu_group
from kernelbook.codegen._arguments import ArgumentBlock
from kernelbook.codegen._cuda import emit_cuda
from kernelbook.frontends.cuda._interface import Build, Request
from kernelbook.ir._lowering import Target
from kernelbook.ir._program import Program

_INSTALL = 'in kernelbook\'s folder, run `pip install ".[cuda]"` or `python run.py setup cuda`'
_USUAL_ARCHITECTURE = 90
"""What is compiled for where there is no GPU."""


class CudaGenerator(Generator):
    target = Target(
        saturating_casts=True,
        misjudges_wrapping_counters=True,
        misfuses_clamps=True,
        loads_ahead=True,
    )
    language = "cuda"

    def unit(self, program: Program, grid: Shape) -> Shape:
        return gpu_group(program, grid)

    def source(self, program: Program, unit: Shape) -> str:
        return emit_cuda(program, unit, ArgumentBlock(program, with_pointers=True))

    def build_cuda(self, request: Request) -> Build:
        built: Build = _compiler().Nvrtc(_USUAL_ARCHITECTURE).build(request)
        return built

    def cuda_assembly(self, request: Request) -> str:
        return str(_compiler().Nvrtc(_USUAL_ARCHITECTURE).assembly(request))


def _compiler() -> Any:
    if sys.platform == "darwin":
        raise Absent("macOS has no CUDA")
    try:
        from kernelbook.backends.cuda import _building, _nvrtc

        _nvrtc.version()
    except (ImportError, RuntimeError, OSError):
        raise Absent(f"NVRTC is missing; {_INSTALL}") from None
    return _building


def generator(_: str) -> Generator:
    return CudaGenerator()


def adapters(_: str) -> list[Adapter]:
    if sys.platform == "darwin":
        raise Absent("macOS has no CUDA")
    try:
        from kernelbook.backends.cuda import _api, _driver, _nvrtc
    except ImportError:
        raise Absent(f"it needs an NVIDIA GPU and the `cuda` extra; {_INSTALL}") from None
    try:
        devices = [(_api.architecture_of(each[0]), *each) for each in _api.list_devices()]
    except (RuntimeError, OSError) as error:
        raise Absent(f"the NVIDIA driver does not work ({error}); try `nvidia-smi`") from None
    _compiler()
    oldest = _nvrtc.oldest_architecture()
    major, rest = divmod(_api.driver_version(), 1000)
    software = f"for CUDA {major}.{rest // 10}, with NVRTC {_nvrtc.version()}"
    usable = [
        Adapter(
            name,
            kind,
            partial(_driver.CudaDriver, device, CudaGenerator()),
            software,
            (CUDA, int(device)),
        )
        for architecture, device, name, kind in devices
        if architecture >= oldest
    ]
    if not usable:
        architecture, _, name, _ = devices[0]
        raise Absent(
            f"the {name} (sm_{architecture}) is older than NVRTC {_nvrtc.version()} can compile "
            f"for (sm_{oldest}); use `vulkan`"
        )
    return usable
