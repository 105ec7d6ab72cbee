"""A process that no launcher started is a world of one rank."""

import os
import subprocess
import sys

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import comm
from kernelbook.cluster.comm._call import by_rank
from kernelbook.cluster.comm._launchers import is_launched, start_mpi
from kernelbook.cluster.comm._world import renew
from tests.comm.checks import values, windows
from tests.comm.launching import ROOT
from tests.comm.on_ranks import checks_of, run, takes_place

CHECKS = checks_of(values) + checks_of(windows)


@pytest.mark.parametrize("check", CHECKS)
def test_on_the_host(check):
    run(check, "numpy")


def test_on_a_device(backend):
    for check in filter(takes_place, CHECKS):
        if not (backend.backend == "debug" and check in values.LARGE):
            run(check, backend.backend)


def test_it_needs_no_mpi():
    script = """
import sys
sys.modules["mpi4py"] = None
from kernelbook import comm
print(comm, comm.allreduce([1, 2]), comm.sendrecv(3, 0, 0))
"""
    alone = os.environ | {"PMI_SIZE": "1", "PMI_RANK": "0"}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=alone, text=True)
    assert output == "<rank 0 of 1, on MPI> [1 2] 3\n"


def test_a_rank_without_mpi_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(RuntimeError, match=r'pip install "\.\[cluster\]"'):
        start_mpi()


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"SLURM_NTASKS": "8", "SLURM_PROCID": "0"}, False),  # The script of `sbatch` itself.
        ({"SLURM_STEP_NUM_TASKS": "1", "PMIX_RANK": "0"}, False),
        ({"SLURM_STEP_NUM_TASKS": "8"}, True),
        ({"SLURM_STEP_NUM_TASKS": "1", "PMI_SIZE": "4"}, True),
        ({"PALS_RANKID": "0"}, True),
    ],
)
def test_launchers_are_recognised(monkeypatch, variables, expected):
    monkeypatch.setattr(os, "environ", variables)
    assert is_launched() == expected


ONES = np.ones(2, "f4")


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: comm.recv(0), RuntimeError, "would wait for ever for itself"),
        (lambda: comm.send(ONES, 1), ValueError, "`to` is 1, but the only rank is 0"),
        (lambda: comm.send(ONES, None), TypeError, "`to` is the number of a rank, not None"),
        (lambda: comm.broadcast(ONES, -1), ValueError, "`root` is -1"),
        (lambda: comm.broadcast({"a": 1}), TypeError, "an array or a number here, not a dict"),
        (lambda: comm.allgather(np.array([None])), TypeError, "refers to objects"),
        (lambda: comm.allgather(np.ma.array([1])), TypeError, "masked array"),
        (lambda: comm.allreduce(ONES > 0), TypeError, 'use op="or"'),
        (lambda: comm.allreduce(ONES, "xor"), TypeError, '"xor" does not take float32'),
        (lambda: comm.allreduce(1j, "max"), TypeError, "does not take a Python complex"),
        (lambda: comm.allreduce(ONES, lambda x, y: x), ValueError, "`allgather` and then"),
        (lambda: comm.scatter(1.0), ValueError, "no axis to divide"),
        (lambda: comm.shmem.barrier(), kb.Unsupported, "oshrun"),
    ],
)
def test_bad_arguments(call, kind, words):
    with pytest.raises(kind, match=words):
        call()
    assert comm.allreduce(2) == 2


def test_freed_arrays_and_graphs_are_refused():
    with kb.use("cpu"):
        a = kb.ones(2)
        with pytest.raises(RuntimeError, match="cannot be part of a graph"), kb.graph():
            comm.allreduce(a)
        a.free()
        with pytest.raises(ValueError, match="has been freed"):
            comm.send(a, 0)


def test_renewal_forgets_messages():
    comm.send(1, 0)
    renew()
    assert comm.sendrecv(2, 0, 0) == 2


def test_calls_are_spans_of_a_profile():
    with kb.profile() as profile:
        comm.allreduce(ONES)
        comm.send(np.zeros(5, "u1"), 0)
        comm.recv(0)
    spans = profile.events[["name", "bytes"]].values.tolist()
    assert spans == [["allreduce", 8], ["send to 0", 5], ["recv from 0", 5]]


def test_many_ranks_make_a_short_message():
    assert by_rank(["a"] * 5 + ["b", "", "a", "a"]) == "  ranks 0-4, 7-8 a\n  rank 5 b"
    assert by_rank(list(map(str, range(50)))).endswith("rank 11 11\n  and 38 more")
    assert by_rank(["a", "a", *map(str, range(12))]).startswith("  rank 2 0\n")
