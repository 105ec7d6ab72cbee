"""Which of a launch's arguments is for which of an entry point's resources and overrides."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from inspect import Parameter, Signature
from typing import Any, NoReturn

from kernelbook.foreign._module import python_name
from kernelbook.foreign._wgsl_fields import is_padding
from kernelbook.frontends._complaints import suggestion
from kernelbook.frontends.wgsl._interface import Entry, Override, Resource
from kernelbook.frontends.wgsl._shader import Shader
from kernelbook.frontends.wgsl._types import Sampler, Struct, Type


class Parameters:
    def __init__(self, shader: Shader, entry: Entry) -> None:
        self._shader, self._entry = shader, entry
        declared: list[Resource | Override] = [*shader.resources, *shader.overrides]
        taken = {each.name for each in declared}
        self._names = {each: python_name(each.name, taken) for each in declared}
        self._spellings = {each.name: name for each, name in self._names.items()}
        used: list[Resource | Override] = [*entry.resources, *entry.overrides]
        self.used = {self._names[each]: each for each in used}
        parameters = [_parameter(name, each) for name, each in self.used.items()]
        self.signature = Signature(sorted(parameters, key=lambda parameter: parameter.kind))

    def members_of(self, name: str) -> dict[str, Type]:
        """Those of a uniform struct, which may also be passed one by one."""
        each = self.used[name]
        if not (isinstance(each, Resource) and each.space == "uniform"):
            return {}
        members = each.type.members if isinstance(each.type, Struct) else ()
        return {python_name(m.name): m.type for m in members if not is_padding(m.name)}

    def structs_from(self, named: Mapping[str, Any]) -> dict[str, Any]:
        """The uniform structs that `named` lacks, but has every member of."""
        return {
            name: {member: named[member] for member in members}
            for name in self.used
            if name not in named
            and (members := self.members_of(name))
            and all(member in named for member in members)
        }

    def values(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """For the entry's resources, and then its overrides."""
        given = self._by_position(args)
        for key, value in kwargs.items():
            if (name := self._spellings.get(key, key)) in given:
                self._refuse(f"`{name}` is given twice")
            given[name] = value
        if len(kwargs) + len(args) != len(self.used) or given.keys() != self.used.keys():
            self._complete(given)
        return [given.get(name) for name in self.used]

    def _by_position(self, args: Sequence[Any]) -> dict[str, Any]:
        """In binding order: the entry's resources, or all of the text's. Samplers are optional."""
        for resources in (self._entry.resources, self._shader.resources):
            given, rest = {}, list(args)
            for resource in resources:
                if rest and (not _is_sampler(resource) or isinstance(rest[0], str | None)):
                    given[self._names[resource]] = rest.pop(0)
            missing = [r for r in resources if self._names[r] not in given and not _is_sampler(r)]
            if not rest and (resources is self._entry.resources or not missing):
                return given
        self._refuse(f"{len(args)} positional arguments are too many")

    def _complete(self, given: dict[str, Any]) -> None:
        absent = [name for name in self.used if name not in given]
        members = [member for name in absent for member in self.members_of(name)]
        for name in given:
            if name not in self._names.values() and name not in members:
                fix = suggestion(name, [*self.used, *members], "")
                self._refuse(f"it has no binding or override `{name}`. {fix}".rstrip(". "))
        given |= self.structs_from(given)
        for name in absent:
            each, parts = self.used[name], self.members_of(name)
            if name in given or self.signature.parameters[name].default is None:
                continue
            if isinstance(each, Override):
                self._refuse(f"override `{name}` has no default; pass `{name}=…`")
            lacking = [part for part in parts if part not in given]
            rest = f"; of its members, `{lacking[0]}` is" if len(lacking) < len(parts) else ""
            place = f"@group({each.group}) @binding({each.binding})"
            self._refuse(f"`{name}` is missing, the {each.type} at {place}{rest}")

    def _refuse(self, problem: str) -> NoReturn:
        raise TypeError(f"kernel `{self._entry.name}` takes ({', '.join(self.used)}): {problem}")


def _is_sampler(each: Resource | Override) -> bool:
    return isinstance(each.type, Sampler)


def _parameter(name: str, each: Resource | Override) -> Parameter:
    if isinstance(each, Resource) and not _is_sampler(each):
        return Parameter(name, Parameter.POSITIONAL_OR_KEYWORD)
    is_needed = isinstance(each, Override) and not each.has_default
    return Parameter(name, Parameter.KEYWORD_ONLY, default=Parameter.empty if is_needed else None)
