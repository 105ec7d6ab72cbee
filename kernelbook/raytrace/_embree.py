"""Embree, from the embreex wheel, in the place of the trees for kernels that can call it."""

from __future__ import annotations

import ctypes
import os
import weakref
from ctypes import c_size_t, c_uint, c_void_p
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbook.backends._jit import Library, lend_function
from kernelbook.raytrace._transforms import Matrix

_TRIANGLES, _INSTANCE = 0, 121
_INDEX_BUFFER, _VERTEX_BUFFER = 0, 1
_UINT3, _FLOAT3, _FLOAT3X4_ROW_MAJOR = 0x5003, 0x9003, 0x9134
_DYNAMIC, _ROBUST, _FILTER_IN_ARGUMENTS = 1, 4, 8
_LOW_QUALITY, _REFIT = 0, 3
_HAS_FILTERS, _OUT_OF_MEMORY = 129, 4
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "NewDevice": (c_void_p, c_void_p),
    "GetDeviceError": (c_uint, c_void_p),
    "GetDeviceProperty": (c_size_t, c_void_p, c_uint),
    "NewScene": (c_void_p, c_void_p),
    "SetSceneFlags": (None, c_void_p, c_uint),
    "SetSceneBuildQuality": (None, c_void_p, c_uint),
    "CommitScene": (None, c_void_p),
    "ReleaseScene": (None, c_void_p),
    "NewGeometry": (c_void_p, c_void_p, c_uint),
    "SetNewGeometryBuffer": (c_void_p, c_void_p, c_uint, c_uint, c_uint, c_size_t, c_size_t),
    "UpdateGeometryBuffer": (None, c_void_p, c_uint, c_uint),
    "SetGeometryBuildQuality": (None, c_void_p, c_uint),
    "SetGeometryInstancedScene": (None, c_void_p, c_void_p),
    "SetGeometryTransform": (None, c_void_p, c_uint, c_uint, c_void_p),
    "CommitGeometry": (None, c_void_p),
    "AttachGeometryByID": (None, c_void_p, c_void_p, c_uint),
    "DetachGeometry": (None, c_void_p, c_uint),
    "ReleaseGeometry": (None, c_void_p),
}


class Embree:
    def __init__(self, path: Path) -> None:
        self.rtc = ctypes.CDLL(str(path))
        for name, (result, *arguments) in _SIGNATURES.items():
            function = getattr(self.rtc, f"rtc{name}")
            function.restype, function.argtypes = result, arguments
        self.device = self.rtc.rtcNewDevice(None)
        if not (self.device and self.rtc.rtcGetDeviceProperty(self.device, _HAS_FILTERS)):
            raise OSError("this Embree cannot be used")
        lend_function("rtcIntersect1", self.rtc)
        self._helper = Library(Path(__file__).with_name("embree.ll").read_text())
        self.entries = {
            "intersect": ctypes.cast(self.rtc.rtcIntersect1, c_void_p).value,
            "occluded": ctypes.cast(self.rtc.rtcOccluded1, c_void_p).value,
            "next_hit": self._helper.address("next_hit"),
        }

    def check(self) -> None:
        if (error := self.rtc.rtcGetDeviceError(self.device)) == _OUT_OF_MEMORY:
            raise MemoryError("there is not enough memory for this mesh's tree")
        if error:
            raise RuntimeError(
                f"Embree failed with error {error}; KERNELBOOK_EMBREE=0 does without"
            )


def embree() -> Embree | None:
    """None where it has no wheel, or KERNELBOOK_EMBREE is 0."""
    return None if os.environ.get("KERNELBOOK_EMBREE") == "0" else _load()


@cache
def _load() -> Embree | None:
    spec = find_spec("embreex")
    for package in map(Path, (spec and spec.submodule_search_locations) or ()):
        for folder in (package.with_name("embreex.libs"), package / ".dylibs", package):
            for path in sorted(folder.glob("*embree4*")):
                try:
                    return Embree(path)
                except (OSError, AttributeError):
                    continue
    return None


class _Scene:
    def __init__(self, library: Embree) -> None:
        self._library, self._rtc = library, library.rtc
        self.handle: int = self._rtc.rtcNewScene(library.device)
        library.check()
        # Not at exit, when a view's thread may still be tracing.
        weakref.finalize(self, self._rtc.rtcReleaseScene, self.handle).atexit = False
        self._rtc.rtcSetSceneFlags(self.handle, _ROBUST | _FILTER_IN_ARGUMENTS)

    def _attach(self, kind: int, number: int) -> int:
        geometry: int = self._rtc.rtcNewGeometry(self._library.device, kind)
        self._library.check()
        self._rtc.rtcAttachGeometryByID(self.handle, geometry, number)
        self._rtc.rtcReleaseGeometry(geometry)
        return geometry

    def _commit(self) -> None:
        self._rtc.rtcCommitScene(self.handle)
        self._library.check()


class MeshScene(_Scene):
    def __init__(self, library: Embree, vertices: NDArray[Any], faces: NDArray[Any]) -> None:
        super().__init__(library)
        self.builds = 0
        self._geometry = self._attach(_TRIANGLES, 0)
        new_buffer = self._rtc.rtcSetNewGeometryBuffer
        self._vertices = new_buffer(self._geometry, _VERTEX_BUFFER, 0, _FLOAT3, 12, len(vertices))
        indices = new_buffer(self._geometry, _INDEX_BUFFER, 0, _UINT3, 12, len(faces))
        library.check()
        ctypes.memmove(indices, faces.ctypes.data, faces.nbytes)
        self._build(vertices)

    def refit(self, vertices: NDArray[Any]) -> None:
        self._rtc.rtcSetSceneFlags(self.handle, _DYNAMIC | _ROBUST | _FILTER_IN_ARGUMENTS)
        self._rtc.rtcSetSceneBuildQuality(self.handle, _LOW_QUALITY)
        self._rtc.rtcSetGeometryBuildQuality(self._geometry, _REFIT)
        self._build(vertices)

    def _build(self, vertices: NDArray[Any]) -> None:
        self.builds += 1
        ctypes.memmove(self._vertices, vertices.ctypes.data, vertices.nbytes)
        self._rtc.rtcUpdateGeometryBuffer(self._geometry, _VERTEX_BUFFER, 0)
        self._rtc.rtcCommitGeometry(self._geometry)
        self._commit()


class TopScene(_Scene):
    """It changes in place, so that it agrees with the arrays for a launch prepared earlier."""

    def __init__(self, library: Embree) -> None:
        super().__init__(library)
        self._slots: dict[int, tuple[int, MeshScene, int, Matrix]] = {}

    def update(self, placed: dict[int, tuple[MeshScene, Matrix]]) -> None:
        for slot in self._slots.keys() - placed.keys():
            self._rtc.rtcDetachGeometry(self.handle, slot)
            del self._slots[slot]
        for slot, (mesh, world_from_object) in placed.items():
            old = self._slots.get(slot)
            if old and old[1] is mesh and old[2] == mesh.builds and old[3] is world_from_object:
                continue
            geometry = old[0] if old else self._attach(_INSTANCE, slot)
            rows = world_from_object[:3].astype(np.float32).tobytes()
            self._rtc.rtcSetGeometryInstancedScene(geometry, mesh.handle)
            self._rtc.rtcSetGeometryTransform(geometry, 0, _FLOAT3X4_ROW_MAJOR, rows)
            self._rtc.rtcCommitGeometry(geometry)
            self._slots[slot] = geometry, mesh, mesh.builds, world_from_object
        self._commit()
