"""Frames from a scene, for `kb.live`: drafts while it changes, and more samples while it rests."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from numbers import Real
from types import FunctionType
from typing import TYPE_CHECKING, Any

from kernelbook.arrays._creation import empty
from kernelbook.display._inputs import Inputs
from kernelbook.display._screen import Control
from kernelbook.display._sources import Progress, Request, Size, Source
from kernelbook.lang import Const, Image, clamp, grid_shape, index, mix, vec2, vec4
from kernelbook.lang._camera import Camera
from kernelbook.render._film import MOST_DEPTH, Film, picture_size, shot_of, whole_number
from kernelbook.render._live_tracer import Tracer
from kernelbook.render._optics import optics
from kernelbook.render._own_materials import newest
from kernelbook.runtime._device import Device
from kernelbook.runtime._pins import Pins
from kernelbook.runtime._python_kernel import kernel
from kernelbook.runtime._scope import device as current_device

if TYPE_CHECKING:
    from kernelbook.render._scene import Scene

_DEFAULTS = {"spp": 1024, "max_depth": 8, "exposure": 0, "seed": 0, "camera": None, "cluster": None}
_MOST_SAMPLES = 1 << 16
"""Up to here, the rounding of an f32 sum does not show in 8 bits."""
_MOST_STOPS = 100
_SLIDER_STOPS, _SLIDER_DEPTH = 8, 16
_RESTING_SECONDS = 0.2
"""Drafts go on for this long after a change, as a drag has gaps."""
_UNSOUND_SHARE = 0.01


def _blended(sums: Any, share: Any) -> Any:
    last = vec2(sums.shape) - 1
    place = clamp(share * (last + 1) - 0.5, 0, last)
    top, left = int(place.x), int(place.y)
    bottom, right = min(top + 1, len(sums) - 1), min(left + 1, sums.shape[1] - 1)
    upper = mix(sums[top, left], sums[top, right], place.y - left)
    return mix(upper, mix(sums[bottom, left], sums[bottom, right], place.y - left), place.x - top)


@kernel
def develop_film(sums: Image, image: Image, samples: float, gain: float, is_draft: Const) -> None:
    total = (
        _blended(sums, (vec2(index()) + 0.5) / vec2(grid_shape())) if is_draft else sums[index()]
    )
    is_sound = total.a <= _UNSOUND_SHARE * samples
    image[index()] = vec4(total.rgb / samples * gain, 1) if is_sound else vec4(math.nan)


class SceneSource(Source):
    title = "scene"
    filled = frozenset({"camera"})
    follows_objects = True
    size: Size
    progress: Progress

    def __init__(
        self, scene: Scene, request: Request, device: Device | None, earlier: Source | None
    ) -> None:
        """It is made again when the scene gets another camera or size."""
        if unknown := [name for name in request.arguments if name not in _DEFAULTS]:
            raise TypeError(
                f"a view of a scene has no argument `{unknown[0]}`; it has {', '.join(_DEFAULTS)}"
            )
        given: dict[str, Any] = _DEFAULTS | dict(request.arguments)
        if not isinstance(given["camera"], Camera | None):
            raise TypeError(f"`camera` must be a `kb.Camera`, not {given['camera']!r}")
        self.progress = Progress(0, whole_number(given["spp"], "spp", 1, _MOST_SAMPLES))
        self.controls = _exposure_control(given["exposure"]), _depth_control(given["max_depth"])
        self._seed = whole_number(given["seed"], "seed", 0, 2**32 - 1)
        self._scene, self._request = scene, request
        self._made_for = self._setting()
        self.size = request.size or picture_size(scene.size)
        self.camera = given["camera"] or scene.camera
        optics(scene, self.camera, self.size)
        self.device = device or current_device()

        self._full = self._film = Film(self.size, self.device)
        self._image = empty(self.size[::-1], vec4, self.device)
        self._samples = 0
        """Those of each pixel of the film."""
        self._tracer: Tracer = (
            earlier._tracer
            if isinstance(earlier, SceneSource)
            else _tracer(scene, given["cluster"])
        )
        self._functions: tuple[int, list[FunctionType]] = (-1, [])
        self._seen = self._state()
        self._subject: Any = None
        """All that the film's samples depend on."""
        self._stops: Any = None
        self._changed_at = 0.0

    @property
    def is_mirrored(self) -> bool:  # type: ignore[override]
        return bool(self._scene.mirrored)

    def _setting(self) -> tuple[Any, ...]:
        """A camera that frames the shapes does so anew when one comes or goes, but not moves."""
        scene, accel = self._scene, self._scene.accel
        camera = (len(accel), accel._next_number) if scene._camera is None else repr(scene._camera)
        has_camera = self._request.arguments.get("camera") is not None
        return has_camera or camera, self._request.size or repr(scene.size)

    def _state(self) -> tuple[Any, ...]:
        scene = self._scene
        if self._functions[0] != (edition := scene._edition):
            materials = (each.material for each in list(scene._appearances.values()))
            self._functions = edition, list({m for m in materials if isinstance(m, FunctionType)})
        lens = scene.aperture, scene.focus_distance, scene.pixel_filter, scene.fov_axis
        functions = set(map(newest, self._functions[1]))
        contents = scene._contents() if isinstance(scene.lights, Iterable) else (scene.lights,)
        # By identity and as text, so that a mistake, such as an array or NaN, is left to the frame.
        return tuple(map(id, contents)), contents, repr((*lens, scene.mirrored)), functions

    def is_outdated(self) -> bool:
        return self._made_for != self._setting()

    def has_changed(self) -> bool:
        return self._seen != self._state()

    def moves(self, pins: Pins) -> bool:
        return not self.progress.is_complete

    def render(self, inputs: Inputs, frame: int) -> Any:
        assert inputs.camera is not None
        values: dict[str, Any] = inputs.values
        self._seen = self._state()
        lens = optics(self._scene, inputs.camera, self.size)
        subject = self._seen, lens, values["max_depth"], self._tracer.code()
        has_changed, self._subject = subject != self._subject, None  # A failure spoils the film.
        if has_changed:
            self._changed_at = time.monotonic()
        is_restless = time.monotonic() < self._changed_at + _RESTING_SECONDS or has_changed
        may_draft = inputs.allows_draft and is_restless
        if has_changed or (self.progress.is_draft and not may_draft):
            self._load_film(self._tracer.pace.shrink if may_draft else 1)
        film, stops = self._film, values["exposure"]
        if not self._samples or stops == self._stops:  # The slider need not wait for a sample.
            self._expose(inputs.camera, values["max_depth"], is_restless)
        if has_changed:
            self._changed_at = time.monotonic()
        is_draft = film is not self._full
        develop_film[self._image](film.sums, self._image, self._samples, 2.0**stops, is_draft)
        self._subject, self._stops = subject, stops
        self.progress = Progress(self._samples, self.progress.wanted, is_draft)
        return self._image

    def _load_film(self, shrink: int) -> None:
        width, height = (max(round(side / shrink), 1) for side in self.size)
        if self._film.size != (size := (width, height)):
            self._film = self._full if size == self.size else Film(size, self.device)
        self._film.clear()
        self._samples = 0

    def _expose(self, camera: Camera, max_depth: int, is_restless: bool) -> None:
        film, done = self._film, self._samples
        share = math.prod(film.size) / math.prod(self.size)
        count = self._tracer.pace.samples(share, done, is_restless=is_restless)
        if samples := range(done, min(done + count, self.progress.wanted)):
            shot = shot_of(self._scene, camera, film.size, max_depth, self._seed)
            self._tracer.expose(film, shot, samples, share)
            self._samples = samples.stop
        elif film is not self._full:
            time.sleep(1 / 60)  # A finished draft only waits for the camera to rest.


def _tracer(scene: Scene, cluster: Any) -> Tracer:
    if cluster is None:
        return Tracer(scene)
    from kernelbook.render.ranks._live_tracer import SharedTracer

    return SharedTracer(scene, cluster)


def _exposure_control(stops: Any) -> Control:
    if isinstance(stops, bool) or not isinstance(stops, Real):
        raise TypeError(f"`exposure` must be a number of stops, not {stops!r}")
    if not -_MOST_STOPS <= stops <= _MOST_STOPS:  # type: ignore[operator]
        raise ValueError(
            f"`exposure` is in stops, from -{_MOST_STOPS} to {_MOST_STOPS}, not {stops}; each one "
            "doubles the brightness"
        )
    middle = round(float(stops))
    span = middle - _SLIDER_STOPS, middle + _SLIDER_STOPS
    return Control("exposure", "exposure", "float", float(stops), *span, 0.1)


def _depth_control(given: Any) -> Control:
    depth = whole_number(given, "max_depth", 1, MOST_DEPTH)
    deepest = min(max(_SLIDER_DEPTH, 2 * depth), MOST_DEPTH)
    return Control("max_depth", "max_depth", "int", depth, 1, deepest)
