"""From nothing to an answer from every rank, against ipyparallel's own launcher, tuned."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

from benchmarks.row import OURS, Row
from benchmarks.timing import Effort, interleave

# Each starts in a new Python that has only kernelbook imported, as a notebook's kernel does.
_SCRIPT = """
import sys
from time import perf_counter
import kernelbook as kb

def rank():
    from mpi4py import MPI
    return MPI.COMM_WORLD.rank

size, start = int(sys.argv[1]), perf_counter()
{}
    assert ranks == list(range(size)), ranks
    print(perf_counter() - start)
"""
_CONTENDERS = {
    OURS: """
with kb.Cluster(size) as cluster:
    ranks = cluster.run(rank)""",
    "ipyparallel": """
import ipyparallel
from traitlets.config import Config
config = Config(MPILauncher={"mpi_cmd": [sys.argv[2]]})
options = dict(delay=0, controller_args=["--ping=250"], controller_ip="127.0.0.1", log_level=40)
with ipyparallel.Cluster(n=size, engines="mpi", config=config, **options) as client:
    ranks = client[:].apply_sync(rank)""",
}


def measure(effort: Effort) -> Iterator[Row]:
    for size in (2, 4, 16):
        if size > 2 * (os.cpu_count() or 1):
            continue
        row = Row("cluster", "start", f"{size} ranks", target=1.2)
        if row.can_run("ipyparallel", "ipyparallel"):
            with row.attempt("measuring"), tempfile.TemporaryDirectory() as folder:
                samplers = {name: partial(_time_start, name, size, folder) for name in _CONTENDERS}
                for sample in samplers.values():
                    sample()  # Writes the bytecode, and ipyparallel's profile.
                row.samples = interleave(samplers, min(effort.rounds, 5))
        yield row


def _time_start(name: str, size: int, folder: str) -> float:
    from kernelbook.cluster._processes import environment_for, find_launcher

    launcher = find_launcher()  # The peer gets ours, as the usual one listens on every interface.
    own = {"IPYTHONDIR": folder, "PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-c", _SCRIPT.format(_CONTENDERS[name]), str(size), str(launcher)]
    environment = environment_for(launcher, 1) | own
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    if done.returncode:
        raise RuntimeError(f"{name}: {done.stderr.strip()[-400:]}")
    return float(done.stdout.split()[-1])
