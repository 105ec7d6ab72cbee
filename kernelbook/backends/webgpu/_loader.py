"""Tries Vulkan in another process first, as a broken driver crashes or hangs whatever loads it."""

from __future__ import annotations

import ctypes
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kernelbook.backends._contract import Absent
from kernelbook.backends.webgpu._loader_child import LIBRARY

PATIENCE_SECONDS = 20.0
_REPAIR = (
    "reinstall your GPU's driver, or set VK_ICD_FILENAMES to the manifest of one that works; "
    "with VK_LOADER_DEBUG=all, `vulkaninfo` shows which is at fault"
)


@contextmanager
def trial() -> Iterator[None]:
    """It runs beside the block, and then raises Absent if this process must not load Vulkan."""
    if (child := _start()) is None:
        yield
        return
    try:
        yield
        output = child.communicate(timeout=PATIENCE_SECONDS)[0]
    except subprocess.TimeoutExpired:
        raise Absent(
            f"a Vulkan driver did not answer within {PATIENCE_SECONDS:g} s; {_REPAIR}"
        ) from None
    finally:
        child.kill()  # Without a wait, as a process that hangs in a driver may not die.
    said = [
        line.split(" ", 2)[1:] for line in output.splitlines() if line.startswith("kernelbook ")
    ]
    match said:
        case [["loading"]]:
            code = child.returncode
            ending = f"signal {-code}" if code < 0 else f"exit code {code:#x}"
            raise Absent(f"a Vulkan driver crashes when it is loaded ({ending}); {_REPAIR}")
        case [_, ["unloadable", reason]] if not _is_loadable_here():
            reinstall = "`apt install --reinstall mesa-vulkan-drivers libvulkan1`"
            raise Absent(
                f"the Vulkan loader is missing or damaged ({reason}); install your GPU's driver, "
                f"or {'use `dx12`' if sys.platform == 'win32' else reinstall}"
            )


def _is_loadable_here() -> bool:
    """This process may have loaded it already, from a place of its own."""
    try:
        return hasattr(ctypes.CDLL(LIBRARY), "vkCreateInstance")
    except OSError:
        return False


def _start() -> subprocess.Popen[str] | None:
    # A Mac has no Vulkan of its own, and a frozen program no Python to start.
    if sys.platform == "darwin" or not sys.executable or getattr(sys, "frozen", False):
        return None
    try:
        return subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("_loader_child.py")],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            encoding="utf-8",
            errors="replace",
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError:
        return None
