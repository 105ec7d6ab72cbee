"""Notices that the system has taken a device away, and keeps wgpu from aborting over it."""

from __future__ import annotations

import ctypes
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

import wgpu
from wgpu.backends.wgpu_native._api import libf
from wgpu.backends.wgpu_native._ffi import ffi, lib

from kernelbook.backends._contract import DeviceTaken
from kernelbook.backends.webgpu._aborts import aborts

TRUSTED_SECONDS = 0.2
"""No watchdog strikes so soon after a device was idle, so until then calls take no precautions."""


class Lifeline:
    def __init__(self, device: Any) -> None:
        self._device = device
        self._idle_at = time.time()  # Unlike the other clocks, it runs while a machine sleeps.
        self._probe = ffi.new("WGPUBufferDescriptor *")
        self._probe.size, self._probe.usage = 4, lib.WGPUBufferUsage_CopyDst
        self.is_lost = False
        self.has_been_long = False
        """Whether some work since this was last cleared may have met a watchdog."""

    def call(self, step: Callable[[], object]) -> None:
        """For a submit or a poll, which abort on a lost device where other calls fail."""
        if not self.is_lost and abs(time.time() - self._idle_at) < TRUSTED_SECONDS:
            step()
            return
        self.has_been_long = True
        self.check()
        if sys.platform != "linux":
            step()
        elif aborts(step):
            self.lose()

    def note_idle(self) -> None:
        if abs(time.time() - self._idle_at) >= TRUSTED_SECONDS:
            self.has_been_long = True
            self.check()  # On DX12, all of a removed device's work looks done.
        self._idle_at = time.time()

    def check(self) -> None:
        """Raises DeviceTaken if it is lost. wgpu tells that only by refusing to make something."""
        if not self.is_lost:
            try:
                lib.wgpuBufferRelease(
                    libf.wgpuDeviceCreateBuffer(self._device._internal, self._probe)
                )
                return
            except wgpu.GPUError as error:
                if "lost" not in str(error):
                    return
        self.lose()

    def lose(self) -> NoReturn:
        if not self.is_lost:
            self.is_lost = True
            # Releasing a device polls it.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._device))
            lib.wgpuDeviceAddRef(self._device._internal)
        raise DeviceTaken from None
