"""Random programs give on every backend what they give in plain Python, faults included.

`KERNELBOOK_FUZZ_PROGRAMS=5000 KERNELBOOK_FUZZ_SEED=1000 pytest -n 8 tests/property` is a long run,
of the seeds from 1,000 on.
"""

import os
from collections import Counter

import pytest

from tests.property.comparison import disagreement
from tests.property.programs import generate

FIRST = int(os.environ.get("KERNELBOOK_FUZZ_SEED", "0"))
COUNT = int(os.environ.get("KERNELBOOK_FUZZ_PROGRAMS", "16"))


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_a_program_agrees_with_python(backend, seed):
    program, launches = generate(seed), Counter()
    # Shown only on a failure, even one that is an exception.
    print(f"seed {seed}\n{program.source}")
    print(f"To shrink it: python -m tests.property.shrink {backend.backend} {seed}")
    if problem := disagreement(program, launches):
        pytest.fail(f"seed {seed}: {problem}", pytrace=False)
    if not (launches["finished"] or launches["faulted"]):
        pytest.skip(f"no launch could be compared: {', '.join(launches)}")


@pytest.mark.parametrize("seed", [4, 68, 202, 348])
def test_a_program_that_once_disagreed(backend, seed):
    """A count down past the least i32, checks that all fold away late, and a tested clamp."""
    assert disagreement(generate(seed), Counter()) is None
