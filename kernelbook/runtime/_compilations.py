"""What has been compiled from a kernel, while nothing that it read has changed."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from inspect import Signature

from kernelbook.frontends.python._dependencies import Dependencies
from kernelbook.frontends.python._signature import Parameter
from kernelbook.runtime._fast_path import FastPath
from kernelbook.runtime._specialisation import Specialisation
from kernelbook.runtime._tuning import Choice

MOST_SPECIALISATIONS = 128


class Compilations:
    def __init__(self, signature: Signature, earlier: Compilations | None) -> None:
        changed = earlier and earlier.dependencies.changed
        self._occasion = f"`{changed}` changed" if changed else "first launch"
        self.signature = signature
        self.parameters: Sequence[Parameter] = ()
        """Of a Python function."""
        self.tuned: dict[Hashable, Choice] = {}
        self.dependencies: Dependencies = Dependencies()
        self.specialisations: dict[Hashable, Specialisation] = {}
        self.fast_paths: dict[Hashable, FastPath] = {}

    def is_current(self) -> bool:
        # Starting afresh also lets go of the functions that earlier launches were passed.
        return len(self.specialisations) < MOST_SPECIALISATIONS and self.dependencies.hold()

    def specialised(self, key: Hashable, make: Callable[[], Specialisation]) -> Specialisation:
        if found := self.specialisations.get(key):
            return found
        made = make()
        other = "other argument types, Const values or options"
        made.occasion = other if self.specialisations else self._occasion
        return self.specialisations.setdefault(key, made)
