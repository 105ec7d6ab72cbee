"""Compiles users' WGSL as it is written."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import wgpu

from kernelbook._errors import CompileError, Unsupported
from kernelbook.backends._contract import Run, Translate, Work
from kernelbook.backends._waiting import interruptibly
from kernelbook.backends.webgpu import _native
from kernelbook.backends.webgpu._bindings import Bindings, by_group
from kernelbook.backends.webgpu._queue import RING_BYTES
from kernelbook.backends.webgpu._refusals import Gap, reason, refusal, unsupported, without_logging
from kernelbook.backends.webgpu._rig import Rig
from kernelbook.backends.webgpu._shader_arithmetic import is_misread
from kernelbook.backends.webgpu._shader_calls import has_misread_calls
from kernelbook.backends.webgpu._shader_launch import Compiled, ShaderPlan, Workshop
from kernelbook.backends.webgpu._shader_layouts import (
    is_misplaced,
    uniforms_to_store,
)
from kernelbook.backends.webgpu._shader_limits import ShaderLimits
from kernelbook.backends.webgpu._shader_text import (
    as_written,
    canary,
    compute_alone,
    draws,
    edited,
    for_computing,
    in_storage,
)
from kernelbook.backends.webgpu._shader_zeroing import zeroing
from kernelbook.backends.webgpu._textures import Textures
from kernelbook.frontends._complaints import complaint
from kernelbook.frontends.wgsl._interface import Sampling, Setup
from kernelbook.frontends.wgsl._shader import Shader
from kernelbook.frontends.wgsl._syntax import Declaration
from kernelbook.frontends.wgsl._types import Texture
from kernelbook.ir._nodes import Site
from kernelbook.ir._types import F32
from kernelbook.ir.passes._long_loops import cut_loop_site


class Shaders:
    def __init__(self, rig: Rig) -> None:
        device, queue, buffers, watches, faults, _ = rig
        self._device, self._faults = device, faults
        limits = ShaderLimits(device.limits, faults)
        self._workshop = Workshop(device, queue, buffers, watches, Textures(device), limits)
        self._accepted: WeakKeyDictionary[Shader, tuple[str, Any]] = WeakKeyDictionary()
        """The text that naga took, and its module."""
        self._plans: WeakSet[ShaderPlan] = WeakSet()

    def forget(self, handles: set[int]) -> None:
        for plan in self._plans:
            plan.forget(handles)

    def check(self, shader: Shader) -> None:
        if shader in self._accepted:
            return
        self._workshop.limits.check_text(shader)
        try:
            self._accept(shader, as_written(shader), list(shader.module.declarations.values()))
        except (CompileError, Unsupported) as error:
            if isinstance(error, CompileError) and not draws(shader):
                raise
            self._accept(shader, compute_alone(shader), for_computing(shader))

    def misreads(self, shader: Shader, setup: Setup, translate: Translate) -> bool:
        try:
            self.check(shader)
        except (CompileError, Unsupported) as error:
            return isinstance(error, Gap)
        faults, has_f16 = self._faults, "shader-f16" in self._device.features
        return is_misplaced(setup.entry, faults) or is_misread(
            shader, setup, translate, faults, has_f16=has_f16
        )

    def _accept(self, shader: Shader, text: str, declared: list[Declaration]) -> None:
        if has_misread_calls(shader.module, declared, self._faults):
            raise Gap("naga would misread a call")
        try:
            module = interruptibly(partial(self._module, text))
        except wgpu.GPUError as error:
            raise refusal(shader, text, error) from None
        self._accepted[shader] = text, module

    def _module(self, text: str) -> Any:
        # Metal's compiler takes every loop to end, and makes anything of one that does not.
        with without_logging():
            return _native.shader_module(
                self._device, text, clamp_indices=True, count_loops=self._faults.is_metal
            )

    def compile(
        self, shader: Shader, setup: Setup, translate: Translate
    ) -> tuple[Callable[[Work], Run], list[Site]]:
        self.check(shader)
        entry, workshop, sites = setup.entry, self._workshop, []
        if entry.loops and (most_trips := self._faults.cuts_loops_after) is not None:
            sites = [cut_loop_site(entry.loops[0], most_trips)]
        stored = uniforms_to_store(entry, self._faults, has_canary=bool(sites))
        filters = self._filters(shader, setup)
        bindings = Bindings(
            setup, workshop.queue.slot_bytes, filters=filters, has_canary=bool(sites), stored=stored
        )
        workshop.limits.check_entry(shader, setup, bindings)
        workshop.limits.check_local_arrays(shader, entry, translate)
        if bindings.arguments.size > RING_BYTES:
            problem = f"its uniforms have over {RING_BYTES:,} bytes"
            raise unsupported(entry, problem, entry.span, "Make the largest `var<storage>`.")
        compiled = interruptibly(partial(self._compile, shader, setup, bindings))

        def prepare(work: Work) -> Run:
            plan = ShaderPlan(workshop, compiled, work)
            self._plans.add(plan)
            return plan.run

        return prepare, sites

    def _filters(self, shader: Shader, setup: Setup) -> bool:
        """Gathering ignores the filter, and wgpu allows none beside integers."""
        resources = setup.entry.resources
        linear = [
            resource
            for resource, passed in zip(resources, setup.passed, strict=True)
            if isinstance(passed, Sampling) and passed.filter == "linear"
        ]
        sampled = [r.type for r in resources if isinstance(r.type, Texture) and not r.type.format]
        if not (linear and "textureSample" in shader.text and F32 in (t.scalar for t in sampled)):
            return False
        if "float32-filterable" not in self._device.features:
            problem = "this device cannot filter textures of f32"
            fix = f'Give `{linear[0].name}` the filter "nearest", or use the cpu backend.'
            raise unsupported(setup.entry, problem, linear[0].span, fix)
        return True

    def _compile(self, shader: Shader, setup: Setup, bindings: Bindings) -> Compiled:
        entry, device = setup.entry, self._device
        constants = {
            override.name if override.id is None else override.id: value
            for override, value in setup.overrides
        }
        insertions = zeroing(shader, setup)
        insertions += canary(shader, entry, *bindings.canary) if bindings.canary else []
        with without_logging():
            self._compile_copiers(setup, bindings)
            try:
                text, module = self._accepted[shader]
                if insertions or bindings.stored:
                    text = in_storage(text, shader, bindings.stored)
                    module = self._module(edited(text, insertions))
                layouts = [_native.group_layout(device, each) for each in by_group(bindings.kinds)]
                stage = {"module": module, "entry_point": entry.name, "constants": constants}
                pipeline = _native.pipeline(device, layouts, stage)
            except wgpu.GPUError as error:
                if "Internal error" in str(error):
                    problem = f"the driver refused what wgpu made of it: {reason(error)[:200]}"
                    raise unsupported(entry, problem, entry.span, "Use the cpu backend.") from None
                problem = f"kernel `{entry.name}`: wgpu refused it: {reason(error)}"
                raise CompileError(complaint(problem, entry.span, "")) from None
        samplers = {
            place: device.create_sampler(
                mag_filter=sampling.filter,
                min_filter=sampling.filter,
                **{f"address_mode_{axis}": sampling.address for axis in "uvw"},
            )
            for place, sampling in bindings.samplers.items()
        }
        group = shader.group_of(entry, setup.overrides)
        return Compiled(shader, entry, group, bindings, layouts, pipeline, samplers)

    def _compile_copiers(self, setup: Setup, bindings: Bindings) -> None:
        for given in bindings.given:
            if given.form is None:
                continue
            resource, textures = given.resource, self._workshop.textures
            try:
                _native.group_layout(self._device, {0: bindings.kinds[given.place]})
                textures.copier(given.form, back=False)
                if resource in setup.entry.written:
                    textures.copier(given.form, back=True)
            except wgpu.GPUError:
                problem = f"this device has no `{resource.type}`"
                fix = "Try `r32float`, or `rgba32float` with `write`, or use the cpu backend."
                raise unsupported(setup.entry, problem, resource.span, fix) from None
