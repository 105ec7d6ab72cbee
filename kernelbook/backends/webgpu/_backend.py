"""Finds wgpu's adapters, or says why a backend has none."""

from __future__ import annotations

import os
import re
import sys
import tempfile
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from kernelbook.backends._contract import Absent, Adapter, Generator, Shape
from kernelbook.backends._drawing import Pipeline
from kernelbook.backends._stages import staged
from kernelbook.backends._tiling import gpu_group
from kernelbook.backends.webgpu import _loader
from kernelbook.backends.webgpu._quirks import has_large_group
from kernelbook.codegen._arguments import ArgumentBlock
from kernelbook.codegen._wgsl import Quirks, emit_wgsl
from kernelbook.codegen._wgsl_stages import emit_stages
from kernelbook.ir._lowering import Target
from kernelbook.ir._program import Program
from kernelbook.ir._stages import StagePair
from kernelbook.ir._types import F64

if TYPE_CHECKING:
    from kernelbook.frontends.wgsl._shader import Shader

_WGPU_NAMES = {"metal": "Metal", "vulkan": "Vulkan", "dx12": "D3D12", "gl": "OpenGL"}
_ONLY_ON = {"metal": ("darwin", "macOS"), "dx12": ("win32", "Windows")}
_KINDS = {"DiscreteGPU": "discrete", "IntegratedGPU": "integrated", "CPU": "software"}
_DRIVERS = {
    "vulkan": ("Vulkan driver", "mesa-vulkan-drivers libvulkan1"),
    "gl": ("OpenGL driver with compute shaders", "libegl1 libgl1-mesa-dri"),
}
_LEFT_TO_THE_LIBRARY = ("expm1", "log1p", "cbrt", "erf", "erfc", "hypot", "fmod", "asinh", "atanh")


@dataclass(frozen=True)
class WgslGenerator(Generator):
    float_atomics: bool = False
    cuts_loops_after: int | None = None
    fxc: bool = False
    is_metal: bool = False
    is_gl: bool = False
    forces_early_depth: bool = False
    language = "wgsl"

    @property
    def target(self) -> Target:  # type: ignore[override]
        # Drivers' own f64 functions, where they compile at all, give garbage.
        return Target(
            (F64,),
            _LEFT_TO_THE_LIBRARY,
            cuts_loops_after=self.cuts_loops_after,
            assumes_finite=self.is_metal,
            checks_stop=False,
            misjudges_wrapping_counters=True,
        )

    @property
    def fetches_vertices(self) -> bool:  # type: ignore[override]
        return not self.is_gl

    def unit(self, program: Program, grid: Shape) -> Shape:
        return gpu_group(program, grid)

    def source(self, program: Program, unit: Shape) -> str:
        block = ArgumentBlock(program, with_pointers=False)
        quirks = self._quirks(program)
        emit = partial(emit_wgsl, program, unit, block, quirks)
        return staged(program.key, (unit, quirks), emit)

    def source_of_shader(self, shader: Shader) -> str:
        from kernelbook.backends.webgpu._shader_text import as_written

        return as_written(shader)

    def source_of_draw(self, stages: StagePair, pipeline: Pipeline) -> str:
        counts = pipeline.smooth_count, pipeline.flat_count
        echoes = self.is_gl and pipeline.samples > 1
        return emit_stages(stages, *counts, self._quirks(stages.whole), echoes_depth=echoes)

    def _quirks(self, program: Program) -> Quirks:
        return Quirks(
            self.float_atomics,
            misfolds_widening=self.cuts_loops_after is not None,
            misfolds_abs=self.is_gl,
            hides_far=self.is_gl,
            fxc=self.fxc,
            hides_infinity=self.is_metal,
            lacks_wide_division=self.is_metal,
            forces_early_depth=self.forces_early_depth,
            answers_probe=self.is_metal and has_large_group(program),
        )


def generator(backend: str) -> WgslGenerator:
    return WgslGenerator(fxc=_uses_fxc(backend), is_metal=backend == "metal", is_gl=backend == "gl")


def _uses_fxc(backend: str) -> bool:
    return backend == "dx12" and not os.environ.get("KERNELBOOK_DXC")


def adapters_for(backend: str) -> list[Any]:
    if backend == "dx12":
        from kernelbook.backends.webgpu import _direct3d

        return _direct3d.adapters()
    with _loader.trial() if backend == "vulkan" else nullcontext():
        from kernelbook.backends.webgpu._instances import adapters_of, extras_for

    # Without this variable, Mesa's search for a display prints errors into the notebook.
    lacking = sys.platform == "linux" and "XDG_RUNTIME_DIR" not in os.environ
    if lacking:
        os.environ["XDG_RUNTIME_DIR"] = tempfile.gettempdir()
    try:
        found = adapters_of(extras_for("GL" if backend == "gl" else _WGPU_NAMES[backend]))
        if sys.platform == "linux" and not all(map(_computes, found)):
            from wgpu.backends.wgpu_native import lib_path

            from kernelbook.backends.webgpu._egl import asking_for_compute

            with asking_for_compute(lib_path):
                return adapters_of(extras_for("GL"))
        return found
    finally:
        if lacking:
            del os.environ["XDG_RUNTIME_DIR"]


def _computes(adapter: Any) -> bool:
    """An OpenGL before 4.3, or ES before 3.1, is listed too, though wgpu cannot open it."""
    version = re.match(r"(OpenGL ES )?(\d+)\.(\d+)", adapter.info["description"])
    if adapter.info["backend_type"] != "OpenGL" or not version:
        return True
    return (int(version[2]), int(version[3])) >= ((3, 1) if version[1] else (4, 3))


def _why_none(backend: str) -> str:
    if backend not in _DRIVERS:
        return f"wgpu found no {_WGPU_NAMES[backend]} adapter"
    driver, packages = _DRIVERS[backend]
    remedies = {"darwin": "on a Mac, use `metal`", "win32": "install your GPU's, or use `dx12`"}
    usual = f"install your GPU's, or for a software one Mesa's (`apt install {packages}`)"
    return f"no {driver} was found; {remedies.get(sys.platform, usual)}"


def adapters(backend: str) -> list[Adapter]:
    if backend in _ONLY_ON and sys.platform != _ONLY_ON[backend][0]:
        raise Absent(f"{_WGPU_NAMES[backend]} exists only on {_ONLY_ON[backend][1]}")
    try:
        found = adapters_for(backend)
    except (ImportError, OSError, RuntimeError) as error:
        raise Absent(f"wgpu could not be loaded ({error}); try `pip install wgpu`") from None
    found = [adapter for adapter in found if _computes(adapter)]
    if not found:
        raise Absent(_why_none(backend))
    from kernelbook.backends.webgpu._driver import WgpuDriver

    for_device = partial(WgslGenerator, fxc=_uses_fxc(backend), is_gl=backend == "gl")
    listed = [
        Adapter(
            adapter.info["device"],
            _KINDS.get(adapter.info["adapter_type"], "integrated"),
            partial(WgpuDriver, adapter, for_device),
            f"{adapter.info['vendor']} {adapter.info['description']}".strip(),
        )
        for adapter in found
    ]
    return sorted(listed, key=lambda adapter: list(_KINDS.values()).index(adapter.kind))
