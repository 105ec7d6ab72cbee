"""Check and time one workload's contenders."""

import numpy as np

from benchmarks.contenders import Kernelbook
from benchmarks.row import OURS, Row
from benchmarks.timing import Effort, interleave, sustained
from benchmarks.workload import Comparison, Contender, Workload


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
                prepared.run(1)
                problem.check(prepared.output())
                samplers[title] = sustained(prepared.run, effort)
        row.samples = interleave(samplers, effort.rounds)
    return row
