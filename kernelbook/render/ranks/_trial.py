"""A kernel that calls all of users' materials and nothing else. It is translated, but never run."""

from __future__ import annotations

from typing import Any

from kernelbook.lang import Const, vec2, vec3
from kernelbook.render._scattering import scatter, with_material
from kernelbook.runtime._python_kernel import kernel


@kernel
def try_materials(
    records: Any, features: Const, surfaces: Any, results: Any, towards: vec3, u: vec2
) -> None:
    def keep_albedo(material: Any) -> None:
        results[1].weight = material.albedo()

    results[0] = scatter(records, features, 0, surfaces[0], towards, towards, u, u.x)
    with_material(records, features, 0, surfaces[0], keep_albedo)
