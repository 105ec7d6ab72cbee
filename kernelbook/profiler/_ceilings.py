"""Measures the ceilings of a roofline: a device's bandwidth, and its speed at f32 arithmetic."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from kernelbook._errors import BackendUnavailable, KernelError, Unsupported
from kernelbook.arrays._creation import zeros
from kernelbook.lang import vec2, vec4
from kernelbook.profiler._ceiling_kernels import FLOPS_IN_A_ROUND, multiply_and_add, stream
from kernelbook.profiler._data import ProfileData
from kernelbook.runtime._device import Device
from kernelbook.runtime._discovery import devices
from kernelbook.runtime._recording import muted
from kernelbook.runtime._scope import Scope, entered

_BEYOND_CACHES = {"discrete": 1 << 30}
_BEYOND_SMALLER_CACHES = 1 << 28
_ROUNDS = 256
_FEWEST_THREADS, _MOST_THREADS = 1 << 12, 1 << 24
_LONG_ENOUGH_SECONDS = 0.005
_WARM_UP_SECONDS = 0.1
_SAMPLING_SECONDS = 0.2


def add_ceilings(data: ProfileData, label: str) -> str:
    """Puts those of one device into `data.devices`, or else returns why it could not."""
    facts = data.devices.get(label)
    if facts is None:
        return "the profile does not say what device it is"
    if facts.peak_gflops and facts.peak_gb_per_s:
        return ""
    if facts.kind == "interpreter":
        return "it is an interpreter"
    backend = label.partition("@")[0].partition(":")[0]
    twins = [each for each in devices() if (each.backend, each.name) == (backend, facts.name)]
    if not twins:
        return f"{facts.name} is not here. Draw the roofline where it is, and then save the profile"
    try:
        gflops, gb_per_s = measure(twins[0])
    except (MemoryError, Unsupported, BackendUnavailable, KernelError) as error:
        return "measuring failed: " + str(error).partition("\n")[0]
    data.devices[label] = replace(facts, peak_gflops=gflops, peak_gb_per_s=gb_per_s)
    return ""


@cache
def measure(device: Device) -> tuple[float, float]:
    """GFLOP/s and GB/s. A cell's flags do not apply, and other threads' launches have to wait."""
    connection = device._connection
    with muted(), entered(Scope(device)), connection.lock, connection.sessions.separate():
        return _flops_per_second(device) / 1e9, _bytes_per_second(device) / 1e9


def _bytes_per_second(device: Device) -> float:
    nbytes = _BEYOND_CACHES.get(device.kind, _BEYOND_SMALLER_CACHES)
    values = zeros(min(nbytes, device.limits["array_bytes"]) // 4)
    try:
        return 2 * values.nbytes / _fastest(device, partial(stream[len(values)], values))
    finally:
        values.free()


def _flops_per_second(device: Device) -> float:
    # On cpu a value takes two registers: twelve chains spill, and reach half the speed of six.
    first = vec2(0, 1) if device.kind == "cpu" else vec4(0, 1, 2, 3)
    threads = _FEWEST_THREADS
    while True:
        launch = partial(multiply_and_add[threads], zeros(threads), first, 0.5, 0.25, _ROUNDS)
        _seconds(device, launch)  # It may have to be compiled.
        # Of two, so that one hiccup does not pass for enough work to fill the device.
        seconds = min(_seconds(device, launch), _seconds(device, launch))
        if seconds >= _LONG_ENOUGH_SECONDS or threads >= _MOST_THREADS:
            return threads * _ROUNDS * len(first) * FLOPS_IN_A_ROUND / _fastest(device, launch)
        threads *= 4


def _seconds(device: Device, launch: Callable[[], None]) -> float:
    with device._connection.held() as driver:
        seconds, _ = driver.measure(launch)
    device.synchronize()
    return seconds


def _fastest(device: Device, launch: Callable[[], None]) -> float:
    """Warms up by time, as an idle GPU takes a while to reach its speed."""

    def sample(seconds: float) -> list[float]:
        deadline, samples = time.perf_counter() + seconds, [_seconds(device, launch)]
        while time.perf_counter() < deadline:
            samples.append(_seconds(device, launch))
        return samples

    sample(_WARM_UP_SECONDS)
    return min(sample(_SAMPLING_SECONDS))
