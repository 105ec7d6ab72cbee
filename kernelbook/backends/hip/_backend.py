"""Finds AMD's devices, or says what is missing."""

from __future__ import annotations

from functools import partial

from kernelbook._errors import Unsupported
from kernelbook.backends._contract import Absent, Adapter, Driver, Generator, Shape
from kernelbook.backends._dlpack_devices import ROCM
from kernelbook.backends._tiling import gpu_group
from kernelbook.backends.hip import _api
from kernelbook.codegen._arguments import ArgumentBlock
from kernelbook.codegen._hip import emit_hip
from kernelbook.frontends.cuda._interface import Build, Request
from kernelbook.ir._lowering import Target
from kernelbook.ir._program import Program

_PROOF = "compiled, not yet run on AMD hardware"
_USUAL_ARCHITECTURE = "gfx942"
"""What is compiled for where there is no GPU."""


class HipGenerator(Generator):
    target = Target()
    language = "cuda"

    def unit(self, program: Program, grid: Shape) -> Shape:
        return gpu_group(program, grid)

    def source(self, program: Program, unit: Shape) -> str:
        return emit_hip(program, unit, ArgumentBlock(program, with_pointers=True))

    def build_cuda(self, request: Request) -> Build:
        from kernelbook.backends.hip._building import HipRtc

        return HipRtc(_USUAL_ARCHITECTURE).build(request)

    def cuda_assembly(self, request: Request) -> str:
        from kernelbook.backends.hip._building import HipRtc

        return HipRtc(_USUAL_ARCHITECTURE).assembly(request)


def generator(_: str) -> Generator:
    return HipGenerator()


def adapters(_: str) -> list[Adapter]:
    try:
        gpus = _api.list_devices()
    except (RuntimeError, MemoryError) as error:
        raise Absent(f"ROCm does not work ({error}); try `rocminfo`, or use `vulkan`") from None
    from kernelbook.backends.hip import _hiprtc

    software = _hiprtc.edition()
    usable, refusals = [], []
    for gpu in sorted(gpus, key=lambda gpu: gpu.is_integrated):
        try:
            _hiprtc.target_option(gpu.architecture)
        except Unsupported as refusal:
            refusals.append(f"{gpu.name}: {refusal}")
            continue
        name = f"{gpu.name}, {gpu.architecture}; {_PROOF}"
        kind = "integrated" if gpu.is_integrated else "discrete"
        usable.append(Adapter(name, kind, partial(_open, gpu), software, (ROCM, gpu.number)))
    if not usable:
        raise Absent(refusals[0])
    return usable


def _open(gpu: _api.Gpu) -> Driver:
    from kernelbook.backends.hip._driver import HipDriver

    return HipDriver(gpu, HipGenerator())
