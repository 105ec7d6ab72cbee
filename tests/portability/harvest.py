"""Keeps the code that each kernel of a test run would have on machines that are not here.

With `KERNELBOOK_HARVEST=FOLDER`, whatever is launched on `cpu` is also generated for each of
`TARGETS`, and each render pipeline for Metal and DX12. Afterwards, the tests marked `harvested`
give that code to those machines' compilers.
"""

import hashlib
import os
from importlib import import_module
from pathlib import Path

import pytest

TARGETS = ("metal", "hip", "arm")
"""Each is a module here. Its `generator(test)` gives the `Generator` for that test's kernels, or
None if they are not wanted."""


def folder():
    given = os.environ.get("KERNELBOOK_HARVEST")
    return Path(given) if given else None


def install():
    from kernelbook.runtime._drawing import Drawn
    from kernelbook.runtime._translated import Translated

    plan = Translated.plan
    seen = set()

    def plan_and_keep(self, connection, grid, geometry, scalars, *rest):
        made = plan(self, connection, grid, geometry, scalars, *rest)
        variants = vars(self).setdefault("harvested", set())
        if isinstance(self, Drawn):
            if not (compiled := self._compiled[connection].variants.keys()) <= variants:
                variants |= compiled
                for name in ("metal", "dx12"):
                    _save(f"{name}_draws", self.name, self.source(name, grid, geometry, scalars))
        elif connection.device.backend == "cpu" and all(grid):
            compiled = self._compiled[connection].variants.keys()
            if not compiled <= variants and not (self._key and self._key in seen):
                variants |= compiled
                seen.add(self._key)
                _keep(self, grid[self._order], self._known(geometry, scalars, tuple(self._seen)))
        return made

    Translated.plan = plan_and_keep


def _keep(translated, grid, known):
    from kernelbook import Unsupported
    from kernelbook.ir._nodes import NativeCall

    calls_embree = any(isinstance(each, NativeCall) for each in translated.program.statements)
    for target in TARGETS:
        if (generator := import_module(f"tests.portability.{target}").generator(_test())) is None:
            continue
        if calls_embree and generator.language != "llvm":
            continue
        try:
            lower = translated._choose(generator.target, grid, known, 1 << 20)[2]
            text = generator.source(lower(), generator.unit(translated.program, grid))
        except Unsupported:
            continue
        _save(target, translated.name, text)


def _test():
    return os.environ.get("PYTEST_CURRENT_TEST", "").removesuffix(" (call)")


def _save(target, name, text):
    path = folder() / target / hashlib.sha256(text.encode()).hexdigest()[:20]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{_test()} {name}\n{text}", encoding="utf-8")


def harvested(target):
    """Each text, with the test and the kernel that it came from."""
    if folder() is None:
        pytest.skip("it needs KERNELBOOK_HARVEST, after a run of the suite with that")
    files = sorted((folder() / target).glob("*"))
    assert files, f"nothing was harvested for {target}"
    return [tuple(each.read_text(encoding="utf-8").split("\n", 1)) for each in files]
