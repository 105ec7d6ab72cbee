"""Real ranks. A launch is slow, so each runs many checks, which are in `checks/`."""

import kernelbook as kb
from tests.comm.launching import assert_passed, on_mpich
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
