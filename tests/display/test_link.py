"""The back-pressure policy, on a simulated link."""

import heapq
import itertools
import random
from statistics import median
from typing import NamedTuple

import pytest

from kernelbook.display._link import Link

BEST = 85, 1


class Frame(NamedTuple):
    level: tuple[int, int]
    delay: float


class Simulation:
    """One renderer, one wire that carries a picture at a time, and acknowledgements in order."""

    def __init__(self, full_bytes=200_000):
        self.link, self.now = Link(), 0.0
        self._full_bytes, self._numbers = full_bytes, itertools.count(1)
        self._acknowledgements, self._wire_free, self._last_ack = [], 0.0, 0.0
        self._random = random.Random(1)

    def run(self, seconds, *, rate, latency=0.01, render=0.005, jitter=0.1):
        """The frames of the second half of that time, when the level should have settled."""
        link, end, frames = self.link, self.now + seconds, []
        while self.now < end:
            while self._acknowledgements and self._acknowledgements[0][0] <= self.now:
                at, number = heapq.heappop(self._acknowledgements)
                link.painted(number, at)
            if link.wait(self.now, is_blind=False) is None:
                self.now = self._acknowledgements[0][0]
                continue
            number, level = next(self._numbers), (link.quality, link.shrink)
            link.began(number, self.now)
            self.now += render
            nbytes = round(600 + self._full_bytes * (level[0] / 85) ** 1.6 / level[1] ** 1.8)
            link.sent(number, nbytes, self.now)
            self._wire_free = max(self._wire_free, self.now) + nbytes / rate
            lag = latency * self._random.uniform(1 - jitter, 1 + jitter)
            self._last_ack = max(self._last_ack, self._wire_free + lag)
            heapq.heappush(self._acknowledgements, (self._last_ack, number))
            if self.now > end - seconds / 2:
                frames.append(Frame(level, self._last_ack - self.now))
        return frames


def levels(frames):
    return {frame.level for frame in frames}


def test_a_fast_link_keeps_the_best_quality():
    assert levels(Simulation().run(20, rate=50e6)) == {BEST}


def test_a_slow_kernel_is_not_a_slow_link():
    assert levels(Simulation().run(60, rate=50e6, render=0.8)) == {BEST}


def test_quality_goes_before_size():
    frames = Simulation().run(30, rate=2e6)
    assert sum(frame.level != BEST for frame in frames) > 0.9 * len(frames)
    assert {shrink for _, shrink in levels(frames)} == {1}


@pytest.mark.parametrize("rate", [1e6, 300e3, 100e3])
@pytest.mark.parametrize("latency", [0.01, 0.25])
def test_a_slow_link_stays_responsive_and_recovers(rate, latency):
    simulation = Simulation()
    frames = simulation.run(60, rate=rate, latency=latency)
    assert median(frame.delay for frame in frames) < latency + 0.2
    assert levels(simulation.run(20, rate=50e6, latency=latency)) == {BEST}


@pytest.mark.parametrize("latency", [0.2, 0.4, 1])
def test_latency_alone_costs_no_quality(latency):
    simulation = Simulation()
    simulation.run(5, rate=50e6)
    frames = simulation.run(60, rate=50e6, latency=latency)
    assert sum(frame.level == BEST for frame in frames) > 0.9 * len(frames)
    assert {shrink for _, shrink in levels(frames)} == {1}


def test_it_recovers_when_the_rate_and_the_latency_rise_together():
    simulation = Simulation()
    simulation.run(60, rate=30e3)
    assert levels(simulation.run(80, rate=50e6, latency=0.4)) == {BEST}


def test_a_tiny_picture_is_left_alone():
    assert levels(Simulation(full_bytes=2000).run(30, rate=10e3)) == {BEST}


def test_two_frames_are_in_flight():
    link = Link()
    for number in (1, 2):
        assert link.wait(0, is_blind=False) == 0
        link.began(number, 0)
    assert link.wait(100, is_blind=False) is None
    assert link.wait(0.05, is_blind=True) == pytest.approx(0.15)
    link.painted(0, 100)
    assert link.wait(100, is_blind=False) is None
    link.painted(1, 100)
    assert link.wait(100, is_blind=False) == 0


def test_acknowledgements_that_waited_for_a_cell_say_nothing():
    link, numbers = Link(), itertools.count(1)
    for cell in range(20):
        sent = []
        for step in range(10):
            now = 2 * cell + step * 0.2
            link.wait(now, is_blind=True)
            link.began(number := next(numbers), now)
            link.sent(number, 200_000, now)
            link.wait(now, is_blind=True)
            sent.append(number)
        for number in sent:
            link.painted(number, 2 * cell + 2)
        assert (link.quality, link.shrink) == BEST
