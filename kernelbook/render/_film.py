"""Collects a picture's samples on a device, and `scene.render`."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelbook._errors import CompileError
from kernelbook.arrays._creation import zeros
from kernelbook.lang import Image, index, vec4
from kernelbook.lang._camera import Camera
from kernelbook.raytrace._progress import progress_bar
from kernelbook.render._optics import PIXEL_FILTERS, optics
from kernelbook.render._own_materials import explained, maker_of
from kernelbook.render._pace import Pace
from kernelbook.render._path_tracer import Batch, Lens, trace_first_surfaces, trace_paths
from kernelbook.render._tables import Tables
from kernelbook.render._texture import MOST_SIDE
from kernelbook.runtime._device import Device
from kernelbook.runtime._host_data import integers_of
from kernelbook.runtime._python_kernel import kernel
from kernelbook.runtime._scope import device as current_device

if TYPE_CHECKING:
    from kernelbook.render._scene import Scene

OUTPUTS = ("radiance", "albedo", "normal", "depth")
MOST_DEPTH, MOST_SAMPLES, _MOST_PIXELS = 1024, 1 << 24, 1 << 25
SAMPLES_IN_F32 = 4096
"""Beyond these, a sum's rounding would begin to show."""
_LAUNCH_SECONDS = 0.1
"""Short for an interrupt and a GPU's watchdog, and long beside a launch's ragged end."""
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
    width, height = sides
    if not (min(sides) > 0 and max(sides) <= MOST_SIDE and width * height <= _MOST_PIXELS):
        raise ValueError(
            f"`size` is {width:,} × {height:,} pixels, but a picture has 1 to {MOST_SIDE:,} on "
            f"each side and at most {_MOST_PIXELS:,} in all"
        )
    return width, height


class Shot(NamedTuple):
    """All that a picture's samples depend on, but for the scene's contents."""

    size: tuple[int, int]
    optics: tuple[float, ...]
    pixel_filter: int
    max_depth: int
    seed: int
    output: str


def shot_of(
    scene: Scene,
    camera: Camera,
    size: tuple[int, int],
    max_depth: int,
    seed: int,
    output: str = "radiance",
) -> Shot:
    vectors = optics(scene, camera, size)
    return Shot(size, vectors, PIXEL_FILTERS.index(scene.pixel_filter), max_depth, seed, output)


class Block(NamedTuple):
    """The samples with these numbers, of each pixel in these rows."""

    rows: range
    samples: range


class Film:
    """`sums` has the sum of each pixel's samples. For radiance, its fourth channel counts those
    that were left out, as they were not finite."""

    def __init__(self, size: tuple[int, int], device: Device) -> None:
        self.size, self.device = size, device
        self.sums = zeros(size[::-1], vec4, device)

    def clear(self) -> None:
        clear_film[self.sums](self.sums)

    def expose(self, scene: Scene, shot: Shot, block: Block) -> None:
        """Adds the block's samples, without waiting for them. With none, it only compiles."""
        lens = Lens(*np.reshape(shot.optics, (-1, 3)), shot.pixel_filter)  # type: ignore[call-arg]
        (rows, samples), is_radiance = block, shot.output == "radiance"
        launch = (trace_paths if is_radiance else trace_first_surfaces)[len(rows), self.size[0]]
        option = shot.max_depth if is_radiance else shot.output
        # A changed accel is built first, as that may take another device's lock.
        scene.accel._kernel_argument(self.device)
        with self.device._connection.held() as driver:
            tables = tables_of(scene, self.device)
            tables.follow(scene)
            features, limit = tables.features, driver.generator.target.cuts_loops_after
            step = len(samples) if limit is None else limit // (_TRIPS_A_SEGMENT * shot.max_depth)
            step = max(step, 1)
            for first in samples[::step] or [samples.start]:
                batch = Batch(shot.seed, first, min(first + step, samples.stop), rows.start)  # type: ignore[call-arg]
                try:
                    launch(tables.accel, tables.records, features, self.sums, lens, batch, option)
                except CompileError as error:
                    makers = [maker_of(each.material) for each in list(scene._appearances.values())]
                    raise explained(error, makers) from None


def tables_of(scene: Scene, device: Device) -> Tables:
    tables = scene._tables.get(device)
    if tables is None or tables.connection is not device._connection:
        tables = scene._tables[device] = Tables(device)
    return tables


class LongExposure:
    """Takes any number of samples on the current device, in short launches."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.film = Film(size, current_device())
        # A GPU needs all the pixels to be full, but a processor does not.
        self._in_bands = self.film.device._driver.cores > 0
        self._pace = Pace(_LAUNCH_SECONDS, in_bands=self._in_bands)
        self._on_film = np.zeros(size[1], int)
        """The samples of each row since the film's were moved to `_earlier`."""
        self._earlier: NDArray[np.float64] | None = None

    def add(
        self, scene: Scene, shot: Shot, block: Block, advance: Callable[[int], None] | None = None
    ) -> None:
        """`advance` is told the paths of each launch."""
        film, (rows, samples) = self.film, block
        on_film = self._on_film[rows.start : rows.stop]
        while samples:
            if on_film.max() == SAMPLES_IN_F32:
                self._earlier, self._on_film[:] = self.sums().astype(np.float64), 0
                film.clear()
            fitting = self._pace.samples(film.size[0] * len(rows))
            some = samples[: min(fitting, SAMPLES_IN_F32 - on_film.max())]
            for band in self._bands(rows, len(some)):
                began, paths = time.perf_counter(), len(some) * len(band) * film.size[0]
                film.expose(scene, shot, Block(band, some))
                film.device.synchronize()
                self._pace.note(paths, time.perf_counter() - began)
                if advance:
                    advance(paths)
            on_film += len(some)
            samples = samples[len(some) :]

    def _bands(self, rows: range, samples: int) -> Iterator[range]:
        while rows:
            # A power of two, as each height has a launch of its own to be prepared.
            height = 1 << self._pace.rows(self.film.size[0], samples).bit_length() - 1
            band = rows[:height] if self._in_bands else rows
            yield band
            rows = rows[len(band) :]

    def sums(self) -> NDArray[Any]:
        sums = self.film.sums.numpy()
        return sums if self._earlier is None else self._earlier + sums


def render(
    scene: Scene,
    size: Any,
    spp: int,
    max_depth: int,
    seed: int,
    output: str,
    progress: bool,
    cluster: Any,
) -> NDArray[np.float32]:
    size = picture_size(scene.size if size is None else size)
    spp = whole_number(spp, "spp", 1, MOST_SAMPLES)
    max_depth = whole_number(max_depth, "max_depth", 1, MOST_DEPTH)
    seed = whole_number(seed, "seed", 0, 2**32 - 1)
    if output not in OUTPUTS:
        raise ValueError(f"`output` is one of {OUTPUTS}, not {output!r}")
    shot = shot_of(scene, scene.camera, size, max_depth, seed, output)
    with progress_bar(spp * size[0] * size[1], "rendering", "paths", shown=progress) as bar:
        if cluster is None:
            exposure = LongExposure(size)
            exposure.add(scene, shot, Block(range(size[1]), range(spp)), bar.advance)
            sums = exposure.sums()
        else:
            from kernelbook.render.ranks._team import Team

            sums = Team(scene, cluster).render(shot, spp, bar.advance)
    return _developed(sums, spp, output)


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
