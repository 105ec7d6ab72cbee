"""Finds ROCm's libraries, and calls them through ctypes.

hip-python is not used: each of its releases is built for one ROCm, and adds no call that we need.
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from kernelbook.backends._contract import Absent

REMEDY = (
    "install ROCm 6 or newer (on Windows, the HIP SDK), and set ROCM_PATH if it is in an unusual "
    "folder; or use `vulkan`"
)
_FILES = {
    "amdhip64": ("libamdhip64.so*", "amdhip64_[0-9]*.dll"),
    "hiprtc": ("libhiprtc.so*", "hiprtc[0-9]*.dll"),
    "amd_comgr": ("libamd_comgr.so*", "amd_comgr*.dll"),
}
_SYSTEM_FOLDERS = "/opt/rocm/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"


class Out(NamedTuple):
    """A parameter that points to where a result goes."""

    type: Any


Signatures = Mapping[str, tuple[Any, ...]]
"""The parameters of C functions that return a status."""


def _folders() -> Iterator[Path]:
    """First that of a copy which PyTorch or the like has loaded, as two would share no memory."""
    with suppress(OSError):
        mapped = Path("/proc/self/maps").read_text(errors="replace").splitlines()
        yield from {Path(m.split(None, 5)[-1]).parent for m in mapped if "/libamdhip64.so" in m}
    roots = [os.environ.get(name) for name in ("ROCM_PATH", "HIP_PATH")]
    wheel = find_spec("_rocm_sdk_core")
    roots += [*((wheel and wheel.submodule_search_locations) or ()), sys.prefix]
    part = "bin" if sys.platform == "win32" else "lib"
    yield from (Path(root, part) for root in roots if root)
    yield from map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)))
    yield from map(Path, _SYSTEM_FOLDERS)


@cache
def path_of(name: str) -> Path:
    if sys.platform == "darwin":
        raise Absent("macOS has no ROCm")
    for folder in _folders():
        with suppress(OSError):
            if found := sorted(folder.glob(_FILES[name][sys.platform == "win32"])):
                return found[-1]
    raise Absent(f"it needs an AMD GPU and ROCm, whose library {name} was not found; {REMEDY}")


class Library:
    def __init__(self, name: str, signatures: Signatures) -> None:
        self._signatures, path = signatures, path_of(name)
        try:
            self.bare = ctypes.CDLL(str(path))
        except OSError as error:
            raise Absent(f"{path} cannot be loaded ({error}); {REMEDY}") from None
        if missing := [each for each in signatures if not hasattr(self.bare, each)]:
            raise Absent(f"{path} is too old, as it lacks {missing[0]}; {REMEDY}")

    def __getattr__(self, name: str) -> Any:
        """A function that takes the inputs, and gives the status and then the outputs."""
        if name not in self._signatures:
            raise AttributeError(name)
        parameters, function = self._signatures[name], self.bare[name]
        function.argtypes = [ctypes.POINTER(p.type) if type(p) is Out else p for p in parameters]
        outputs = [(n, each.type) for n, each in enumerate(parameters) if type(each) is Out]

        def call(*inputs: Any) -> tuple[Any, ...]:
            arguments = list(inputs)
            for place, type_ in outputs:
                arguments.insert(place, type_())
            status = function(*arguments)
            results = (arguments[place] for place, _ in outputs)
            return status, *(getattr(each, "value", each) for each in results)

        setattr(self, name, call)
        return call
