"""Holds a user's shader against the limits that wgpu would abort on, pass, or word badly."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

from kernelbook._errors import Unsupported
from kernelbook.backends._contract import Shape, Translate
from kernelbook.backends.webgpu._bindings import Bindings
from kernelbook.backends.webgpu._metal import JOIN_SHARED, shared_excess
from kernelbook.backends.webgpu._quirks import Faults
from kernelbook.backends.webgpu._refusals import unsupported
from kernelbook.backends.webgpu._shader_depth import check_chains, check_nesting
from kernelbook.frontends._complaints import complaint
from kernelbook.frontends.wgsl._interface import AsNumbers, Entry, Resource, Setup
from kernelbook.frontends.wgsl._shader import Shader
from kernelbook.frontends.wgsl._types import Sampler, Texture, size_of
from kernelbook.ir._source import Span

_MOST_BINDINGS = 1 << 16
"""OpenGL states no limit, and makes a table as long as the highest number."""
_LOCAL_BYTES, _LLVMPIPE_LOCAL_BYTES = (16 << 10) - 1, 4 << 10
"""NVIDIA's driver fails beyond the first, and llvmpipe compiles for minutes beyond the second."""
_SIZED_ARRAY = re.compile(r"\barray\s*(\(|<[^;{}]{0,200},)")
_JOIN = "Join some into a struct."


class ShaderLimits:
    def __init__(self, limits: Mapping[str, int], faults: Faults) -> None:
        self._limits, self._faults = limits, faults

    def check_text(self, shader: Shader) -> None:
        check_chains(shader.module)
        groups = self._limits["max-bind-groups"]
        bindings = min(self._limits["max-bindings-per-bind-group"], _MOST_BINDINGS)
        for resource in shader.resources:
            for what, most in (("group", groups), ("binding", bindings)):
                if (number := getattr(resource, what)) >= most:
                    problem = (
                        f"`{resource.name}` has `@{what}({number})`, but this device's end "
                        f"at {most - 1}"
                    )
                    raise Unsupported(complaint(problem, resource.span, "Use a lower number."))

    def check_entry(self, shader: Shader, setup: Setup, bindings: Bindings) -> None:
        entry, overrides = setup.entry, setup.overrides
        group, smaller = shader.group_of(entry, overrides), "Make `@workgroup_size` smaller."
        threads = "compute-invocations-per-workgroup"
        self._hold(entry, math.prod(group), "threads in a workgroup", threads, entry.span, smaller)
        for size, axis in zip(group, "xyz", strict=True):
            what, limit = f"threads along {axis} in a workgroup", f"compute-workgroup-size-{axis}"
            self._hold(entry, size, what, limit, entry.span, smaller)
        shared, what = shader.shared_bytes(entry, overrides), "bytes of workgroup variables"
        limit = "compute-workgroup-storage-size"
        self._hold(entry, shared, what, limit, entry.span, "Use smaller arrays.")
        if self._faults.is_metal:
            sizes = map(size_of, shader.workgroup_variables(entry, overrides).values())
            if problem := shared_excess(sizes, self._limits[f"max-{limit}"]):
                raise unsupported(entry, problem, entry.span, JOIN_SHARED)
        self._check_counts(setup, bindings)
        if self._faults.is_llvmpipe:
            check_nesting(shader.module, entry)

    def check_local_arrays(self, shader: Shader, entry: Entry, translate: Translate) -> None:
        """Only a translation knows their sizes. What has none is left to the driver."""
        if not _SIZED_ARRAY.search(shader.text) or (program := translate()) is None:
            return
        most = _LLVMPIPE_LOCAL_BYTES if self._faults.is_llvmpipe else _LOCAL_BYTES
        if (nbytes := program.nbytes("local")) > most:
            arrays = [buffer for buffer in program.accessed if buffer.space == "local"]
            span = max(arrays, key=lambda buffer: buffer.nbytes).span or entry.span
            problem = f"each thread has {nbytes:,} bytes of arrays, but this device allows {most:,}"
            raise unsupported(entry, problem, span, "Pass the largest as `var<storage>`.")

    def _check_counts(self, setup: Setup, bindings: Bindings) -> None:
        kinds: dict[str, list[Resource]] = {}
        for resource, passed in zip(setup.entry.resources, setup.passed, strict=True):
            kind = "storage buffers" if resource in bindings.stored else _kind(resource)
            kinds.setdefault(kind, []).append(resource)
            if isinstance(passed, AsNumbers):
                kinds.setdefault(f"dynamic {kind}", []).append(resource)
        for kind, resources in kinds.items():
            scope = "pipeline-layout" if "dynamic" in kind else "shader-stage"
            most = self._limits[f"max-{kind.replace(' ', '-')}-per-{scope}"]
            most -= (
                bool(bindings.canary) and "buffers" in kind and kind != "dynamic storage buffers"
            )
            if len(resources) > most:
                problem = f"it uses {len(resources)} {kind}, but this device allows {most}"
                fix = _JOIN if "buffers" in kind else "Use fewer, or the cpu backend."
                raise unsupported(setup.entry, problem, resources[most].span, fix)

    def check_bytes(self, entry: Entry, resource: Resource, nbytes: int) -> None:
        is_uniform = resource.space == "uniform"
        limit = f"{'uniform' if is_uniform else 'storage'}-buffer-binding-size"
        fix = "Make it `var<storage>`." if is_uniform else "Split it, or use the cpu backend."
        self._hold(entry, nbytes, f"bytes for `{resource.name}`", limit, resource.span, fix)

    def check_texture(self, entry: Entry, resource: Resource, size: Shape) -> None:
        assert isinstance(resource.type, Texture)
        dimension, fix = resource.type.dimension, "Use a storage buffer, or the cpu backend."
        if self._faults.is_gl and not _works_on_gl(dimension, size):
            shape = " x ".join(map(str, size))
            problem = f"on OpenGL, wgpu silently misreads a `{resource.type}` of {shape} texels"
            raise unsupported(entry, problem, resource.span, fix)
        side = f"texture-dimension-{dimension if dimension in ('1d', '3d') else '2d'}"
        limits = (side, side, side if dimension == "3d" else "texture-array-layers")
        names = ("columns", "rows", "slices" if dimension == "3d" else "layers")
        for amount, name, limit in zip(size, names, limits, strict=True):
            self._hold(entry, amount, f"{name} in `{resource.name}`", limit, resource.span, fix)

    def _hold(self, entry: Entry, amount: int, what: str, limit: str, span: Span, fix: str) -> None:
        if amount > (most := self._limits[f"max-{limit}"]):
            problem = f"it needs {amount:,} {what}, but this device allows {most:,}"
            raise unsupported(entry, problem, span, fix)


def _works_on_gl(dimension: str, size: Shape) -> bool:
    """wgpu guesses from the layers what a texture is, and binds a single slice of a volume."""
    width, height, layers = size
    looks_like_cubes = width == height and not layers % 6
    return dimension == "2d" or (dimension == "2d_array" and layers > 1 and not looks_like_cubes)


def _kind(resource: Resource) -> str:
    if isinstance(resource.type, Texture):
        return "sampled textures" if resource.type.format is None else "storage textures"
    return "samplers" if isinstance(resource.type, Sampler) else f"{resource.space} buffers"
