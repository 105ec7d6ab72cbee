"""Advice on ranks: what several of them have in common, and how evenly they share the work."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from kernelbook.profiler._data import NOTEBOOK, Event, ProfileData
from kernelbook.profiler._evidence import grouped, place_of, time_of
from kernelbook.profiler._finding import Advice, time_text
from kernelbook.profiler._labels import label
from kernelbook.profiler._ranks import rank_totals

_UNEVEN = 1.25


def folded(found: Mapping[int, list[Advice]]) -> Iterator[Advice]:
    """Ranks lose their time side by side, so the cost is the worst rank's and not the sum."""
    alike: dict[tuple[object, ...], dict[int, Advice]] = defaultdict(dict)
    for rank, advice in found.items():
        if rank == NOTEBOOK:
            yield from advice
            continue
        seen: Counter[tuple[str, str, int]] = Counter()
        for each in advice:
            seen[key := (each.kind, each.cell, each.line)] += 1
            alike[*key, seen[key]][rank] = each
    for ranks in alike.values():
        rank, worst = max(ranks.items(), key=lambda item: item[1].cost_us)
        where = f"On {label(ranks)}" + f", and most on rank {rank}" * (len(ranks) > 1)
        yield replace(worst, finding=f"{where}: {worst.finding}")


def _usual_time(launches: list[Event]) -> float:
    """One slow launch, in which a driver compiled or the rank lost its core, is no imbalance."""
    runs = grouped(launches, lambda event: event.kernel).values()
    return sum(len(run) * statistics.median_low(e.duration_us for e in run) for run in runs)


def imbalance(data: ProfileData) -> Iterator[Advice]:
    """From kernels alone: a rank's other time may be spent on what cannot be shared out."""
    rows = rank_totals(data)
    # A rank that missed a job, or whose events are missing, would pass for an idle one.
    if len(rows) < 2 or data.dropped or len({facts.jobs for facts in data.ranks}) > 1:
        return
    busiest = max(rows, key=lambda row: row.kernels_us)
    mean = statistics.fmean(row.kernels_us for row in rows)
    if busiest.kernels_us <= _UNEVEN * mean:
        return
    launches = grouped((e for e in data.events if e.kind == "launch"), lambda event: event.rank)
    usual = {row.rank: _usual_time(launches.get(row.rank, [])) for row in rows}
    if usual[busiest.rank] <= _UNEVEN * statistics.fmean(usual.values()):
        return
    others = [row for row in rows if row is not busiest]
    finding = (
        f"Kernels ran for {time_text(busiest.kernels_us)} on rank {busiest.rank}, and for "
        f"{time_text(statistics.fmean(row.kernels_us for row in others))} on the average other rank"
    )
    if waited := statistics.fmean(row.communication_us for row in others):
        finding += f", which spent {time_text(waited)} in communication, waits included"
    places = grouped(launches[busiest.rank], place_of)
    yield Advice(
        "imbalance",
        f"{finding}.",
        "A job lasts as long as its slowest rank. Give that rank less of the data, or deal it out "
        "in interleaved pieces if some parts cost more. Ranks that share a core or a GPU also slow "
        "each other unevenly.",
        *max(places, key=lambda place: time_of(places[place])),
        busiest.kernels_us - mean,
    )
