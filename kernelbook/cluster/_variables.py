"""Decides which of the notebook's variables a job takes to the ranks.

The latest binding of a name wins, whether the notebook made it or the ranks did.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernelbook.cluster._arrivals import main_namespace
from kernelbook.cluster._messages import Shipment
from kernelbook.cluster._names import Names
from kernelbook.cluster._pickling import Packer

_ABSENT: Any = object()
_CHEAP = (int, float, complex, type(None), np.number, np.bool_)


def _reference(value: Any) -> Callable[[], Any]:
    try:
        weak = weakref.ref(value)
    except TypeError:
        return lambda: value
    return lambda: _GONE if (found := weak()) is None else found


_GONE: Any = object()


@dataclass
class _Known:
    """What the notebook's variable was when the ranks got theirs."""

    value: Callable[[], Any]
    digest: bytes | None = None
    """None if the ranks bound the name themselves."""
    holds_an_array: bool = False
    uses: set[str] = field(default_factory=set)
    """What functions that the ranks defined may read."""


@dataclass
class Plan:
    shipment: Shipment
    known: dict[str, _Known] = field(default_factory=dict)
    in_functions: set[str] = field(default_factory=set)
    replaced: list[str] = field(default_factory=list)
    """The ranks' own arrays that it replaces."""


class Variables:
    def __init__(self) -> None:
        self._known: dict[str, _Known] = {}
        self._gathered: dict[str, Callable[[], Any]] = {}

    def plan(self, packer: Packer, *, is_users: bool) -> Plan:
        """For the names that `packer` has noted, and those that these lead to.

        Users' code may also reach a name by a way that nothing notes, such as `eval`.
        """
        notebook, names = main_namespace(), packer.names
        self._adopt_gathered()
        if is_users:  # It may change the parts, and then what was gathered is something else.
            self._gathered.clear()
        outdated = {name for name in self._known if is_users and self._is_outdated(name)}
        names.read |= {
            n for n in outdated if self._known[n].digest and isinstance(notebook.get(n), _CHEAP)
        }
        plan, done = Plan(Shipment()), set[str]()
        while todo := sorted((names.read | names.maybe_bound & outdated) - done):
            done.update(todo)
            for name in todo:
                value, known = notebook.get(name, _ABSENT), self._known.get(name)
                if known and known.digest is None and not self._is_outdated(name):
                    names.add(Names(known.uses, known.uses))
                elif value is not _ABSENT and not _is_the_shells(name, value):
                    self._add(plan, packer, name, value)
        plan.shipment.deleted = [
            n for n, k in self._known.items() if k.digest and n not in notebook
        ]
        plan.shipment.modules = [m for each in packer.modules for m in _inside(each, names.words)]
        plan.shipment.outdated = sorted(outdated - done)
        plan.in_functions = names.in_functions
        return plan

    def _is_outdated(self, name: str) -> bool:
        value = main_namespace().get(name, _ABSENT)
        return value is not _ABSENT and value is not self._known[name].value()

    def _adopt_gathered(self) -> None:
        for name, reference in list(self._gathered.items()):
            value = main_namespace().get(name, _ABSENT)
            if _is_all_of(value, reference()) and name in self._known and self._is_outdated(name):
                known = self._known[name]
                known.value, known.digest = _reference(value), None

    def _add(self, plan: Plan, packer: Packer, name: str, value: Any) -> None:
        known = self._known.get(name)
        try:
            parcel = packer.pack(value)
        except Exception as error:  # It matters only if the ranks do read it.
            plan.shipment.values[name] = f"{type(error).__name__}: {error}"
            plan.known[name] = _Known(_reference(value), b"refused")
            return
        digest = parcel.digest()
        if known is None or known.digest != digest or known.value() is not value:
            plan.shipment.values[name] = parcel
            plan.known[name] = _Known(_reference(value), digest)
            if known and known.holds_an_array:
                plan.replaced.append(name)

    def delivered(self, plan: Plan, unopened: Iterable[str]) -> None:
        self._known |= plan.known
        for name in (*plan.shipment.deleted, *unopened):
            self._known.pop(name, None)

    def bound_on_ranks(self, plan: Plan, kinds: dict[str, str]) -> None:
        """`kinds` has `array`, `data`, `code` or `deleted` by name."""
        for name, kind in kinds.items():
            self._known.pop(name, None)
            self._gathered.pop(name, None)
            if kind != "deleted":
                value = _reference(main_namespace().get(name, _ABSENT))
                uses = plan.in_functions if kind == "code" else set()
                self._known[name] = _Known(value, None, kind == "array", uses)

    def gathered(self, name: str, whole: Any) -> None:
        """`x = cluster.gather("x")` is no reason to replace the parts."""
        self._gathered[name] = _reference(whole)

    def contested(self) -> set[str]:
        """The notebook's names that the ranks have since bound."""
        notebook, known = main_namespace(), dict(self._known)
        return {name for name, each in known.items() if each.digest is None and name in notebook}

    def assigned(self, names: Iterable[str]) -> None:
        """The notebook binds these, perhaps to the objects that they have."""
        for name in names:
            if (known := self._known.get(name)) and known.digest is None:
                known.value = lambda: _GONE


def _is_all_of(value: Any, whole: Any) -> bool:
    """Perhaps in another shape."""
    if isinstance(value, np.ndarray) and id(value.base) == id(whole):
        return bool(value.flags.c_contiguous and value.size == whole.size)
    return value is whole


def _is_the_shells(name: str, value: Any) -> bool:
    """A rank has its own."""
    module = getattr(value, "__module__", None) if name in ("get_ipython", "open") else None
    is_dunder = name.startswith("__") and name.endswith("__") and name != "__file__"
    return is_dunder or str(module).startswith(("IPython", "ipykernel", "io", "_io"))


def _inside(module: str, words: set[str]) -> Iterator[str]:
    """The submodules that the notebook has imported and the code may mean."""
    for name in (f"{module}.{word}" for word in words):
        if name in sys.modules:
            yield name
            yield from _inside(name, words)
