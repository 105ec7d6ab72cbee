"""The ranks of one cluster at work on one scene, as seen by the process that owns it."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from functools import partial, reduce
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary, finalize

import numpy as np
from numpy.typing import NDArray

from kernelbook._errors import RankError
from kernelbook.cluster._cluster import Cluster
from kernelbook.cluster._turns import Turns
from kernelbook.render._film import Block, Shot
from kernelbook.render._pace import Pace
from kernelbook.render.ranks._mirror import Mirror
from kernelbook.render.ranks._on_rank import Picture, Report, Round, forget, take_round
from kernelbook.render.ranks._shares import Shares, rows_in

if TYPE_CHECKING:
    from kernelbook.render._scene import Scene

_ROUND_SECONDS = 1.0
"""Short for a progress bar and a view that waits its turn, and long beside the cost of a job."""


class _Ranks:
    """What is known of a cluster, whatever the scene."""

    def __init__(self, size: int) -> None:
        self.shares = Shares(size)
        self.turns = Turns()


_known: WeakKeyDictionary[Cluster, _Ranks] = WeakKeyDictionary()


class Team:
    def __init__(self, scene: Scene, cluster: Any) -> None:
        if not isinstance(cluster, Cluster):
            fix = f"`kb.Cluster({cluster})`" if type(cluster) is int else "`kb.Cluster(4)`"
            raise TypeError(f"`cluster` is None or a cluster, such as {fix}, not {cluster!r}")
        self._scene, self._cluster = scene, cluster
        self._ranks = _known.setdefault(cluster, _Ranks(cluster.size))

    def render(self, shot: Shot, spp: int, advance: Callable[[int], None]) -> NDArray[Any]:
        """The sums of each pixel's samples. `advance` is told the paths of each round."""
        (width, height), pace = shot.size, Pace(_ROUND_SECONDS, self._cluster.size)
        picture = Picture(uuid.uuid4().hex, shot, spp)
        rows = samples = range(0)
        try:
            while True:
                if not rows:
                    count = pace.samples(width * height)
                    rows, samples = range(height), _first_of(range(samples.stop, spp), count)
                block = Block(_first_of(rows, pace.rows(width, len(samples))), samples)
                is_first, rows = rows.start == samples.start == 0, rows[len(block.rows) :]
                is_last = not rows and samples.stop == spp
                seconds, sums = self._take_round(picture, block, is_first, is_last)
                advance(taken := rows_in([block]) * width)
                if sums is not None:
                    return sums
                pace.note(taken, seconds)
        except BaseException:
            self._cluster._session.chores.append(partial(forget, picture.name))
            raise

    def frame(self, shot: Shot, samples: range) -> Report:
        """A picture of one round."""
        block = Block(range(shot.size[1]), samples)
        return self._take_round(Picture("", shot, len(samples)), block, True, True)

    def _take_round(self, picture: Picture, block: Block, is_first: bool, is_last: bool) -> Report:
        return self._ranks.turns.take(partial(self._round, picture, block, is_first, is_last))

    def _round(self, picture: Picture, block: Block, is_first: bool, is_last: bool) -> Report:
        mirror, reports, shares = self._mirror(), None, self._ranks.shares.of(block)
        while reports is None:
            update = mirror.catch_up(self._scene)
            given = Round(mirror.name, update, picture, shares, is_first, is_last)
            try:
                reports = self._cluster._run_own(take_round, given)
            except RankError:
                # The ranks refuse a material that another thread redefined on its way.
                is_overtaken = mirror.has_stale_code() and not self._cluster.closed
                mirror.forget_code()
                if not is_overtaken:
                    raise
        mirror.is_in_doubt = False
        seconds = [report.seconds for report in reports]
        self._ranks.shares.note(shares, seconds)
        sums = [report.sums for report in reports if report.sums is not None]
        return Report(max(seconds), reduce(np.add, sums) if sums else None)

    def _mirror(self) -> Mirror:
        """It lives as long as the scene, and the ranks' copy as long as it."""
        mirrors = self._scene._mirrors
        if (mirror := mirrors.get(self._cluster)) is None:
            mirror = mirrors[self._cluster] = Mirror()
            finalize(mirror, self._cluster._session.chores.append, partial(forget, mirror.name))
        return mirror


def _first_of(numbers: range, count: int) -> range:
    """About as many, but never so many that only a few are left."""
    return numbers if 1.5 * count >= len(numbers) else numbers[:count]
