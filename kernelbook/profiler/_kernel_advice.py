"""Advice on how kernels use their device: its lanes, its memory, and whether it is a real one."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from kernelbook.profiler._data import DeviceFacts, Event, KernelFacts, LineCounts
from kernelbook.profiler._evidence import Evidence, grouped, time_of
from kernelbook.profiler._finding import Advice, size_text, time_text

_ENOUGH_THREADS = 1024
"""A smaller launch takes as long however well it is written."""
_POOR_GROUP = 0.7
_POOR_AGREEMENT = 0.6
_FAR_APART = 8
_CACHE_LINE = 64
_ALWAYS_CACHED = 1 << 18
_FLOPS_FOR_A_BYTE = 5
"""Roughly what a device computes in the time in which it moves one."""
_WORTH_REORDERING = 0.25
_GROUPS = {"wgsl": "`@workgroup_size`", "cuda": "a block"}


@dataclass(frozen=True)
class _Use:
    facts: KernelFacts
    launches: list[Event]
    lines: list[LineCounts]
    device: DeviceFacts

    @property
    def lanes(self) -> int:
        return max(self.device.lanes, 1)


def _kernels(evidence: Evidence) -> list[list[_Use]]:
    """For each kernel, its uses on different grids, the longest first."""
    data = evidence.data
    lines = grouped(data.lines or (), lambda counts: counts.kernel)
    uses = []
    for number, launches in grouped(evidence.of("launch"), lambda event: event.kernel).items():
        if not 0 <= number < len(data.kernels):
            continue
        facts = data.kernels[number]
        device = evidence.facts(facts.device)
        if math.prod(facts.grid) >= _ENOUGH_THREADS and device.kind != "interpreter":
            uses.append(_Use(facts, launches, lines.get(number, []), device))
    uses.sort(key=lambda use: -time_of(use.launches))
    kernels = grouped(uses, lambda u: (u.facts.name, u.facts.device, u.facts.cell))
    return list(kernels.values())


def kernels(evidence: Evidence) -> Iterator[Advice]:
    for uses in _kernels(evidence):
        for rule in (_group, _divergence, _stride):
            if found := [advice for use in uses if (advice := rule(use))]:
                first, cost = found[0], sum(advice.cost_us for advice in found)
                yield Advice(first.kind, first.finding, first.fix, first.cell, first.line, cost)


def _filled(count: int, size: int) -> float:
    return count / (math.ceil(count / size) * size)


def _group(use: _Use) -> Advice | None:
    facts = use.facts
    if len(facts.group) != len(facts.grid) or not all(facts.group):
        return None
    of_lanes = _filled(math.prod(facts.group), use.lanes) if facts.declares_group else 1
    of_groups = math.prod(map(_filled, facts.grid, facts.group))
    if (share := of_lanes * of_groups) > _POOR_GROUP:
        return None
    group, grid = (" × ".join(f"{n:,}" for n in shape) for shape in (facts.group, facts.grid))
    if of_lanes <= of_groups:
        # Not every driver tells the width of its GPU.
        runner = "a typical GPU" if use.device.is_asynchronous else facts.device
        cause = f"has groups of {group}, but {runner} runs {use.lanes} threads in step"
        fix = f"Give `group=` a multiple of {use.lanes} threads, or leave it out if you can."
    else:
        cause = f"covers a grid of {grid} with groups of {group}, which overhang it"
        fix = (
            "Choose a `group=` that divides the grid."
            if facts.declares_group and use.device.is_asynchronous
            else "Leave the short axis out of the grid, and loop over it in the kernel."
        )
    if facts.language in _GROUPS:
        fix = f"Give {_GROUPS[facts.language]} a multiple of {use.lanes} threads."
    elif use.device.is_asynchronous:
        fix += (
            f" Unless its threads work together, `{facts.name}.tune[grid](…)` tries group sizes "
            "and keeps the best."
        )
    else:
        fix += f" Here `{facts.name}.tune[grid](…)` tries only numbers of threads."
    return Advice(
        "group",
        f"`{facts.name}` {cause}, so only {share:.0%} of the lanes have work.",
        fix,
        facts.cell,
        facts.first_line,
        time_of(use.launches) * (1 - share),
    )


def _divergence(use: _Use) -> Advice | None:
    lines = [counts for counts in use.lines if counts.lane_slots and counts.executions]
    if not lines:
        return None
    # Lanes that are empty on every line are the group's fault, not a branch's.
    fullest = max(counts.executions / counts.lane_slots for counts in lines)
    active = sum(each.executions for each in lines) / sum(each.lane_slots for each in lines)
    if active / fullest > _POOR_AGREEMENT:
        return None
    worst = max(lines, key=lambda each: (each.lane_slots - each.executions, each.flops))
    return Advice(
        "divergence",
        f"Neighbouring threads of `{use.facts.name}` take different paths: "
        f"{worst.executions / worst.lane_slots:.0%} of the lanes are active on this line, and "
        f"{active:.0%} over the whole kernel.",
        "Threads that run in step pay for every branch and for the longest loop among them. Sort "
        "the work so that neighbours do alike, or give each case a launch of its own.",
        worst.cell,
        worst.line,
        time_of(use.launches) * (1 - active / fullest),
    )


def _stride(use: _Use) -> Advice | None:
    far = [s for s in use.facts.strides if abs(s.bytes_apart) >= _FAR_APART * s.bytes_each > 0]
    if not far or use.launches[0].bytes < _ALWAYS_CACHED:
        return None
    traffic = {(counts.cell, counts.line): counts.bytes for counts in use.lines}
    worst = max(far, key=lambda s: (traffic.get((s.cell, s.line), 0), abs(s.bytes_apart)))
    swelling = min(abs(worst.bytes_apart), _CACHE_LINE) / worst.bytes_each
    if swelling <= 1:
        return None
    share = 1 - 1 / swelling
    if needed := sum(traffic.values()):
        wasted = (swelling - 1) * sum(traffic.get(at, 0) for at in {(s.cell, s.line) for s in far})
        arithmetic = sum(counts.flops for counts in use.lines) / _FLOPS_FOR_A_BYTE
        share = wasted / (wasted + needed + arithmetic)
    if share < _WORTH_REORDERING:
        return None
    return Advice(
        "stride",
        f"In `{use.facts.name}`, neighbouring threads touch `{worst.array}` "
        f"{size_text(abs(worst.bytes_apart))} apart, for {size_text(worst.bytes_each)} each, so "
        "each needs a memory access of its own.",
        "Let the last value of `index()` run along the array's last axis, as in `i, j = index()` "
        "and `a[i, j]`: swap the grid's axes, or store the array transposed. A true transpose "
        "goes through a `shared` tile."
        if use.facts.language == "python"
        else "Let a thread's `x` choose neighbouring elements, as in `a[y * width + x]`. A true "
        "transpose goes through a tile that the group shares.",
        worst.cell,
        worst.line,
        time_of(use.launches) * share,
    )


def software(evidence: Evidence) -> Iterator[Advice]:
    for device, launches in evidence.launches.items():
        facts = evidence.facts(device)
        if facts.kind == "interpreter":
            what = "an interpreter that is made for finding faults"
        elif facts.kind == "software":
            what = f"which is no GPU: {facts.name} imitates one on the processor"
        else:
            continue
        cost = time_of(launches)
        yield Advice(
            "software",
            f"Kernels ran for {time_text(cost)} on {device}, {what}.",
            'Use the `cpu` backend, with `%%gpu -b cpu` or `kb.use("cpu")`, or a real GPU; '
            "`kb.devices()` lists those that have a driver.",
            "",
            0,
            cost,
        )
