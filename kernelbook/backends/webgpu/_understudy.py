"""Compiles a kernel in another process first, as rare tangled loops crash Direct3D's compilers."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import weakref
from contextlib import suppress
from typing import Any

from kernelbook.backends._cache import keep, look_up

COMMAND = ("-P", "-m", "kernelbook.backends.webgpu._understudy_child")
ANSWER = "kernelbook goes on"


class Understudy:
    def __init__(self, backend: str, device_name: str, features: list[str]) -> None:
        self._device = json.dumps([backend, device_name, sorted(features)])
        self._idle: list[subprocess.Popen[str]] = []
        """One that an interrupt left compiling is not among them."""
        self._can_start = bool(sys.executable) and not getattr(sys, "frozen", False)

    def survives(
        self, source: str, *, clamp_indices: bool, arrays: list[Any] | None = None
    ) -> bool:
        """Also if the compiler refuses it, or if there is no other process to ask.

        A draw has `arrays`, the layouts of its vertex buffers.
        """
        request = json.dumps([source, clamp_indices, arrays])
        if look_up(inputs := ("survived", self._device, request)) or not (child := self._take()):
            return True
        if not _answers(child, request):
            _end(child)
            return False
        self._idle.append(child)
        keep(inputs, b"yes")
        return True

    def _take(self) -> subprocess.Popen[str] | None:
        with suppress(IndexError):
            while (child := self._idle.pop()).poll() is not None:
                _end(child)
            return child
        if not self._can_start:
            return None
        with suppress(OSError):
            child = subprocess.Popen(
                [sys.executable, *COMMAND],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                encoding="utf-8",
                errors="replace",
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
            weakref.finalize(self, _end, child)
            if _answers(child, self._device):
                return child
            _end(child)
        self._can_start = False
        return None


def _answers(child: subprocess.Popen[str], request: str) -> bool:
    assert child.stdin and child.stdout
    try:
        print(request, file=child.stdin, flush=True)
    except OSError:
        return False
    return any(line.rstrip().endswith(ANSWER) for line in child.stdout)


def _end(child: subprocess.Popen[str]) -> None:
    child.kill()
    for pipe in filter(None, (child.stdin, child.stdout)):
        with suppress(OSError):
            pipe.close()
