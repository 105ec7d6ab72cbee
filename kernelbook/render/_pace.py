"""How many paths fit in a given time, judged by how long the last ones took."""

from __future__ import annotations

_FIRST_PATHS, _FASTEST_GROWTH = 2.0**18, 64
_SAMPLES_IN_A_BAND = 128
"""A lane idles at the end of a launch, the less the more samples it has had."""


class Pace:
    """Cuts a picture into turns of about `seconds`, which so many `workers` share."""

    def __init__(self, seconds: float, workers: int = 1, *, in_bands: bool = True) -> None:
        self._seconds, self._paths = seconds, _FIRST_PATHS * workers
        self._fewest_samples = _SAMPLES_IN_A_BAND * workers if in_bands else 1

    def samples(self, pixels: int) -> int:
        """In bands, rather fewer rows than few samples of each."""
        return max(int(self._paths / pixels), self._fewest_samples)

    def rows(self, width: int, samples: int) -> int:
        return max(int(self._paths / (width * samples)), 1)

    def note(self, paths: int, seconds: float) -> None:
        self._paths = paths * min(self._seconds / max(seconds, 1e-9), _FASTEST_GROWTH)
