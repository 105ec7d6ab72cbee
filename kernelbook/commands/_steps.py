"""What a child process does on request. Only this side ever loads a driver."""

from __future__ import annotations

import faulthandler
import json
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from kernelbook._errors import BackendUnavailable, Unsupported
from kernelbook.commands._child import Answer
from kernelbook.commands.cases._all import CASES
from kernelbook.commands.cases._case import WrongResult
from kernelbook.runtime._discovery import find_device, survey
from kernelbook.runtime._scope import use

_MOST_FRAMES = 5


def _devices(backend: str) -> Answer:
    found = [find_device(backend)] if backend == "auto" else survey(backend)
    if isinstance(found, str):
        return Answer("missing", found)
    return Answer("ok", [device.name for device in found])


def _describe(backend: str, which: int | str | None) -> Answer:
    try:
        device = find_device(backend, which)
    except BackendUnavailable as error:
        return Answer("missing", str(error))
    facts = {
        "backend": device.backend,
        "name": device.name,
        "kind": device.kind,
        "driver": device._adapter.driver,
        "features": sorted(device.features),
        "limits": dict(device.limits),
    }
    return Answer("ok", facts)


def _case(backend: str, which: int | str | None, name: str) -> Answer:
    case = CASES[name]
    with use(backend, which) as device:
        lacking = ", ".join(sorted(case.needs - device.features))
        try:
            case.run()
            device.synchronize()
        except Unsupported:
            if not lacking:
                raise
            return Answer("lacks", lacking)
    if lacking:
        raise WrongResult(f"it ran without {lacking}, where it should have been refused")
    return Answer("ok")


_STEPS: dict[str, Callable[..., Answer]] = {
    "devices": _devices,
    "describe": _describe,
    "case": _case,
}


def _attempt(step: str, *arguments: Any) -> Answer:
    try:
        return _STEPS[step](*arguments)
    except WrongResult as error:
        return Answer("failed", str(error))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)[-_MOST_FRAMES:]
        places = [f"  at {frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
        message = f"{type(error).__name__}: {error}"[:2000]
        return Answer("failed", "\n".join([message, *reversed(places)]))


def serve(timeout: float) -> None:
    # Drivers print as they like, so answers get a channel of their own.
    with open(os.dup(1), "w", encoding="ascii") as answers:
        os.dup2(2, 1)
        faulthandler.enable(all_threads=False)
        while request := sys.stdin.buffer.readline():
            # This needs no lock of Python's, so it ends a process that hangs in native code.
            faulthandler.dump_traceback_later(timeout, exit=True)
            answer = _attempt(*json.loads(request))
            faulthandler.cancel_dump_traceback_later()
            print("\n" + json.dumps({"answer": answer}), file=answers, flush=True)
