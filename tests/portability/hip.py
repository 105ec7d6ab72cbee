"""What the tests of `hip` share. `KERNELBOOK_TEST_ROCM` names a ROCm for them alone."""

import os

import pytest

from kernelbook.backends._contract import Absent
from kernelbook.backends.hip import _hiprtc
from kernelbook.backends.hip._backend import HipGenerator

ARCHITECTURES = {"gfx942": 64, "gfx1100": 32}
"""With the lanes of a wave."""


def generator(test):
    return HipGenerator() if test.startswith("tests/conformance/") else None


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
