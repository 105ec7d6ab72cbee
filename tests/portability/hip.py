"""What the tests of `hip` share. `KERNELBOOK_TEST_ROCM` names a ROCm for them alone."""

import os

import pytest

from kernelbook.backends._contract import Absent
from kernelbook.backends.hip import _hiprtc
from kernelbook.backends.hip._backend import HipGenerator

ARCHITECTURES = {"gfx942": 64, "gfx1100": 32}
"""With the lanes of a wave."""


def generator(test):
    # `test_hip.py` has these two in AMD's sizes.
    is_sized_for_the_cpu = "memory_up_to_the_limit" in test or "arrays_up_to_the_limit" in test
    wanted = test.startswith("tests/conformance/") and not is_sized_for_the_cpu
    return HipGenerator() if wanted else None


def give_up(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def load_hiprtc():
    with pytest.MonkeyPatch.context() as environment:
        if folder := os.environ.get("KERNELBOOK_TEST_ROCM"):
            environment.setenv("ROCM_PATH", folder)
        try:
            _hiprtc.edition()
        except Absent as reason:
            give_up(f"hipRTC is missing; set KERNELBOOK_TEST_ROCM ({reason})")
    return _hiprtc
