"""Starts or finds engines, and makes ranks of them."""

from __future__ import annotations

import os
import socket
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from kernelbook._errors import BackendUnavailable
from kernelbook.backends.cpu._pool import usable_cores
from kernelbook.cluster._engines import Engines, new_client
from kernelbook.cluster._extra import INSTALL
from kernelbook.cluster._processes import Processes
from kernelbook.cluster._rank import INTERRUPT
from kernelbook.cluster.comm._world import comm, stand_apart
from kernelbook.profiler._labels import alike

VERSION: str = sys.modules["kernelbook"].__version__
_SECONDS_TO_START = 60.0
_SURVEY = """(lambda sys, os, util: (
    "Python %d.%d" % sys.version_info[:2],
    next((m for m in ("kernelbook", "cloudpickle") if not util.find_spec(m)), None),
    sys.modules["mpi4py.MPI"].COMM_WORLD.size if "mpi4py.MPI" in sys.modules else next(
        (int(os.environ[n]) for n in ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
         if n in os.environ), 0),
))(*map(__import__("importlib").import_module, ("sys", "os", "importlib.util")))"""
"""As text, which an engine understands whatever its Python is and has."""


class Seat(NamedTuple):
    """Where an engine is."""

    version: str
    rank: int
    size: int
    pid: int
    host: str
    cores: frozenset[int]
    usable_cores: int
    interrupt_name: str = INTERRUPT.name


def seat() -> Seat:
    stand_apart(None)
    cores = frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ())
    where = os.getpid(), socket.gethostname(), cores, usable_cores()
    return Seat(VERSION, comm.rank, comm.size, *where)


def shares(seats: list[Seat]) -> list[tuple[int, int]]:
    """For each rank, its number among those of its machine, and its part of the cores."""
    found = []
    for number, own in enumerate(seats):
        neighbours = [n for n, other in enumerate(seats) if other.host == own.host]
        rivals = [n for n in neighbours if seats[n].cores == own.cores]
        found.append((neighbours.index(number), max(1, own.usable_cores // len(rivals))))
    return found


def start(size: int, threads: int | None) -> Engines:
    processes = Processes(size, threads or max(1, usable_cores() // size))
    client = None
    try:
        import ipyparallel.client.client  # noqa: F401  While the others start.

        seconds = _SECONDS_TO_START + size
        client = new_client(_await_start(processes, processes.connection_info, seconds), timeout=60)
        _await_start(processes, lambda: len(client.ids) == size, seconds)
        return Engines(client, processes, owns_client=True)
    except BaseException:
        processes.end(gently=False)
        if client is not None:
            client.close(linger=0)
        raise


def _await_start(processes: Processes, get: Callable[[], Any], seconds: float) -> Any:
    deadline = time.monotonic() + seconds
    while not (found := get()):
        if (ended := processes.ended()) or time.monotonic() > deadline:
            who, how = next(iter(ended.items()), ("it", f"took over {seconds:.0f} s"))
            cause = f"rank {who} {how}" if isinstance(who, int) else f"{who} {how}"
            raise BackendUnavailable(
                f"the cluster did not start: {cause}\n{processes.last_words()}".strip()
            )
        time.sleep(0.005)
    return found


def join(target: Any, size: int | None, timeout: float, options: dict[str, Any]) -> Engines:
    import ipyparallel

    client, owns_client = target, not isinstance(target, ipyparallel.Client)
    if owns_client:
        client = _client_of(target, timeout, options)
    try:
        deadline = time.monotonic() + timeout
        _await_engines(client, size or 1, deadline)
        world = _survey(client, client.ids[:1], deadline)
        _await_engines(client, size or world, deadline)
        if size not in (None, len(client.ids)):
            raise BackendUnavailable(f"the cluster has {len(client.ids)} engines, not {size}")
        _survey(client, client.ids, deadline)
        return Engines(client, None, owns_client=owns_client)
    except BaseException:
        if owns_client:
            client.close(linger=0)
        raise


def _client_of(target: Any, timeout: float, options: dict[str, Any]) -> Any:
    import ipyparallel

    if isinstance(target, ipyparallel.Cluster):
        return target.connect_client_sync(**options)
    if not isinstance(target, str | os.PathLike | dict | None):
        raise TypeError(
            "`connect` takes the path of a connection file, or ipyparallel's Client or Cluster, "
            f"not {target!r}"
        )
    try:
        given = os.path.expanduser(target) if isinstance(target, str | os.PathLike) else target
        return new_client(given, timeout=timeout, **options)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise BackendUnavailable(
            f"no cluster could be joined: {type(error).__name__}: {error}\nCheck that its "
            "controller runs, and give its `ipcontroller-client.json` or its `profile=`."
        ) from None


def _await_engines(client: Any, count: int, deadline: float) -> None:
    while len(client.ids) < count:
        if time.monotonic() > deadline:
            raise BackendUnavailable(
                f"only {len(client.ids)} of {count} engines have started\n"
                "If they are waiting in a queue, give a longer `timeout=`."
            )
        time.sleep(0.02)


def _survey(client: Any, ids: list[int], deadline: float) -> int:
    """Checks that they can run this process's code. Returns the size of their MPI job, or 0."""
    try:
        pending = client[ids].apply_async(eval, _SURVEY, {})
        found = dict(zip(ids, pending.get(max(1.0, deadline - time.monotonic())), strict=True))
    except TimeoutError:
        raise BackendUnavailable("the engines are busy; wait, or interrupt them") from None
    here = "Python {}.{}".format(*sys.version_info[:2])
    for (python, missing, _), who in alike(found).items():
        who = who.replace("rank", "engine")
        if python != here:
            raise BackendUnavailable(f"this is {here}, but {python} runs {who}; use one for both")
        if missing:
            raise BackendUnavailable(f"{missing} is not installed for {who}\n{INSTALL}")
    return int(found[ids[0]][2])
