"""Reads from PTX what a launch has to know of its kernels."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from kernelbook.backends.cudalike._building import reached
from kernelbook.frontends.cuda._interface import Entry, parameter_types

_DEFINITION = re.compile(
    r"^(?:\.\w+ +)*\.(entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)[^;{]*\{", re.MULTILINE
)
_OURS = re.compile(r"_ZN4__kb(5print|4fail|4sign)")
_SAID = re.compile(r"// __kb (\d+)")
_NAME = re.compile(r"[%\w$][\w$]*(?:\.[yz]\b)?")
_DYNAMIC_SHARED = re.compile(r"^\.extern \.shared .*?([\w$]+)\[\]", re.M)
_CONSTANT = re.compile(r"^(?:\.\w+ +)*\.const .*?([\w$]+)(?:\[\d+\])?;", re.M)


def entries_in(ptx: str, fields: Sequence[str], unset: set[str]) -> Iterator[Entry]:
    ptx = "\n".join(line for line in ptx.split("\n") if not line.endswith("// __kb note"))
    _, *parts = _DEFINITION.split(ptx)
    bodies = dict(zip(parts[1::3], parts[2::3], strict=True))
    kernels = [name for kind, name in zip(parts[::3], parts[1::3], strict=True) if kind == "entry"]
    # Declarations may follow a function's end.
    names = {name: set(_NAME.findall(body.rpartition("\n}")[0])) for name, body in bodies.items()}
    for name in filter(_OURS.match, names):
        names[name] = {"__kb_launch"}  # They ask for all three axes, whatever the kernel does.
    dynamic_shared = set(_DYNAMIC_SHARED.findall(ptx))
    unset = unset.intersection(_CONSTANT.findall(ptx))
    for symbol in kernels:
        if said := [int(number) for number in _SAID.findall(bodies[symbol])]:
            used = reached(symbol, names, "callprototype")
            axes = {name[-1] for name in used if name.startswith(("%tid.", "%ctaid."))}
            yield Entry(
                symbol,
                said[0],
                parameter_types(said[1:], fields),
                axes=3 if "z" in axes else 2 if "y" in axes else 1,
                reports="__kb_launch" in used,
                has_dynamic_shared=not used.isdisjoint(dynamic_shared),
                is_cooperative="%envreg1" in used,  # It holds the address of a grid's barrier.
                unset_constants=tuple(sorted(used & unset)),
            )
