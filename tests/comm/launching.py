"""Starts ranks so that nothing listens beyond loopback."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pytest

import kernelbook as kb
from kernelbook.cluster._processes import NO_NETWORK, find_launcher

ROOT = Path(__file__).parents[2]
RANKS = 3
_PATIENCE_SECONDS = 240


def lack(what):
    if os.environ.get("CI") and sys.platform == "linux":
        pytest.fail(f"this needs {what}", pytrace=False)
    pytest.skip(f"this needs {what}")


def _run(command, environment):
    folders = str(ROOT), environment.pop("PYTHONPATH", ""), os.environ.get("PYTHONPATH")
    path = os.pathsep.join(filter(None, folders))
    process = subprocess.Popen(
        command,
        env=os.environ | environment | {"PYTHONPATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    try:
        output, _ = process.communicate(timeout=_PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        process.send_signal(signal.SIGINT)  # The launcher passes it on, and the ranks say where.
        pytest.fail(f"the ranks hung:\n{process.communicate(timeout=30)[0]}", pytrace=False)
    return subprocess.CompletedProcess(command, process.returncode, output)


def _gforker():
    with suppress(kb.BackendUnavailable):
        return find_launcher()


def on_mpich(*arguments, ranks=RANKS, **environment):
    """Runs Python with these arguments on each rank."""
    if not (find_spec("mpi4py") and (launcher := _gforker())):
        lack("the `cluster` extra")
    command = [launcher, "-n", str(ranks), sys.executable, *arguments]
    return _run(command, NO_NETWORK | environment)


def on_open_mpi(*arguments, ranks=RANKS, **environment):
    """Its launcher listens on every interface, so it gets a network that has only loopback."""
    if not (shutil.which("oshrun") and shutil.which("ip") and find_spec("mpi4py")):
        lack("Debian's libopenmpi-dev and iproute2, and the `cluster` extra")
    isolated = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    trial = subprocess.run([*isolated, "true"], capture_output=True, text=True)
    if trial.returncode:
        pytest.skip(f"no network namespace is allowed here: {trial.stderr.strip()}")
    launcher = ["oshrun", "--allow-run-as-root", "--oversubscribe", "--mca", "osc", "^rdma"]
    command = [*isolated, *launcher, "-n", str(ranks), sys.executable, *arguments]
    return _run(command, environment)


def assert_passed(result, ranks=RANKS):
    """Of a run of `tests.comm.on_ranks`."""
    assert result.returncode == 0, result.stdout
    assert result.stdout.count("all checks passed") == ranks, result.stdout
