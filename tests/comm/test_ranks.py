"""Real ranks. A launch is slow, so each runs many checks, which are in `checks/`."""

import os
from importlib.util import find_spec

import pytest

import kernelbook as kb
from tests.comm.launching import assert_passed, lack, on_mpich, on_open_mpi
from tests.conftest import BACKENDS, is_mandatory

ON_RANKS = "-m", "tests.comm.on_ranks"


def _exists(backend):
    try:
        kb.device(backend)
    except kb.BackendUnavailable:
        return is_mandatory(backend)
    return True


def test_results_and_faults():
    # gl and debug take the ways of vulkan and cpu, and run with one rank.
    backends = [name for name in BACKENDS if name not in ("gl", "debug") and _exists(name)]
    places = ",".join(["numpy", *backends])
    assert_passed(on_mpich(*ON_RANKS, f"values:{places}", f"windows:{places}", "faults"))


def test_open_mpi_and_openshmem():
    folder = os.environ.get("KERNELBOOK_TEST_SHMEM", "")
    if not (folder or find_spec("shmem4py")):
        lack("shmem4py, installed or in the folder KERNELBOOK_TEST_SHMEM")
    checks = "values:numpy", "windows:numpy", "shmem:numpy,cpu"
    assert_passed(on_open_mpi(*ON_RANKS, *checks, PYTHONPATH=folder))


@pytest.mark.parametrize(
    ("rank_0", "rank_1", "words"),
    [
        ("comm.barrier()", "1 / 0", "ending all ranks, as rank 1 raised ZeroDivisionError"),
        (
            "comm.allreduce(1)",
            "pass",
            'rank 0 called allreduce(a Python int, op="sum")\n  rank 1 reached the end of',
        ),
        ("comm.recv(1)", "pass", "rank 0 waited in recv from rank 1\n  rank 1 reached the end of"),
    ],
)
def test_a_script_never_hangs(rank_0, rank_1, words):
    script = f"from kernelbook import comm\nif comm.rank: {rank_1}\nelse: {rank_0}"
    result = on_mpich("-c", script, ranks=2)
    assert result.returncode != 0
    assert words in result.stdout


def test_an_exception_before_mpi_has_started_ends_all_ranks():
    script = "import os, kernelbook as kb; 1 / int(os.environ['PMI_RANK']); kb.comm.barrier()"
    result = on_mpich("-c", script, ranks=2)
    assert "ending all ranks, as one raised ZeroDivisionError" in result.stdout
