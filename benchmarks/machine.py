"""What the figures were measured on."""

import os
import platform
import re
from importlib import metadata
from pathlib import Path

_PACKAGES = re.compile(
    r"kernelbook|numpy|llvmlite|numba|mitsuba|embreex|taichi|warp-lang|wgpu|cupy.*|cuda-bindings|nvidia-cuda-nvrtc.*"
)


def describe() -> dict[str, str]:
    versions = {
        f"{name} {package.version}"
        for package in metadata.distributions()
        if _PACKAGES.fullmatch(name := (package.name or "").lower().replace("_", "-"))
    }
    return {
        "processor": f"{_processor()}, {os.cpu_count()} threads",
        "system": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "packages": ", ".join(sorted(versions)),
    }


def is_emulated(adapter_name: str) -> bool:
    """Whether a graphics adapter is really the processor, which GPU sizes would swamp."""
    return any(word in adapter_name.lower() for word in ("llvmpipe", "lavapipe", "swiftshader"))


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    if cpuinfo.exists() and (model := re.search(r"model name\s*: (.*)", cpuinfo.read_text())):
        return model[1]
    return platform.processor() or "unknown"
