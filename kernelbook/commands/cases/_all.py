"""The cases by name, in the order in which they run."""

from __future__ import annotations

from kernelbook.commands.cases import (
    _arrays,
    _groups,
    _language,
    _launches,
    _numbers,
    _pictures,
    _shaders,
)
from kernelbook.commands.cases._case import Case

CASES: dict[str, Case] = {
    name: found
    for module in (_launches, _numbers, _language, _groups, _arrays, _shaders, _pictures)
    for name, found in vars(module).items()
    if isinstance(found, Case)
}
