"""Names sets of ranks."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def label(ranks: Iterable[int]) -> str:
    """Such as `rank 2` or `ranks 0-3, 7`."""
    runs: list[list[int]] = []
    for rank in sorted(ranks):
        if runs and runs[-1][-1] == rank - 1:
            runs[-1].append(rank)
        else:
            runs.append([rank])
    text = ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return f"rank {text}" if text.isdecimal() else f"ranks {text}"


def alike(by_rank: Mapping[int, T]) -> dict[T, str]:
    """Each distinct value, with the label of the ranks that have it."""
    groups: dict[T, list[int]] = {}
    for rank, value in by_rank.items():
        groups.setdefault(value, []).append(rank)
    return {value: label(ranks) for value, ranks in groups.items()}
