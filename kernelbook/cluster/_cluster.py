"""`kb.Cluster`."""

from __future__ import annotations

import keyword
import operator
import weakref
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from kernelbook._errors import RankError, Unsupported
from kernelbook.arrays._array import Array
from kernelbook.cluster._extra import require
from kernelbook.profiler._labels import alike, label
from kernelbook.runtime._discovery import backend_names
from kernelbook.runtime._kernel import Kernel

if TYPE_CHECKING:
    from kernelbook.cluster._engines import Engines

MOST_LOCAL_RANKS = 256
_recent: list[weakref.ref[Cluster]] = []
"""The latest to be started or used comes last."""


def open_clusters() -> list[Cluster]:
    return [found for each in list(_recent) if (found := each()) and not found.closed]


class Cluster:
    """Processes that run the same code, each with its own variables and device.

    `kb.Cluster(4)` starts four on this machine. They end with `close`, with a `with` block, or
    with this process. `backend` is their default, where they would follow this process's choice.
    `threads` is for each rank's `cpu` backend, which would get an equal part of the cores.
    """

    __module__ = "kernelbook"

    def __init__(
        self, size: int, *, backend: str | None = None, threads: int | None = None
    ) -> None:
        size = _count(size, "the number of ranks")
        if size > MOST_LOCAL_RANKS:
            raise ValueError(
                f"one machine runs at most {MOST_LOCAL_RANKS} ranks, not {size}; "
                "`kb.Cluster.connect` joins a larger cluster"
            )
        _check_options(backend, threads, "mpi4py")
        from kernelbook.cluster._joining import start

        self._open(start(size, threads), backend, threads)

    @classmethod
    def connect(
        cls,
        target: Any = None,
        *,
        size: int | None = None,
        timeout: float = 60,
        backend: str | None = None,
        threads: int | None = None,
        **options: Any,
    ) -> Self:
        """Joins the engines of a running ipyparallel cluster, which `close` leaves running.

        `target` is its connection file, or an `ipyparallel.Client` or `Cluster`. `options` such as
        `profile`, `cluster_id` and `sshserver` go to `ipyparallel.Client`. It waits `timeout`
        seconds for `size` engines, or for all of their MPI job.
        """
        size = None if size is None else _count(size, "`size`")
        _check_options(backend, threads)
        from kernelbook.cluster._joining import join

        cluster = cls.__new__(cls)
        cluster._open(join(target, size, float(timeout), options), backend, threads)
        return cluster

    @staticmethod
    def current() -> Cluster:
        """The open cluster that was last started or used, by a `%%gpu --ranks` cell too."""
        if not (clusters := open_clusters()):
            raise RankError("no cluster is open; run a `%%gpu --ranks 4` cell, or `kb.Cluster(4)`")
        return clusters[-1]

    def _open(self, engines: Engines, backend: str | None, threads: int | None) -> None:
        from kernelbook.cluster._session import Session

        self._session = Session(engines, backend, threads)
        weakref.finalize(self, self._session.close)
        self._note_use()

    def _note_use(self) -> None:
        others = [each for each in open_clusters() if each is not self]
        _recent[:] = map(weakref.ref, [*others, self])

    @property
    def size(self) -> int:
        return self._session.size

    @property
    def closed(self) -> bool:
        return self._session.engines.is_closed

    def __repr__(self) -> str:
        hosts, is_local = self._session.hosts, self._session.engines.processes is not None
        where = "this machine" if is_local else f"{len(hosts)} machines" if hosts[1:] else hosts[0]
        ranks = f"{self.size} rank{'s' * (self.size > 1)}"
        return f"<{'closed ' * self.closed}cluster of {ranks} on {where}>"

    def __reduce__(self) -> Any:
        raise TypeError("a cluster belongs to the process that opened it; ranks use `kb.comm`")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the ranks that it started."""
        self._session.close()

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> list[Any]:
        """Calls a function on every rank, and returns each one's result.

        The kernels, functions and variables of the notebook that it reads go with it.
        """
        if isinstance(function, Kernel):
            raise TypeError(
                "`run` takes a Python function; launch the kernel in one, as in "
                f"`cluster.run(lambda: {function.__name__}[n](…))`"
            )
        if not callable(function):
            raise TypeError(f"`run` takes a function, not {function!r}")
        from kernelbook.cluster._names import Names

        self._note_use()
        return self._session.run([(function, args, kwargs)], Names())

    def _run_own(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """A job of kernelbook's, which finds the ranks' variables as they are."""
        self._note_use()
        return self._session.run([(function, args, {})])

    def scatter(self, name: str, array: Any) -> None:
        """Splits an array along axis 0, as `np.array_split` does, into each rank's `name`."""
        from kernelbook.cluster._rank import bind
        from kernelbook.cluster.comm._forms import split_rows

        _check_name(name, "scatter")
        whole = array if isinstance(array, Array | np.ndarray) else np.asarray(array)
        if whole.ndim == 0:
            raise TypeError(
                f"`scatter` splits an array along its first axis, and {array!r} has none; "
                "the ranks can read any variable of the notebook whole"
            )
        starts = accumulate(split_rows(len(whole), self.size), initial=0)
        parts = (whole[a:b] for a, b in pairwise(starts))
        self._note_use()
        self._session.run([(bind, (name, part), {}) for part in parts])

    def gather(self, name: str) -> np.ndarray[Any, Any]:
        """The ranks' `name`, joined along axis 0 as a NumPy array. Numbers give one a rank."""
        from kernelbook.cluster._rank import on_the_host

        _check_name(name, "gather")
        values = self._run_own(on_the_host, name)
        if without := [rank for rank, value in enumerate(values) if value is None]:
            raise TypeError(
                f"`{name}` is None on {label(without)}, so there is nothing to join; "
                f"`cluster.run(lambda: {name})` gives each rank's value"
            )
        parts = [np.atleast_1d(value) for value in values]
        filled = {rank: part for rank, part in enumerate(parts) if len(part)} or {0: parts[0]}
        if len({part.shape[1:] for part in filled.values()}) > 1:
            shapes = alike({rank: part.shape for rank, part in filled.items()})
            raise ValueError(
                f"the parts of `{name}` must agree after axis 0, but their shapes are "
                + ", ".join(f"{shape} on {who}" for shape, who in shapes.items())
            )
        dtypes = {part.dtype for part in filled.values()}
        # NumPy would drop a struct's padding.
        whole = np.concatenate([*filled.values()], dtype=dtypes.pop() if len(dtypes) == 1 else None)
        if any(map(np.ma.isMaskedArray, parts)):
            masks = [np.ma.getmaskarray(part) for part in filled.values()]
            whole = np.ma.masked_array(whole, np.concatenate(masks))
        self._session.variables.gathered(name, whole)
        return whole


def _count(given: Any, what: str) -> int:
    if isinstance(given, bool) or not hasattr(given, "__index__"):
        raise TypeError(f"{what} must be an integer, not {given!r}")
    if given < 1:
        raise ValueError(f"{what} must be at least 1, not {given}")
    return operator.index(given)


def _check_options(backend: str | None, threads: int | None, *packages: str) -> None:
    if backend is not None:
        backend_names(backend)
    if threads is not None:
        _count(threads, "`threads`")
    require("cloudpickle", "ipyparallel", *packages)
    from kernelbook.cluster._rank import state

    if state.is_rank:
        raise Unsupported(
            "a rank cannot open a cluster of its own\nIf a module does that when it is imported, "
            'put the call under `if __name__ == "__main__":`.'
        )


def _check_name(name: Any, method: str) -> None:
    if not isinstance(name, str):
        raise TypeError(f'`{method}` takes a variable\'s name first, as in `{method}("x"…)`')
    if not name.isidentifier() or keyword.iskeyword(name):
        raise ValueError(f"{name!r} cannot be the name of a variable")
