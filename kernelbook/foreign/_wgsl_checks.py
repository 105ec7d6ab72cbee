"""Finds a shader's errors before any launch, in the clearest words that are to be had."""

from __future__ import annotations

from contextlib import suppress

from kernelbook._errors import CompileError, Unsupported
from kernelbook.backends._contract import Driver
from kernelbook.frontends.wgsl._shader import Shader
from kernelbook.frontends.wgsl._translate import check
from kernelbook.runtime._device import Device


def check_shader(shader: Shader, device: Device) -> None:
    """What a device lacks waits for a launch, which may be on another."""
    if device._driver.generator.language != "wgsl":
        _check_translation(shader)
        return
    try:
        with device._connection.held() as driver:
            check_as_written(shader, driver)
    except Unsupported:
        _check_translation(shader)


def check_as_written(shader: Shader, driver: Driver) -> None:
    try:
        driver.check_wgsl(shader)
    except CompileError as refusal:
        error = refusal
    else:
        return
    _check_translation(shader)  # It says more about an error than a driver does.
    raise error


def _check_translation(shader: Shader) -> None:
    for entry in shader.entries.values():
        with suppress(Unsupported):
            check(shader, entry)
