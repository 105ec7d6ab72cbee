"""Finds devices by backend and by name, and explains the ones that are missing."""

from __future__ import annotations

import difflib
import threading

from kernelbook._errors import BackendUnavailable
from kernelbook.backends import _registry as registry
from kernelbook.backends._contract import Absent
from kernelbook.backends._dlpack_devices import BACKEND_OF
from kernelbook.runtime._device import Device

_HARDWARE = ("discrete", "integrated")
_found: dict[str, list[Device] | str] = {}
_lock = threading.Lock()
_local_rank = 0


def backend_name(text: str, *also: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"a backend is named by a string, such as 'cpu', not by {text!r}")
    name = text.strip().lower()
    name = registry.ALIASES.get(name, name)
    known = (*also, *registry.NAMES)
    if name not in known:
        close = difflib.get_close_matches(name, known, n=1)
        hint = f"Did you mean `{close[0]}`? " if close else ""
        raise BackendUnavailable(
            f"there is no backend {text!r}\n{hint}They are {', '.join(known)}."
        )
    return name


def backend_names(text: str) -> list[str]:
    """Of a choice such as `metal,cpu`."""
    parts = text.split(",") if isinstance(text, str) else [text]
    return [backend_name(part, "auto") for part in parts]


def survey(backend: str) -> list[Device] | str:
    """A backend's devices, or why it has none."""
    with _lock:
        if backend not in _found:
            try:
                _found[backend] = [Device(backend, each) for each in registry.adapters(backend)]
            except Absent as reason:
                _found[backend] = str(reason)
        return _found[backend]


def _devices_of(backend: str) -> list[Device]:
    found = survey(backend)
    return [] if isinstance(found, str) else found


def devices() -> list[Device]:
    """Every device of every backend that works here."""
    return [device for backend in registry.NAMES for device in _devices_of(backend)]


def devices_at(kind: int, number: int | None = None) -> list[Device]:
    """The GPUs that DLPack knows by this kind and number: at least one."""
    backend = BACKEND_OF[kind]
    find_device(backend)
    every = _devices_of(backend)
    found = [d for d in every if d._adapter.dlpack and number in (None, d._adapter.dlpack[1])]
    if not found:
        raise BackendUnavailable(f"`{backend}` cannot use GPU {number}; it has {every}")
    return found


def _automatic() -> list[Device]:
    for backend in registry.NAMES:
        if chosen := [d for d in _devices_of(backend) if d.kind in (*_HARDWARE, "cpu")]:
            return chosen
    raise AssertionError("the cpu backend is always there")


def find_device(backends: str, which: int | str | None = None) -> Device:
    """From the first of some backends, separated by commas, that exists here."""
    names = backend_names(backends)
    for name in names:
        if name == "auto" and isinstance(which, str) and not which.isdecimal():
            return _pick(devices(), which)
        if candidates := _automatic() if name == "auto" else _devices_of(name):
            return _own(candidates) if which is None else _pick(candidates, which)
    reasons = [f"`{name}` is not available: {survey(name)}" for name in names]
    working = ", ".join(name for name in registry.NAMES if _devices_of(name))
    example = f"{names[0]},{_automatic()[0].backend}"
    advice = f"What works here: {working}. To fall back, list several, as in `{example}`."
    raise BackendUnavailable("\n".join([*reasons, advice]))


def prefer(local_rank: int) -> None:
    """Makes the ranks of one machine take its GPUs in turn, where no device is named."""
    global _local_rank
    _local_rank = local_rank


def _own(candidates: list[Device]) -> Device:
    best = [each for each in candidates if each.kind == candidates[0].kind]
    return best[_local_rank % len(best)]


def _pick(candidates: list[Device], which: int | str) -> Device:
    text = str(which)
    if text.isdecimal() and int(text) < len(candidates):
        return candidates[int(text)]
    # A lone digit is meant as a number, however many version strings contain it.
    if isinstance(which, str) and not (text.isdecimal() and len(text) == 1):
        for device in candidates:
            if text.lower() in device.name.lower():
                return device
    listing = [f"  {_devices_of(each.backend).index(each)}: {each}" for each in candidates]
    if (backend := text.lower()) in registry.NAMES:
        listing.append(
            f'`{backend}` is a backend: write `-b {backend}` or `kb.device("{backend}")`.'
        )
    raise BackendUnavailable("\n".join([f"no device matches {which!r}; there are:", *listing]))
