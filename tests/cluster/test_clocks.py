"""Aligning clocks, in a simulated cluster whose true times are known."""

import random

import pytest

from kernelbook.cluster import _clocks
from kernelbook.cluster._clocks import Clocks, Offset, Trip, Visit

HERE = "here", 0.0, 0.0
FAST, SLOW = ("fast", 5000.0, 8e-5), ("slow", -70.0, -1e-5)
MPI_SECONDS = 20e-6


class World:
    """Each rank has a machine's name, and its clock's offset and drift. Delays are lopsided."""

    def __init__(self, machines, monkeypatch):
        self.machines, self.now, self.runs = list(machines), 1000.0, 0
        self._random = random.Random(0)
        monkeypatch.setattr(_clocks, "perf_counter", lambda: self.now)
        monkeypatch.setattr(_clocks, "clock_name", lambda: "here")

    def read(self, rank, true):
        _, offset, drift = self.machines[rank]
        return offset + true * (1 + drift)

    def visit(self, seconds):
        """Also the true time at which each rank began."""
        starts = [self.now + self._random.uniform(0.004, 0.005) for _ in self.machines]
        self.now = max(starts) + seconds + 0.0005
        return starts, [
            Visit(self.machines[rank][0], self.read(rank, at), self.read(rank, at + seconds))
            for rank, at in enumerate(starts)
        ]

    def __call__(self, function, *args):
        self.runs += 1
        starts, visits = self.visit(1e-4)
        if not args:
            return visits
        (anchor, others), at, readings = args, max(starts), {}
        for rank in others:
            theirs = self.read(rank, at + 0.9 * MPI_SECONDS)
            ends = (self.read(anchor, at + part) - theirs for part in (0, MPI_SECONDS))
            readings[rank] = _clocks._Reading(theirs, Offset(*ends))
        return [readings] * len(self.machines)

    def job(self, clocks, seconds, *, fails=False):
        """Each rank's stated error and its true errors at both ends, and the shared error."""
        asked, (starts, visits) = self.now, self.visit(seconds)
        trip = Trip(asked, dict(enumerate(visits)), self.now)
        clocks.follow(trip, None if fails else self)
        placed, shared = clocks.place(trip)
        rows = []
        for (first, rate, error), visit, start in zip(placed.values(), visits, starts, strict=True):
            last = first + rate * (visit.last - visit.first)
            rows.append((error, first - start, last - start - seconds))
        return rows, shared


def worst(row):
    return max(map(abs, row[1:]))


def test_one_machine_is_exact_and_asked_once(monkeypatch):
    world, clocks = World([HERE] * 3, monkeypatch), Clocks()
    for _ in range(3):
        clocks.refresh(world)
        rows, shared = world.job(clocks, 10)
        assert [(*row[:2], shared) for row in rows] == [(0, 0, 0)] * 3
    assert world.runs == 1


@pytest.mark.parametrize("fast", [FAST, ("here", 5000.0, 8e-5), ("steered", 3.0, 5e-4)])
def test_drift_during_a_long_job_is_taken_out(monkeypatch, fast):
    world, clocks = World([fast, HERE, SLOW, fast], monkeypatch), Clocks()
    for _ in range(2):
        clocks.refresh(world)
        rows, shared = world.job(clocks, 600)
        assert shared == rows[1][0] == 0
        for row in rows:
            assert worst(row) <= row[0] + 1e-9 < MPI_SECONDS
        world.now += 3600


def test_without_a_local_rank_the_large_error_is_shared(monkeypatch):
    world, clocks = World([FAST, SLOW, SLOW], monkeypatch), Clocks()
    for seconds in (0.01, 600):
        clocks.refresh(world)
        rows, shared = world.job(clocks, seconds)
        assert max(map(worst, rows)) <= shared + MPI_SECONDS < 0.004 + 2e-4 * seconds
        for error, early, late in rows:
            assert max(abs(early - rows[0][1]), abs(late - rows[0][2])) <= error + 1e-6
            assert error < MPI_SECONDS


@pytest.mark.parametrize("machines", [[HERE, FAST], [SLOW, FAST], [FAST, FAST]])
def test_a_clock_that_jumps_is_read_afresh(monkeypatch, machines):
    world, clocks = World(machines, monkeypatch), Clocks()
    clocks.refresh(world)
    world.machines = [
        (name, offset - 9 * (name == "fast"), drift) for name, offset, drift in machines
    ]
    rows, shared = world.job(clocks, 0.01)
    assert all(worst(row) <= row[0] + shared + 1e-9 < 0.005 for row in rows)


@pytest.mark.parametrize(("was_read", "most"), [(True, 0.0003), (False, 0.004)])
def test_a_job_that_fails_has_a_wider_error_that_still_holds(monkeypatch, was_read, most):
    world, clocks = World([HERE, FAST, SLOW], monkeypatch), Clocks()
    if was_read:
        clocks.refresh(world)
    runs = world.runs
    rows, _ = world.job(clocks, 2, fails=True)
    assert world.runs == runs
    assert all(worst(row) <= row[0] + 1e-9 < most for row in rows)
