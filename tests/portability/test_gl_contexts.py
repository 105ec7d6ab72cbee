"""Drivers that answer wgpu's request with an OpenGL that has no compute shaders."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import numpy as np, kernelbook as kb
from kernelbook.backends import _registry

kb.use("gl")
x = np.arange(4)
kb.wgsl('''@group(0) @binding(0) var<storage, read_write> x: array<i32>;
    @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) i: u32) { x[i] *= 3; }
''').main[4](x)
print(x.tolist(), _registry.adapters("gl")[0].driver)
"""


def run(backend, **versions):
    if "llvmpipe" not in backend.name:
        pytest.skip("only Mesa can be held to a version")
    environment = os.environ | {f"MESA_{api}_VERSION_OVERRIDE": v for api, v in versions.items()}
    command = [sys.executable, "-c", SCRIPT]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("backend", ["gl"], indirect=True)
def test_another_context_is_asked_for(backend):
    result = run(backend, GL="3.3")
    assert result.stdout.startswith("[0, 3, 6, 9]") and "OpenGL ES 3" in result.stdout, result


@pytest.mark.parametrize("backend", ["gl"], indirect=True)
def test_without_any_there_is_a_remedy(backend):
    result = run(backend, GL="3.3", GLES="3.0")
    assert "BackendUnavailable" in result.stderr and "with compute shaders" in result.stderr
