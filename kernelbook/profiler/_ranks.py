"""A profile with ranks, process by process."""

from __future__ import annotations

from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from kernelbook.profiler._data import COMM, Event, ProfileData
from kernelbook.profiler._evidence import Covered, grouped

USES = ("kernels", "transfers", "compiles", "communication", "other")
"""Of a rank's time. Each moment counts once, for the first of these that applies."""
_USE_OF = {"launch": 0, "upload": 1, "download": 1, "compile": 2}


class RankTotal(NamedTuple):
    rank: int
    machine: str
    device: str
    total_us: float
    """Of its jobs, which is the sum of the next five."""
    kernels_us: float
    transfers_us: float
    compiles_us: float
    communication_us: float
    other_us: float
    communication_bytes: int
    clock_error_us: float

    @property
    def uses(self) -> tuple[float, ...]:
        return self[4:9]


def by_process(data: ProfileData) -> dict[int, ProfileData]:
    """Each rank's events, and the notebook's, as a profile of one process."""
    if not data.ranks:
        return {0: data}
    events = grouped(data.events, attrgetter("rank"))
    overheads = grouped(data.overheads, attrgetter("rank"))
    return {
        rank: replace(
            data, events=events.get(rank, []), overheads=overheads.get(rank, []), ranks=[]
        )
        for rank in sorted({*events, *overheads})
    }


def rank_totals(data: ProfileData) -> list[RankTotal]:
    events = grouped(data.events, attrgetter("rank"))
    rows = []
    for facts in data.ranks:
        mine = events.get(facts.rank, [])
        uses = grouped(mine, _use_of)
        so_far: list[Event] = []
        times: list[float] = []
        for use in range(len(USES) - 1):
            so_far += uses.get(use, [])
            times.append(max(0.0, round(Covered(so_far).total - sum(times), 3)))
        kernels, transfers, compiles, communication = times
        total = max(facts.duration_us, sum(times))
        rows.append(
            RankTotal(
                rank=facts.rank,
                machine=facts.machine,
                device=", ".join(sorted({event.device for event in mine} - {"", COMM})),
                total_us=total,
                kernels_us=kernels,
                transfers_us=transfers,
                compiles_us=compiles,
                communication_us=communication,
                other_us=round(total - sum(times), 3),
                communication_bytes=sum(event.bytes for event in mine if event.device == COMM),
                clock_error_us=facts.clock_error_us,
            )
        )
    return rows


def _use_of(event: Event) -> int:
    if event.device == COMM:
        return USES.index("communication")
    return _USE_OF.get(event.kind, USES.index("other"))
