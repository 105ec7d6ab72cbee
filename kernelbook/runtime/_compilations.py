"""What has been compiled from a kernel's function, while nothing that it read has changed."""

from __future__ import annotations

import inspect
from collections.abc import Hashable
from types import FunctionType

from kernelbook.frontends._translation import Options
from kernelbook.frontends.python._dependencies import Dependencies
from kernelbook.frontends.python._signature import Form, Parameter, parameters_of
from kernelbook.runtime._fast_path import FastPath
from kernelbook.runtime._specialisation import Specialisation
from kernelbook.runtime._tuning import Choice

MOST_SPECIALISATIONS = 128


class Compilations:
    def __init__(self, function: FunctionType, earlier: Compilations | None) -> None:
        changed = earlier and earlier.dependencies.changed
        self._function = function
        self._occasion = f"`{changed}` changed" if changed else "first launch"
        self.tuned: dict[Hashable, Choice] = {}
        self.dependencies: Dependencies = Dependencies()
        self.dependencies.attribute(function, "__code__")
        self.parameters: list[Parameter] = parameters_of(function, self.dependencies)
        self.signature = inspect.signature(function, follow_wrapped=False)
        self.specialisations: dict[Hashable, Specialisation] = {}
        self.fast_paths: dict[Hashable, FastPath] = {}

    def is_current(self) -> bool:
        # Starting afresh also lets go of the functions that earlier launches were passed.
        return len(self.specialisations) < MOST_SPECIALISATIONS and self.dependencies.hold()

    def specialised(self, forms: tuple[Form, ...], rank: int, options: Options) -> Specialisation:
        if found := self.specialisations.get(key := (forms, rank, options)):
            return found
        named = {p.name: form for p, form in zip(self.parameters, forms, strict=True)}
        made = Specialisation(self._function, named, rank, options, self.dependencies)
        other = "other argument types, Const values or options"
        made.occasion = other if self.specialisations else self._occasion
        return self.specialisations.setdefault(key, made)
