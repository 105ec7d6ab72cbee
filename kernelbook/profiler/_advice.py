"""What to fix, from the evidence in a profile alone."""

from __future__ import annotations

from kernelbook.profiler import _kernel_advice, _loop_advice, _rank_advice
from kernelbook.profiler._data import ProfileData
from kernelbook.profiler._evidence import Evidence
from kernelbook.profiler._finding import Advice, AdviceList
from kernelbook.profiler._ranks import by_process

__all__ = ["Advice", "AdviceList", "advice"]

_RULES = (
    _loop_advice.uploads, _loop_advice.waits, _loop_advice.launches, _loop_advice.compiles,
    _kernel_advice.kernels, _kernel_advice.software,
)  # fmt: skip
_LEAST_SHARE = 0.05
_LEAST_US = 1000
_LEAST_US_IN_A_KERNEL = 100
"""A kernel is often profiled for one launch, and then used for many."""
_IN_A_KERNEL = ("group", "divergence", "stride")


def advice(data: ProfileData) -> AdviceList:
    evidence = {rank: Evidence(part) for rank, part in by_process(data).items()}
    busy_us = max((each.busy_us for each in evidence.values()), default=0)

    def matters(found: Advice) -> bool:
        least = _LEAST_US_IN_A_KERNEL if found.kind in _IN_A_KERNEL else _LEAST_US
        return found.cost_us >= max(least, _LEAST_SHARE * busy_us)

    found = {rank: list(filter(matters, findings(each))) for rank, each in evidence.items()}
    if not data.ranks:
        return AdviceList(found[0])
    together = [*_rank_advice.folded(found), *filter(matters, _rank_advice.imbalance(data))]
    return AdviceList(sorted(together, key=lambda each: -each.cost_us))


def findings(evidence: Evidence) -> list[Advice]:
    """The trivial ones too."""
    found = [each for rule in _RULES for each in rule(evidence)]
    return sorted(found, key=lambda each: -each.cost_us)
