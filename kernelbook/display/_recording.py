"""Recording frames to a file, one at a time."""

from __future__ import annotations

import math
import numbers
import os
import shutil
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbook.display._video_formats import FORMATS, Clip, Format

_LOWEST_FPS, _HIGHEST_FPS = 0.1, 1000
_MOST_FRAMES = 216_000
"""An hour at 60 frames a second. More is a mistake, and would fill a disk."""


def record(
    path: str | os.PathLike[str],
    seconds: float,
    fps: float,
    render: Callable[[float], NDArray[np.uint8]],
) -> Path:
    """Writes the (h, w, 4) frames `render(0)`, `render(1 / fps)`, … without their alpha.

    Where the format cannot play that fast, every frame is still rendered, so that a simulation
    gets as far, and some are left out of the file.
    """
    target = _checked_target(path)
    video = _format_of(target)
    count = _count_frames(seconds, fps)
    duration = count / Fraction(float(fps)).limit_denominator(10_000)
    kept = max(1, min(count, math.floor(duration * video.highest_fps)))

    with _replacing(target) as partial, _progress_bar(target.name, count) as bar:

        def frames() -> Iterator[NDArray[np.uint8]]:
            for number, frame in enumerate(_render_all(render, count, float(fps))):
                if number * kept % count < kept:
                    yield frame
                bar.update()

        video.write(partial, Clip(frames(), kept, kept / duration))
    return target


def _checked_target(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"record needs a file name such as 'clip.gif' first, not {path!r}")
    target = Path(path).expanduser()
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"cannot record to {str(target)!r}: there is no folder {str(target.parent)!r}. "
            "Create it first."
        )
    if target.exists() and not target.is_file():
        raise ValueError(
            f"cannot record to {str(target)!r}: it exists, and is not a file. "
            "Give a file name such as 'clip.gif'."
        )
    return target


def _format_of(target: Path) -> Format:
    video = FORMATS.get(target.suffix.lower())
    if video is None:
        raise ValueError(
            f"cannot tell the format of {target.name!r}. End the name with one of "
            f"{', '.join(FORMATS)}."
        )
    return video


def _count_frames(seconds: float, fps: float) -> int:
    for name, value in (("seconds", seconds), ("fps", fps)):
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a number, not {value!r}")
    if not seconds > 0:
        raise ValueError(f"seconds must be more than 0, not {seconds}")
    if not _LOWEST_FPS <= fps <= _HIGHEST_FPS:
        raise ValueError(f"fps must be from {_LOWEST_FPS} to {_HIGHEST_FPS}, not {fps}")
    if seconds > _MOST_FRAMES / float(fps):
        raise ValueError(
            f"{seconds} seconds at {fps} frames a second is more than the {_MOST_FRAMES:,} frames "
            "that a recording may have. Lower seconds or fps."
        )
    return max(1, round(float(seconds) * float(fps)))


def _render_all(
    render: Callable[[float], NDArray[np.uint8]], count: int, fps: float
) -> Iterator[NDArray[np.uint8]]:
    first_size = None
    for number in range(count):
        frame = render(number / fps)
        size = f"{frame.shape[1]} × {frame.shape[0]}"
        first_size = first_size or size
        if size != first_size:
            raise ValueError(
                f"frame {number} has {size} pixels, but the recording began with {first_size}. "
                "Keep the picture one size while recording."
            )
        yield np.ascontiguousarray(frame[..., :3])


@contextmanager
def _replacing(target: Path) -> Iterator[Path]:
    """Gives a new file, which takes the target's place only if the block succeeds."""
    real = target.resolve()  # A link stays a link.
    partial = real.with_name(f".kernelbook-{uuid.uuid4().hex}.partial")
    try:
        try:
            partial.touch()  # Not `tempfile`, whose files nobody else may read.
        except OSError as error:
            raise type(error)(
                f"cannot record to {str(target)!r}: {error.strerror}. Choose another folder."
            ) from None
        yield partial
        if real.exists():
            shutil.copymode(real, partial)
        partial.replace(real)
    finally:
        if partial.exists():
            partial.unlink()


def _progress_bar(name: str, count: int) -> Any:
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        monitor_interval = 0  # The monitor is a thread that outlives its bar.

    Bar.set_lock(threading.RLock())  # The default one may start a helper process.
    # Standard output, because notebooks paint standard error red.
    return Bar(desc=name, total=count, unit="frame", file=sys.stdout, miniters=1)
