"""`kernel.source`, which needs no device."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kernelbook as kb
from tests.codegen.samples import KERNELS, saxpy

ENTRY_POINTS = {
    "ir": r"^kernel \w+\(",
    "cpu": r"^define .*@\"?kernel\"?\(",
    "cuda": r"__global__",
    "vulkan": r"@compute",
}


@pytest.mark.parametrize("target", ENTRY_POINTS)
@pytest.mark.parametrize("name", KERNELS)
def test_annotations_are_enough_to_generate_one_entry_point(name, target):
    source = KERNELS[name].source(target)
    assert len(re.findall(ENTRY_POINTS[target], source, re.MULTILINE)) == 1


@pytest.mark.parametrize("target", ["metal", "gl", "Vulkan"])
def test_the_wgpu_backends_share_their_wgsl(target):
    assert saxpy.source(target) == saxpy.source("vulkan")


def test_dx12_shows_the_wgsl_that_its_compiler_needs(monkeypatch):
    monkeypatch.delenv("KERNELBOOK_DXC", raising=False)
    assert saxpy.source("dx") == saxpy.source("dx12") != saxpy.source("vulkan")


@pytest.mark.parametrize("target", ["cpu", "cuda", "vulkan"])
def test_a_launch_that_is_proved_in_range_has_less_code(target):
    x, y = np.zeros((2, 1024), np.float32)
    proved = saxpy.source(target, 2.0, x.copy(), y, grid=1024)
    too_long = saxpy.source(target, 2.0, x.copy(), y, grid=2048)
    assert len(proved) < len(too_long)


def test_an_unknown_target_gets_a_suggestion():
    with pytest.raises(kb.BackendUnavailable, match="Did you mean `cuda`"):
        saxpy.source("cdua")


def test_source_needs_no_driver_and_is_the_same_in_every_process():
    """The compile cache is keyed by this text, so it must not depend on hashes or addresses."""
    script = f"""
import sys
sys.modules["wgpu"] = sys.modules["cuda"] = None  # Importing either now fails.
from tests.codegen.samples import KERNELS
for kernel in KERNELS.values():
    for target in {list(ENTRY_POINTS)}:
        print(kernel.source(target))
"""
    outputs = [
        subprocess.check_output(
            [sys.executable, "-X", "utf8", "-c", script],
            cwd=Path(__file__).parents[2],
            env={**os.environ, "PYTHONHASHSEED": seed},
            timeout=300,
        ).splitlines()
        for seed in ("1", "2")
    ]
    assert outputs[0] == outputs[1] != []
