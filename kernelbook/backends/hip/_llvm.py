"""Reads from LLVM's text what a launch has to know of its kernels."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from kernelbook.backends.cudalike._building import reached
from kernelbook.frontends.cuda._interface import Entry, parameter_types

_DEFINITION = re.compile(r'^define ([^@\n]*)@"?([\w$.]+)[^\n]*\n(.*?)^\}', re.MULTILINE | re.DOTALL)
_OURS = re.compile(r"_ZN4__kb(5print|4fail|4sign)")
_SAID = re.compile(r'"; __kb \$0", "n"\(i64 (\d+)\)')
_NAME = re.compile(r'(?:@"?|"; )([\w$.]+)')
_INDIRECT_CALL = re.compile(r"\bcall [^@\n]*%[\w.]+\(")
_AXIS = re.compile(r"llvm\.amdgcn\.work(?:item|group)\.id\.([yz])")
_ASKS_FOR_AXIS = re.compile(r"@__ockl_get_(?:local|group)_id\(i32 (?:noundef )?([012])\)")
_DYNAMIC_SHARED = re.compile(r"^@([\w$.]+) = external [^\n]*addrspace\(3\)", re.MULTILINE)
_CONSTANT = re.compile(r"^@([\w$]+) = [^\n]*addrspace\(4\) externally_initialized", re.MULTILINE)
_INDIRECT = "an indirect call"


def entries_in(llvm: str, fields: Sequence[str], unset: set[str]) -> Iterator[Entry]:
    functions = _DEFINITION.findall(llvm)
    names = {name: _names_in(name, body) for _, name, body in functions}
    dynamic_shared = set(_DYNAMIC_SHARED.findall(llvm))
    unset = unset.intersection(_CONSTANT.findall(llvm))
    for head, symbol, body in functions:
        if "amdgpu_kernel" in head and (said := [int(number) for number in _SAID.findall(body)]):
            used = reached(symbol, names, _INDIRECT)
            axes = {axis[1] for name in used if (axis := _AXIS.fullmatch(name))}
            yield Entry(
                symbol,
                said[0],
                parameter_types(said[1:], fields),
                axes=3 if "z" in axes else 2 if "y" in axes else 1,
                reports="__kb_launch" in used,
                has_dynamic_shared=not used.isdisjoint(dynamic_shared),
                is_cooperative=_waits_for_its_grid(used, "__ockl_get_group_id" not in names),
                unset_constants=tuple(sorted(used & unset)),
            )


def _waits_for_its_grid(used: set[str], library_is_inlined: bool) -> bool:
    if not library_is_inlined:
        return "__ockl_grid_sync" in used
    # A grid's barrier then cannot be told from a block's.
    return "__kb_grid" in used and any(name.startswith("llvm.amdgcn.s.barrier") for name in used)


def _names_in(function: str, body: str) -> set[str]:
    if _OURS.match(function):
        return {"__kb_launch"}  # They ask for all three axes, whatever the kernel does.
    if function.startswith("__ockl_"):
        return set()  # So do AMD's own, whose callers name the axis that they mean.
    body = _ASKS_FOR_AXIS.sub(lambda n: f"@llvm.amdgcn.workitem.id.{'xyz'[int(n[1])]}", body)
    return {*_NAME.findall(body), *[_INDIRECT] * bool(_INDIRECT_CALL.search(body))}
