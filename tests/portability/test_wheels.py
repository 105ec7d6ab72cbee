"""Users of other systems can install kernelbook without a compiler. It asks the package index."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2] / "pyproject.toml"
EVERYWHERE = {"av", "jupyterlab", "llvmlite", "numpy", "openexr", "simplejpeg", "wgpu"}
SOMEWHERE = {"appnope", "embreex", "nvidia-cuda-nvrtc", "pywinpty"}
"""`appnope` and `pywinpty` show that the markers were evaluated for the other system."""
SYSTEMS = {
    "aarch64-apple-darwin": {"appnope", "embreex"},
    "x86_64-pc-windows-msvc": {"embreex", "nvidia-cuda-nvrtc", "pywinpty"},
    "aarch64-manylinux_2_28": {"nvidia-cuda-nvrtc"},
}


@pytest.mark.parametrize("python", ["3.11", "3.14"])
@pytest.mark.parametrize("system", SYSTEMS)
def test_every_dependency_has_a_wheel(system, python):
    if not (uv := shutil.which("uv")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("it needs uv: `pip install uv`")
    target = ["--python-platform", system, "--python-version", python, "--python", sys.executable]
    options = ["--only-binary", ":all:", "--no-annotate", "--no-header", "--quiet"]
    command = [uv, "pip", "compile", PROJECT, "--extra=cuda", "--extra=video", *target, *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    names = {line.partition("==")[0] for line in done.stdout.split()}
    assert names >= EVERYWHERE
    assert names & SOMEWHERE == SYSTEMS[system]
