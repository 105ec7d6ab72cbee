"""The one way of timing, applied alike to kernelbook and to its peers."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import perf_counter

Sampler = Callable[[], float]
"""Takes one measurement, in seconds."""


@dataclass(frozen=True)
class Effort:
    warm_seconds: float
    batch_seconds: float
    rounds: int


FULL = Effort(warm_seconds=0.3, batch_seconds=0.05, rounds=11)
BRIEF = Effort(warm_seconds=0.1, batch_seconds=0.02, rounds=7)
QUICK = Effort(warm_seconds=0.03, batch_seconds=0.03, rounds=3)


def sustained(run: Callable[[int], None], effort: Effort) -> Sampler:
    """Warm `run(count)` up, and return a sampler of its time per launch in a long batch.

    The batch is long so that the one wait at its end vanishes. Warming goes by time, not by
    count, because an idle GPU is several times slower until its clocks have risen.
    """

    def time_batch(count: int) -> float:
        start = perf_counter()
        run(count)
        return perf_counter() - start

    count = 1
    warm_at = perf_counter() + effort.warm_seconds
    while (seconds := time_batch(count)) < effort.batch_seconds or perf_counter() < warm_at:
        if seconds < effort.batch_seconds:
            count = math.ceil(count * min(10, 1.2 * effort.batch_seconds / seconds))

    def sample() -> float:
        # Untimed: wakes this contender's threads and lets the last one's stop spinning.
        if count > 1:
            run(math.ceil(count / 8))
        return time_batch(count) / count

    return sample


def interleave(samplers: Mapping[str, Sampler], rounds: int) -> dict[str, list[float]]:
    """Sample in turns, so that a noisy spell falls on everyone, and in alternating order."""
    samples: dict[str, list[float]] = {name: [] for name in samplers}
    order = list(samplers)
    for _ in range(rounds):
        for name in order:
            samples[name].append(samplers[name]())
        order.reverse()
    return samples
