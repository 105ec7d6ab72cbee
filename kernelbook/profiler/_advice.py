"""What to fix, from the evidence in a profile alone."""

from __future__ import annotations

from kernelbook.profiler import _kernel_advice, _loop_advice
from kernelbook.profiler._data import ProfileData
from kernelbook.profiler._evidence import Evidence
from kernelbook.profiler._finding import Advice, AdviceList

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
    evidence = Evidence(data)

    def matters(found: Advice) -> bool:
        least = _LEAST_US_IN_A_KERNEL if found.kind in _IN_A_KERNEL else _LEAST_US
        return found.cost_us >= max(least, _LEAST_SHARE * evidence.busy_us)

    return AdviceList(filter(matters, findings(evidence)))


def findings(evidence: Evidence) -> list[Advice]:
    """The trivial ones too."""
    found = [each for rule in _RULES for each in rule(evidence)]
    return sorted(found, key=lambda each: -each.cost_us)
