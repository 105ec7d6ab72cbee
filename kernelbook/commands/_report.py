"""What both reports share. They are made to be pasted in public, so they name no user."""

from __future__ import annotations

import contextlib
import getpass
import os
import platform
import re
import sys
import textwrap
from importlib import metadata
from pathlib import Path
from typing import Any

import kernelbook

_PACKAGES = (
    "numpy", "llvmlite", "wgpu", "embreex", "cuda-bindings", "nvidia-cuda-nvrtc", "hip-python",
    "ipython", "ipykernel", "jupyterlab", "anywidget",
)  # fmt: skip
_SETTINGS = re.compile(
    r"(KERNELBOOK|WGPU|MESA|LIBGL)_\w+|VK_(ICD|DRIVER|LOADER|INSTANCE)_\w+"
    r"|(CUDA|HIP|ROCR)_VISIBLE_DEVICES|HSA_OVERRIDE_GFX_VERSION|ROCM_PATH|HIP_PATH"
)
_WIDTH = 100


def _user_names() -> set[str]:
    names = {os.environ.get(each, "") for each in ("USER", "LOGNAME", "USERNAME", "SUDO_USER")}
    with contextlib.suppress(OSError, KeyError, ImportError):
        names.add(getpass.getuser())
    return (names | {Path(os.path.expanduser("~")).name}) - {"", "~"}


def anonymous(text: str) -> str:
    folders = {
        str(Path(kernelbook.__file__).parent): "kernelbook",
        sys.prefix: "<python>",
        sys.base_prefix: "<python>",
        os.path.expanduser("~"): "~",
    }
    for folder in sorted(folders, key=len, reverse=True):
        if len(parts := re.split(r"[\\/]", folder.rstrip("\\/"))) > 1 and folder != "/usr":
            # A Windows path also turns up with slashes, or with each backslash doubled.
            pattern = r"[\\/]+".join(map(re.escape, parts)) + r"(?![\w-])"
            text = re.sub(pattern, folders[folder], text, flags=re.IGNORECASE)
    for name in sorted(_user_names(), key=len, reverse=True):
        # The second is how faulthandler writes it.
        for form in (name, name.encode("ascii", "backslashreplace").decode()):
            pattern = rf"(?<![^\W_]){re.escape(form)}(?![^\W_])"
            text = re.sub(pattern, "<user>", text, flags=re.IGNORECASE)
    return text


def show_text(text: str, indent: int) -> None:
    """For words that are not the report's own: an error, a driver's output."""
    print(textwrap.indent(anonymous(text).rstrip(), " " * indent))


def show_row(label: str, text: str, indent: int = 0) -> None:
    head = f"{' ' * indent}{label:<10}"
    wrapper = textwrap.TextWrapper(
        _WIDTH, head, " " * len(head), break_long_words=False, break_on_hyphens=False
    )
    print(wrapper.fill(anonymous(text)))


def show_system(command: str) -> None:
    print(f"kernelbook {kernelbook.__version__} {command}")
    show_row("system", platform.platform())
    show_row("python", f"{platform.python_implementation()} {platform.python_version()}")
    versions = []
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions.append(f"{package}=={metadata.version(package)}")
    show_row("packages", " ".join(versions) or "unknown")
    names = sorted(filter(_SETTINGS.fullmatch, os.environ))
    if names:
        show_row("settings", " ".join(f"{name}={os.environ[name]}" for name in names))


def show_device(facts: dict[str, Any], indent: int) -> None:
    if facts["driver"]:
        show_row("driver", facts["driver"], indent)
    show_row("features", " ".join(facts["features"]) or "none", indent)
    show_row("limits", " ".join(f"{name}={n}" for name, n in facts["limits"].items()), indent)
