"""Chooses the WGSL that suits a driver's faults and features."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from kernelbook.backends._contract import Generator, Shape
from kernelbook.backends._drawing import Pipeline
from kernelbook.backends._stages import staged
from kernelbook.backends._tiling import gpu_group
from kernelbook.backends.webgpu._quirks import Faults, has_large_group
from kernelbook.codegen._arguments import ArgumentBlock
from kernelbook.codegen._wgsl import emit_wgsl
from kernelbook.codegen._wgsl_expressions import Quirks
from kernelbook.codegen._wgsl_stages import emit_stages
from kernelbook.ir._lowering import Target
from kernelbook.ir._program import Program
from kernelbook.ir._stages import StagePair
from kernelbook.ir._types import F64

if TYPE_CHECKING:
    from kernelbook.frontends.wgsl._shader import Shader

_LEFT_TO_THE_LIBRARY = ("expm1", "log1p", "cbrt", "erf", "erfc", "hypot", "fmod", "asinh", "atanh")


@dataclass(frozen=True)
class WgslGenerator(Generator):
    faults: Faults
    fxc: bool
    float_atomics: bool
    forces_early_depth: bool
    language = "wgsl"

    @property
    def target(self) -> Target:  # type: ignore[override]
        # Drivers' own f64 functions, where they compile at all, give garbage.
        return Target(
            (F64,),
            _LEFT_TO_THE_LIBRARY,
            cuts_loops_after=self.faults.cuts_loops_after,
            assumes_finite=self.faults.is_metal,
            checks_stop=False,
            misjudges_wrapping_counters=True,
        )

    @property
    def fetches_vertices(self) -> bool:  # type: ignore[override]
        return not self.faults.is_gl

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
        echoes = self.faults.is_gl and pipeline.samples > 1
        return emit_stages(stages, *counts, self._quirks(stages.whole), echoes_depth=echoes)

    def _quirks(self, program: Program) -> Quirks:
        return Quirks(
            self.float_atomics,
            misfolds_widening=self.faults.cuts_loops_after is not None,
            misfolds_abs=self.faults.is_gl,
            hides_far=self.faults.is_gl,
            fxc=self.fxc,
            hides_infinity=self.faults.is_metal,
            lacks_wide_division=self.faults.is_metal,
            forces_early_depth=self.forces_early_depth,
            answers_probe=self.faults.is_metal and has_large_group(program),
        )


def generator_for(
    faults: Faults, *, float_atomics: bool = False, forces_early_depth: bool = False
) -> WgslGenerator:
    fxc = faults.is_dx12 and not os.environ.get("KERNELBOOK_DXC")
    return WgslGenerator(faults, fxc, float_atomics, forces_early_depth)
