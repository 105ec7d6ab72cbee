"""Finds wgpu's adapters, or says why a backend has none."""

from __future__ import annotations

import os
import re
import sys
import tempfile
from contextlib import nullcontext
from functools import partial
from typing import Any

from kernelbook.backends._contract import Absent, Adapter
from kernelbook.backends.webgpu import _loader
from kernelbook.backends.webgpu._generator import WgslGenerator, generator_for
from kernelbook.backends.webgpu._quirks import faults_of

_WGPU_NAMES = {"metal": "Metal", "vulkan": "Vulkan", "dx12": "D3D12", "gl": "OpenGL"}
_ONLY_ON = {"metal": ("darwin", "macOS"), "dx12": ("win32", "Windows")}
_KINDS = {"DiscreteGPU": "discrete", "IntegratedGPU": "integrated", "CPU": "software"}
_DRIVERS = {
    "vulkan": ("Vulkan driver", "mesa-vulkan-drivers libvulkan1"),
    "gl": ("OpenGL driver with compute shaders", "libegl1 libgl1-mesa-dri"),
}


def generator(backend: str) -> WgslGenerator:
    return generator_for(faults_of({"backend_type": _WGPU_NAMES[backend], "device": ""}))


def adapters_for(backend: str) -> list[Any]:
    if backend == "dx12":
        from kernelbook.backends.webgpu import _direct3d

        return _direct3d.adapters()
    with _loader.trial() if backend == "vulkan" else nullcontext():
        from kernelbook.backends.webgpu._instances import adapters_of, extras_for

    # Without this variable, Mesa's search for a display prints errors into the notebook.
    lacking = sys.platform == "linux" and "XDG_RUNTIME_DIR" not in os.environ
    if lacking:
        os.environ["XDG_RUNTIME_DIR"] = tempfile.gettempdir()
    try:
        found = adapters_of(extras_for("GL" if backend == "gl" else _WGPU_NAMES[backend]))
        if sys.platform == "linux" and not all(map(_computes, found)):
            from wgpu.backends.wgpu_native import lib_path

            from kernelbook.backends.webgpu._egl import asking_for_compute

            with asking_for_compute(lib_path):
                return adapters_of(extras_for("GL"))
        return found
    finally:
        if lacking:
            del os.environ["XDG_RUNTIME_DIR"]


def _computes(adapter: Any) -> bool:
    """An OpenGL before 4.3, or ES before 3.1, is listed too, though wgpu cannot open it."""
    version = re.match(r"(OpenGL ES )?(\d+)\.(\d+)", adapter.info["description"])
    if adapter.info["backend_type"] != "OpenGL" or not version:
        return True
    return (int(version[2]), int(version[3])) >= ((3, 1) if version[1] else (4, 3))


def _why_none(backend: str) -> str:
    if backend not in _DRIVERS:
        return f"wgpu found no {_WGPU_NAMES[backend]} adapter"
    driver, packages = _DRIVERS[backend]
    remedies = {"darwin": "on a Mac, use `metal`", "win32": "install your GPU's, or use `dx12`"}
    usual = f"install your GPU's, or for a software one Mesa's (`apt install {packages}`)"
    return f"no {driver} was found; {remedies.get(sys.platform, usual)}"


def adapters(backend: str) -> list[Adapter]:
    if backend in _ONLY_ON and sys.platform != _ONLY_ON[backend][0]:
        raise Absent(f"{_WGPU_NAMES[backend]} exists only on {_ONLY_ON[backend][1]}")
    try:
        found = adapters_for(backend)
    except (ImportError, OSError, RuntimeError) as error:
        raise Absent(f"wgpu could not be loaded ({error}); try `pip install wgpu`") from None
    found = [adapter for adapter in found if _computes(adapter)]
    if not found:
        raise Absent(_why_none(backend))
    from kernelbook.backends.webgpu._driver import WgpuDriver

    listed = [
        Adapter(
            adapter.info["device"],
            _KINDS.get(adapter.info["adapter_type"], "integrated"),
            partial(WgpuDriver, adapter),
            f"{adapter.info['vendor']} {adapter.info['description']}".strip(),
        )
        for adapter in found
    ]
    return sorted(listed, key=lambda adapter: list(_KINDS.values()).index(adapter.kind))
