"""From a million triangles in NumPy to the first hit, beside Embree's medium-quality build."""

import ctypes
import gc
import os
from collections.abc import Iterator
from time import perf_counter
from typing import Any
from unittest import mock

import numpy as np

import kernelbook as kb
from benchmarks.checks import require_close
from benchmarks.devices import device_for
from benchmarks.machine import is_emulated
from benchmarks.render.scenes import Arrays, knot
from benchmarks.row import OURS, Figure, Row
from benchmarks.timing import QUICK, Effort, interleave
from benchmarks.workload import AbsentError
from kernelbook.raytrace._embree import embree

_CASES = ("cuda", "1"), ("vulkan", "1"), ("cpu", "1"), ("cpu", "0")
_MOST_BYTES = 200
_MemoryMonitor = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_bool)


def measure(effort: Effort) -> Iterator[Row]:
    arrays = knot(20_000 if effort == QUICK else 1_000_000)
    for backend, with_embree in _CASES:
        name = backend + " without Embree" * (with_embree == "0")
        row = Row("render", f"build, {name}", f"{len(arrays[1]):,}", 2)
        memory = Row("render", f"tree, {name}", row.size)
        with row.attempt(OURS):
            device, library = device_for(row, backend), embree()
            if device and is_emulated(device.name):
                raise AbsentError("not a GPU")
            if device:
                with mock.patch.dict(os.environ, KERNELBOOK_EMBREE=with_embree), kb.use(device):
                    memory.figure = Figure(
                        _bytes(arrays, library), "B a triangle", None, _MOST_BYTES
                    )
                    samplers = {OURS: lambda: _ours(arrays)[0]}
                    if library:
                        samplers["Embree"] = lambda library=library: _embrees(library, arrays)
                    row.samples = interleave(samplers, effort.rounds)
        yield row
        if memory.figure:
            yield memory


def _ours(arrays: Arrays) -> tuple[float, kb.Mesh, kb.Accel]:
    corners = arrays[0][arrays[1][len(arrays[1]) // 3]].astype(np.float64)
    normal = np.cross(corners[1] - corners[0], corners[2] - corners[0])
    normal *= 1e-3 / np.linalg.norm(normal)
    gc.collect()
    start = perf_counter()
    mesh, accel = kb.Mesh(*arrays), kb.Accel()
    accel.add(mesh)
    hit = accel.trace(corners.mean(axis=0) + normal, -normal)
    seconds = perf_counter() - start
    require_close(np.array([hit["t"], hit["triangle"]]), np.array([1, len(arrays[1]) // 3]), 1e-3)
    return seconds, mesh, accel


def _bytes(arrays: Arrays, library: Any) -> float:
    """All that is kept: on the device, in Embree, and on the host, the mesh itself included."""
    _ours(arrays)
    gc.collect()
    changes: list[int] = []
    monitor = _MemoryMonitor(lambda _, change, __: changes.append(change) or True)
    if library:
        watch = library.rtc.rtcSetDeviceMemoryMonitorFunction
        watch(ctypes.c_void_p(library.device), monitor, None)
    before = kb.device().memory().bytes
    _, mesh, _accel = _ours(arrays)
    if library:
        watch(ctypes.c_void_p(library.device), None, None)
    gc.collect()
    host = [mesh.vertices, mesh.faces, *(mesh._topology or ())[:1]]
    kept = kb.device().memory().bytes - before + sum(changes) + sum(each.nbytes for each in host)
    return kept / len(mesh.faces)


def _embrees(library: Any, arrays: Arrays) -> float:
    """With its defaults, which are medium quality and not watertight."""
    rtc, start = library.rtc, perf_counter()
    scene, geometry = rtc.rtcNewScene(library.device), rtc.rtcNewGeometry(library.device, 0)
    for kind, form, array in ((1, 0x9003, arrays[0]), (0, 0x5003, arrays[1])):
        buffer = rtc.rtcSetNewGeometryBuffer(geometry, kind, 0, form, 12, len(array))
        ctypes.memmove(buffer, array.ctypes.data, array.nbytes)
    rtc.rtcCommitGeometry(geometry)
    rtc.rtcAttachGeometryByID(scene, geometry, 0)
    rtc.rtcCommitScene(scene)
    seconds = perf_counter() - start
    library.check()
    rtc.rtcReleaseGeometry(geometry)
    rtc.rtcReleaseScene(scene)
    return seconds
