"""Check and time one workload's contenders."""

import numpy as np

from benchmarks.contenders import Kernelbook
from benchmarks.row import OURS, Row
from benchmarks.timing import Effort, Sampler, interleave, sustained
from benchmarks.workload import Comparison, Contender, Prepared, Problem, Workload


def compare(
    name: str, workload: Workload, comparison: Comparison, size: int, effort: Effort
) -> Row:
    label = f"{name}, fast math" if comparison.fast_math else name
    row = Row(comparison.backend, label, target=comparison.target)
    contenders: dict[str, Contender] = {
        OURS: Kernelbook(workload.kernel, comparison.backend, workload.options),
        **{peer.name: peer for peer in comparison.peers if row.can_run(peer.name, peer.module)},
    }
    with row.attempt("measuring"):
        problem = workload.problem(size, np.random.default_rng())
        row.size = " x ".join(f"{extent:,}" for extent in problem.grid)
        samplers = {}
        for title, contender in contenders.items():
            with row.attempt(title):
                prepared = contender.prepare(problem, comparison.fast_math)
                samplers[title] = checked_sampler(prepared, problem, effort)
        row.samples = interleave(samplers, effort.rounds)
    return row


def checked_sampler(prepared: Prepared, problem: Problem, effort: Effort) -> Sampler:
    """Nothing is timed before it has given the right result."""
    prepared.run(1)
    problem.check(prepared.output())
    return sustained(prepared.run, effort)
