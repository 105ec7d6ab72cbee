"""The cpu backend for Arm: its processors, and the kernels that are harvested for them."""

from kernelbook.backends import _jit
from kernelbook.backends.cpu import _backend
from kernelbook.codegen.llvm._machine import NARROW

APPLE = _jit.arm_processor("arm64-apple-darwin", "apple-m1")
LINUX = _jit.arm_processor("aarch64-unknown-linux-gnu", "generic")


def generator(test):
    return _backend.generator(NARROW)
