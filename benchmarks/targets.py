"""The usual comparisons, with their targets as our time over the fastest peer's."""

from benchmarks.workload import Comparison, Contender

COMPUTE_BOUND = 1 / 2
MEMORY_BOUND = 1 / 0.95


def on_cpu(target: float, *peers: Contender) -> list[Comparison]:
    """Strict and fast math, each against peers in the same setting."""
    return [Comparison("cpu", peers, target, fast_math) for fast_math in (False, True)]


def against_lavapipe(peer: Contender) -> Comparison:
    return Comparison("cpu", [peer], 1 / 5)


def on_cuda(peer: Contender) -> Comparison:
    return Comparison("cuda", [peer], 1.05)


def on_vulkan(peer: Contender) -> Comparison:
    return Comparison("vulkan", [peer], 1.1)
