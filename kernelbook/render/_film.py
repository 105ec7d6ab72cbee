"""Collects a picture's samples on a device, and `scene.render`."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from kernelbook._errors import CompileError
from kernelbook.arrays._creation import zeros
from kernelbook.display._renderer import check_size
from kernelbook.lang import Image, index, vec4
from kernelbook.lang._camera import Camera
from kernelbook.raytrace._progress import progress_bar
from kernelbook.render._optics import PIXEL_FILTERS, optics
from kernelbook.render._own_materials import explained
from kernelbook.render._path_tracer import Batch, Lens, trace_first_surfaces, trace_paths
from kernelbook.render._tables import Tables
from kernelbook.runtime._device import Device
from kernelbook.runtime._host_data import integers_of
from kernelbook.runtime._python_kernel import kernel
from kernelbook.runtime._scope import device as current_device

if TYPE_CHECKING:
    from kernelbook.render._scene import Scene

OUTPUTS = ("radiance", "albedo", "normal", "depth")
MOST_DEPTH, MOST_SAMPLES = 1024, 1 << 24
_SAMPLES_IN_F32 = 4096
"""Beyond these, a sum's rounding would begin to show."""
_LAUNCH_SECONDS = 0.1
"""Short for an interrupt and a GPU's watchdog, and long beside a launch's ragged end."""
_FIRST_PATHS, _FASTEST_GROWTH, _SAMPLES_IN_A_BAND = 2.0**18, 64, 128
_TRIPS_A_SEGMENT = 1000
"""A generous guess at a path's loops, for a driver that cuts them short."""


@kernel
def clear_film(sums: Image) -> None:
    sums[index()] = vec4(0)


def whole_number(given: Any, name: str, least: int, most: int) -> int:
    if isinstance(given, bool) or not isinstance(given, int | np.integer):
        raise TypeError(f"`{name}` must be an integer, not {given!r}")
    if not least <= given <= most:
        raise ValueError(f"`{name}` must be from {least} to {most:,}, not {given:,}")
    return int(given)


def picture_size(given: Any) -> tuple[int, int]:
    sides = integers_of(tuple(given)) if np.iterable(given) else None
    if sides is None or len(sides) != 2:
        raise TypeError(f"`size` must be two integers, (w, h), not {given!r}")
    check_size((sides[0], sides[1]), "`size`")
    return sides[0], sides[1]


class Film:
    """`sums` has the sum of each pixel's samples. For radiance, its fourth channel counts those
    that were left out, as they were not finite."""

    def __init__(self, size: tuple[int, int], device: Device) -> None:
        self.size, self.device = size, device
        self.sums = zeros(size[::-1], vec4, device)
        self.samples = 0

    def clear(self) -> None:
        clear_film[self.sums](self.sums)
        self.samples = 0

    def expose(
        self,
        scene: Scene,
        camera: Camera,
        samples: int,
        max_depth: int,
        seed: int = 0,
        output: str = "radiance",
    ) -> None:
        """Adds as many samples to each pixel, without waiting for them."""
        self.expose_rows(range(self.size[1]), scene, camera, samples, max_depth, seed, output)
        self.samples += samples

    def expose_rows(
        self,
        rows: range,
        scene: Scene,
        camera: Camera,
        samples: int,
        max_depth: int,
        seed: int,
        output: str,
    ) -> None:
        """The caller adds to `samples` once every row has had them."""
        vectors = np.reshape(optics(scene, camera, self.size), (-1, 3))
        lens = Lens(*vectors, PIXEL_FILTERS.index(scene.pixel_filter))  # type: ignore[call-arg]
        end, is_radiance = self.samples + samples, output == "radiance"
        launch = (trace_paths if is_radiance else trace_first_surfaces)[len(rows), self.size[0]]
        # A changed accel is built first, as that may take another device's lock.
        scene.accel._kernel_argument(self.device)
        with self.device._connection.held() as driver:
            tables = tables_of(scene, self.device)
            tables.follow(scene)
            features, limit = tables.features, driver.generator.target.cuts_loops_after
            step = samples if limit is None else max(limit // (_TRIPS_A_SEGMENT * max_depth), 1)
            for first in range(self.samples, end, step):
                batch = Batch(seed, first, min(first + step, end), rows.start)  # type: ignore[call-arg]
                scenery = tables.accel, tables.records, features
                try:
                    launch(*scenery, self.sums, lens, batch, max_depth if is_radiance else output)
                except CompileError as error:
                    materials = [each.material for each in list(scene._appearances.values())]
                    raise explained(error, materials) from None


def tables_of(scene: Scene, device: Device) -> Tables:
    tables = scene._tables.get(device)
    if tables is None or tables.connection is not device._connection:
        tables = scene._tables[device] = Tables(device)
    return tables


class _Pace:
    """Cuts a picture into launches of about `_LAUNCH_SECONDS`.

    A lane idles at the end of a launch, the less the more samples it has had. A GPU needs all the
    pixels to be full, but a processor does not, so there the launches are bands of rows.
    """

    def __init__(self, film: Film) -> None:
        self._width, self._height = film.size
        self._in_bands = film.device._driver.cores > 0
        self._paths = _FIRST_PATHS

    @property
    def samples(self) -> int:
        fitting = int(self._paths / (self._width * self._height))
        return max(fitting, _SAMPLES_IN_A_BAND if self._in_bands else 1)

    def bands(self, samples: int) -> Iterator[range]:
        """It times what is done with each."""
        top = 0
        while top < self._height:
            # A power of two, as each height has a launch of its own to be prepared.
            fitting = 1 << int(self._paths / (self._width * samples) / 2).bit_length()
            rows = range(top, min(top + fitting, self._height) if self._in_bands else self._height)
            began = time.perf_counter()
            yield rows
            seconds, paths = time.perf_counter() - began, len(rows) * self._width * samples
            self._paths = min(paths * _LAUNCH_SECONDS / seconds, _FASTEST_GROWTH * paths)
            top = rows.stop


def render(
    scene: Scene, size: Any, spp: int, max_depth: int, seed: int, output: str, progress: bool
) -> NDArray[np.float32]:
    size = picture_size(scene.size if size is None else size)
    spp = whole_number(spp, "spp", 1, MOST_SAMPLES)
    max_depth = whole_number(max_depth, "max_depth", 1, MOST_DEPTH)
    seed = whole_number(seed, "seed", 0, 2**32 - 1)
    if output not in OUTPUTS:
        raise ValueError(f"`output` is one of {OUTPUTS}, not {output!r}")
    film, camera, total = Film(size, current_device()), scene.camera, None
    pace = _Pace(film)
    with progress_bar(spp * size[0] * size[1], "rendering", "paths", shown=progress) as bar:
        while (done := film.samples) < spp:
            count = min(pace.samples, spp - done, _SAMPLES_IN_F32 - done % _SAMPLES_IN_F32)
            for rows in pace.bands(count):
                film.expose_rows(rows, scene, camera, count, max_depth, seed, output)
                film.device.synchronize()
                bar.advance(count * len(rows) * size[0])
            film.samples += count
            if film.samples % _SAMPLES_IN_F32 == 0 and film.samples < spp:
                total = film.sums.numpy().astype(np.float64) + (0 if total is None else total)
                clear_film[film.sums](film.sums)
    return _developed(
        film.sums.numpy() if total is None else total + film.sums.numpy(), spp, output
    )


def _developed(sums: NDArray[Any], spp: int, output: str) -> NDArray[np.float32]:
    counts = sums[..., 3]
    if output == "depth":
        return np.where(counts > 0, sums[..., 0] / np.maximum(counts, 1), np.inf).astype(np.float32)
    if output == "radiance" and counts.any():
        warnings.warn(
            f"{int(counts.sum()):,} samples were negative, NaN or over 1e30, and count as black; "
            "check the scene's own materials",
            stacklevel=4,
        )
    image = np.empty((*counts.shape, 3), np.float32)
    for channel in range(3):
        np.divide(sums[..., channel], spp, out=image[..., channel])
    return image
