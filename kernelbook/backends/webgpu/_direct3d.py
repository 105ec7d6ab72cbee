"""Direct3D 12's adapters, from a wgpu instance of our own, which chooses the HLSL compiler."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path
from typing import Any

from wgpu.backends.wgpu_native._ffi import ffi, lib
from wgpu.backends.wgpu_native._mappings import native_flags

from kernelbook.backends._contract import Absent
from kernelbook.backends.webgpu._instances import adapters_of, extras_for

_DXC_REMEDY = (
    "set it to the full path of a 64-bit dxcompiler.dll, version 1.8.2502 or newer, or unset it to "
    "use Windows' own compiler"
)


def adapters() -> list[Any]:
    dxc = os.environ.get("KERNELBOOK_DXC", "")
    if dxc and not Path(dxc).is_file():
        raise Absent(f"KERNELBOOK_DXC is `{dxc}`, which is not a file; {_DXC_REMEDY}")
    found = _adapters(dxc and os.path.abspath(dxc))
    if dxc and not found:
        raise Absent(
            f"KERNELBOOK_DXC is `{dxc}`, but wgpu could not load it, or no GPU has shader model 6; "
            f"{_DXC_REMEDY}"
        )
    return found


@cache
def _adapters(dxc: str) -> list[Any]:
    extras, path = extras_for("DX12"), ffi.new("char[]", dxc.encode())
    if dxc:
        extras.dx12ShaderCompiler = lib.WGPUDx12Compiler_Dxc
        extras.dxcPath.data, extras.dxcPath.length = path, len(path) - 1
        extras.dxcMaxShaderModel = lib.WGPUDxcMaxShaderModel_V6_7
    else:
        extras.dx12ShaderCompiler = lib.WGPUDx12Compiler_Fxc
        # Only this flag turns off FXC's optimiser, which miscompiles shifts by computed counts,
        # and takes several times as long.
        extras.flags = native_flags["InstanceFlag.Debug"]
    return adapters_of(extras)
