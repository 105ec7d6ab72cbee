"""Tells what users' materials mean, by translating them alone, which needs no device.

So a mistake is reported where it was made, a redefinition is noticed as by any kernel, and a rank
can tell that its copy means the same.
"""

from __future__ import annotations

import hashlib
import re
from typing import Any

import numpy as np

from kernelbook._errors import CompileError
from kernelbook.lang import vec2, vec3
from kernelbook.render import _records as at
from kernelbook.render._own_materials import explained
from kernelbook.render._scattering import Scattering
from kernelbook.render._surface import Surface
from kernelbook.render.ranks._trial import try_materials
from kernelbook.runtime._scope import Scope, entered

_NO_FLAGS = Scope()


class Fingerprints:
    """It translates again only after a change."""

    def __init__(self) -> None:
        self._made_from: Any = None
        self._latest = ""

    def of(self, kinds: tuple[at.Kind, ...]) -> str:
        if not kinds:
            return ""
        with entered(_NO_FLAGS):
            if self._made_from != (made_from := (kinds, try_materials._current())):
                text = re.sub(r" *# line \d+", "", _translated(kinds))
                self._latest = hashlib.sha256(text.encode()).hexdigest()
                self._made_from = made_from
        return self._latest


def _translated(kinds: tuple[at.Kind, ...]) -> str:
    fields = (False,) * max(len(kind.widths or ()) for kind in kinds)
    features = at.Features(kinds, fields, (), False, False, False, False, own_materials=True)
    rows = np.zeros((1, 4), np.int32)
    records = at.Records(rows, rows.copy(), np.zeros(1, np.uint32))  # type: ignore[call-arg]
    arrays = (np.zeros(2, each.dtype) for each in (Surface, Scattering))  # type: ignore[union-attr]
    try:
        return try_materials.source("ir", records, features, *arrays, vec3(0), vec2(0), grid=1)
    except CompileError as error:
        raise explained(error, [kind.make for kind in kinds]) from None
