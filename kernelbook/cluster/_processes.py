"""The processes of a cluster on this machine: ipyparallel's controller, and engines under MPI."""

from __future__ import annotations

import importlib.metadata
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from kernelbook._errors import BackendUnavailable

_LAUNCHER = "mpiexec.gforker"
"""MPICH's usual `mpiexec` listens on every interface. This one forks, and does not listen."""
_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
NO_NETWORK = {"UCX_TLS": "self,sm", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": _LOOPBACK}
_OF_OTHER_JOBS = (
    "PMI_",
    "PMIX_",
    "OMPI_",
    "HYDRA_",
    "IPP_",
    "MPIEXEC_",
    "MPI4PY_MPIABI",
    "KERNELBOOK_PROFILE",
)
_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_CONTROLLER = (
    "--ip=127.0.0.1", "--location=127.0.0.1", "--nodb", "--usethreads",
    # An engine counts as present after a heartbeat, and as lost after eight seconds without one.
    "--ping=125", "--HeartMonitor.max_heartmonitor_misses=64",
)  # fmt: skip
_ENGINE = (
    "--mpi", "--timeout=120", "--IPEngine.enable_nanny=False", "--IPEngine.max_heartbeat_misses=0",
    "--HistoryManager.enabled=False",
)  # fmt: skip
_SECONDS_TO_EXIT = 2.0
_LINES_OF_LOG = 12


def find_launcher() -> Path:
    with suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("mpich") or ():
            if file.name == _LAUNCHER and (path := Path(str(file.locate()))).exists():
                return path.resolve()
    if found := shutil.which(_LAUNCHER):
        return Path(found).resolve()
    if sys.platform == "win32":
        fix = "It needs Linux or macOS: use WSL, or join a running one with `kb.Cluster.connect`."
    else:
        fix = 'Install it with `pip install ".[cluster]"` in kernelbook\'s folder.'
    raise BackendUnavailable(f"a local cluster needs MPICH's `{_LAUNCHER}`\n{fix}")


def environment_for(launcher: Path, threads: int) -> dict[str, str]:
    kept = {k: v for k, v in os.environ.items() if not k.startswith(_OF_OTHER_JOBS)}
    chosen = dict.fromkeys(_THREAD_COUNTS, str(threads)) | kept | NO_NETWORK
    # Another MPI on the machine would not understand this launcher.
    for name in ("libmpi.so.12", "libmpi.12.dylib"):
        if (library := launcher.parent.parent / "lib" / name).exists():
            chosen["MPI4PY_LIBMPI"] = str(library)
    return chosen


def _how(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    try:
        name = signal.Signals(-status).name
    except ValueError:
        name = f"signal {-status}"
    return f"was killed by {name}" + ", as when memory runs out" * (name == "SIGKILL")


class Processes:
    def __init__(self, size: int, threads: int) -> None:
        launcher, here = find_launcher(), Path(__file__).parent
        self._size, self._owner = size, os.getpid()
        self._folder = folder = Path(tempfile.mkdtemp(prefix="kernelbook-cluster-"))
        self.pids: dict[int, int] = {}
        """Of the engines, by rank."""
        for name in ("ended", "groups"):
            (folder / name).mkdir()
        common = [f"--profile-dir={folder}", f"--ipython-dir={folder}", "--log-level=ERROR"]
        python = [sys.executable, "-P"]  # A user's `signal.py` must not hide Python's.
        engine = [*python, str(here / "_engine_main.py"), str(folder), json.dumps(sys.path)]
        commands = {
            "controller": [*python, "-m", "ipyparallel.controller", *common, *_CONTROLLER],
            "mpiexec": [str(launcher), "-n", str(size), *engine, *common, *_ENGINE],
        }
        guardian = [sys.executable, "-I", "-S", str(here / "_guardian.py"), str(folder)]
        with open(folder / "supervisor.log", "ab") as log:
            self._guardian = subprocess.Popen(
                [*guardian, str(self._owner), json.dumps(commands)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=environment_for(launcher, threads),
                start_new_session=True,  # Jupyter's Interrupt goes to the kernel's whole group.
            )

    def connection_info(self) -> dict[str, Any] | None:
        try:
            text = (self._folder / "security" / "ipcontroller-client.json").read_text()
            return dict(json.loads(text))
        except (OSError, ValueError):
            return None

    def ended(self) -> dict[int | str, str]:
        """How each process ended, the first one first. The keys are ranks, or names."""
        try:
            notes = sorted(os.scandir(self._folder / "ended"), key=lambda e: e.stat().st_mtime_ns)
        except OSError:
            return {"supervisor": "has ended"}
        pairs = (note.name.split() for note in notes)
        return {int(who) if who.isdecimal() else who: _how(int(status)) for who, status in pairs}

    def last_words(self) -> str:
        """Of the first process to end. The ranks write to the log of `mpiexec`."""
        name = next((who for who in list(self.ended())[:1] if isinstance(who, str)), "mpiexec")
        try:
            text = (self._folder / f"{name}.log").read_text(errors="replace")
        except OSError:
            return ""
        if crash := re.search(r"Fatal Python error.*", text, re.DOTALL):
            stack = re.findall(r"File .*", crash[0])
            return "\n".join(takewhile(lambda line: "kernelbook/cluster/" not in line, stack))
        return "\n".join(text.strip().splitlines()[-_LINES_OF_LOG:])

    def signal(self, rank: int, number: int) -> None:
        if rank in self.pids and rank not in self.ended():
            with suppress(ProcessLookupError):
                os.kill(self.pids[rank], number)

    def end(self, *, gently: bool) -> None:
        """`gently` lets idle ranks exit as Python does, which flushes their files."""
        if os.getpid() != self._owner:
            return
        try:
            if gently and not self.ended():
                for rank in self.pids:
                    self.signal(rank, signal.SIGTERM)
                deadline = time.monotonic() + _SECONDS_TO_EXIT
                while len(self.ended()) < len(self.pids) and time.monotonic() < deadline:
                    time.sleep(0.01)
        finally:
            self._kill()

    def _kill(self) -> None:
        assert self._guardian.stdin is not None
        with suppress(OSError), self._guardian.stdin as pipe:
            pipe.write(b"\n")
        with suppress(subprocess.TimeoutExpired):
            self._guardian.wait(_SECONDS_TO_EXIT)
        for group in self._folder.glob("groups/*"):  # Only if the guardian was killed.
            with suppress(OSError):
                os.killpg(int(group.name), signal.SIGKILL)
        shutil.rmtree(self._folder, ignore_errors=True)
