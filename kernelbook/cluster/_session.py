"""A cluster's ranks as the notebook's process drives them, one job at a time."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from kernelbook._errors import BackendUnavailable, RankError
from kernelbook.cluster import _profiles as profiles
from kernelbook.cluster import _rank
from kernelbook.cluster._arrivals import token_of
from kernelbook.cluster._clocks import Clocks
from kernelbook.cluster._engines import Engines
from kernelbook.cluster._job import Job
from kernelbook.cluster._joining import VERSION, Seat, seat, shares
from kernelbook.cluster._messages import Order, Setting, Shipment
from kernelbook.cluster._names import Names
from kernelbook.cluster._pickling import Packer, Parcel, to_frames
from kernelbook.cluster._turns import Turns
from kernelbook.cluster._variables import Plan, Variables
from kernelbook.cluster._verdicts import cause_of_loss, error_of
from kernelbook.cluster.comm._world import renew, stand_apart
from kernelbook.profiler._labels import alike
from kernelbook.runtime._scope import latest_use, state

Call = tuple[Callable[..., Any], Sequence[Any], dict[str, Any]]
_WORTH_RELAYING = 1 << 18
"""The bytes from which MPI spreads an order faster than the controller, which copies each."""


class Session:
    def __init__(self, engines: Engines, backend: str | None, threads: int | None) -> None:
        self.engines, self.size = engines, len(engines.ids)
        self.variables = Variables()
        self.chores: list[Callable[[], object]] = []
        """Calls for the ranks to make before their next job. A finaliser cannot wait for one."""
        self._end = "is closed"
        self._backend = backend
        self._turns = Turns()
        self._needs_renewal = engines.processes is None  # An earlier notebook may have left a mess.
        self._has_mpi = True
        self._clocks = Clocks()
        try:
            seats = self._take_seats()
            parts = shares(seats)
            self._errand([(_rank.settle, (n, threads or cores, backend), {}) for n, cores in parts])
        except BaseException:
            engines.close(gently=False)
            raise
        self.hosts = list(dict.fromkeys(each.host for each in seats))

    def _take_seats(self) -> list[Seat]:
        seats: list[Seat] = self.errand(seat)
        self.engines.interrupt_name = seats[0].interrupt_name
        for version, who in alike({each.rank: each.version for each in seats}).items():
            if version != VERSION:
                raise BackendUnavailable(
                    f"this is kernelbook {VERSION}, but {version} runs on {who}; "
                    "install one version on all machines"
                )
        if self.size > 1 and self.engines.processes is None and all(s.size == 1 for s in seats):
            self._has_mpi = False
            self._errand([(stand_apart, ((rank, self.size),), {}) for rank in range(self.size)])
            return seats
        if sorted((each.rank, each.size) for each in seats) != [
            (rank, self.size) for rank in range(self.size)
        ]:
            raise BackendUnavailable(
                f"the {self.size} engines are not the ranks of one MPI job\nStart them with one "
                "`mpiexec` or `srun` of the MPI that their mpi4py uses."
            )
        order = sorted(range(self.size), key=lambda number: seats[number].rank)
        self.engines.ids = [self.engines.ids[number] for number in order]
        if self.engines.processes is not None:
            self.engines.processes.pids = {each.rank: each.pid for each in seats}
        return [seats[number] for number in order]

    def run(self, calls: Sequence[Call], names: Names | None = None) -> list[Any]:
        """`calls` has one for all ranks, or one for each.

        `names` is given with users' code, and has the variables it reads beyond those of `calls`.
        """
        if not self.engines.is_owned:
            raise RankError(
                "a cluster belongs to the process that opened it, and this is a fork of that one\n"
                "Use the cluster in the parent; its threads can share it."
            )
        packer = Packer()
        packer.names.add(names or Names())
        parcels = [_packed(packer, call) for call in calls]
        job = self._turns.take(lambda: self._take_turn(packer, parcels, names is not None))
        return self._results(job)

    def _take_turn(self, packer: Packer, parcels: Sequence[Parcel], is_users: bool) -> Job:
        if self._needs_renewal:
            self.errand(renew)
            self._needs_renewal = False
        if chores := list(self.chores):
            self.errand(_rank.do_all, chores)
            del self.chores[: len(chores)]
        plan = self.variables.plan(packer, is_users=is_users)
        measure = self.errand if self._has_mpi else None
        request = profiles.request(self._clocks, measure)
        for name in plan.replaced:
            print(_REPLACED.format(name), file=sys.stderr)
        setting = self._setting()
        job = self._job([Order(each, plan.shipment, setting, request, True) for each in parcels])
        self._note_variables(job, plan)
        if request is not None:
            recorded = {r: a.profile for r, a in job.answers.items() if a.profile is not None}
            profiles.merge(request, recorded, self._clocks, None if job.failed else measure)
        return job

    def errand(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """A short job of kernelbook's own, by the thread whose turn it is."""
        return self._errand([(function, args, {})])

    def _errand(self, calls: Sequence[Call]) -> list[Any]:
        orders = [Order(Packer().pack(call), Shipment(), Setting(), None, False) for call in calls]
        return self._results(self._job(orders))

    def _job(self, orders: Sequence[Order]) -> Job:
        self._check_open()
        addressed, needed_renewal = self._addressed(orders), self._needs_renewal
        job = Job(self.engines, is_interruptible=orders[0].is_interruptible)
        try:
            self._needs_renewal = True
            job.run(addressed)
            self._needs_renewal = needed_renewal or job.failed
        finally:
            was_closed = self.engines.is_closed
            if (job.losses or job.unfinished) and not was_closed:
                self._end = f"was closed when {cause_of_loss(job)}"
                self.engines.close(gently=False)
        if was_closed:
            raise RankError("the cluster was closed while it ran this")
        return job

    def _addressed(self, orders: Sequence[Order]) -> Sequence[Sequence[Any]]:
        each = [to_frames(order) for order in orders]
        is_large = sum(frame.nbytes for frame in each[0]) > _WORTH_RELAYING
        if len(each) < self.size and is_large and self._has_mpi:
            return [(len(each[0]), *each[0]), *[(len(each[0]),)] * (self.size - 1)]
        return [(0, *frames) for frames in each] * (self.size // len(each))

    def _check_open(self) -> None:
        if self.engines.is_closed:
            fix = f"start another with `kb.Cluster({self.size})`"
            fix = fix if self.engines.processes else "join one with `kb.Cluster.connect`"
            raise RankError(f"this cluster {self._end}; {fix}")

    def _results(self, job: Job) -> list[Any]:
        if job.failed:
            raise error_of(job, is_local=self.engines.processes is not None) from None
        return [_opened(rank, job.answers[rank].value) for rank in range(self.size)]

    def _note_variables(self, job: Job, plan: Plan) -> None:
        answers = job.answers.values()
        if sum(answer.has_variables for answer in answers) == self.size:
            self.variables.delivered(plan, {name for each in answers for name in each.unopened})
        bound = {name: kind for each in answers for name, kind in each.bound.items()}
        self.variables.bound_on_ranks(plan, bound)

    def _setting(self) -> Setting:
        scope, chosen, follows = state.scope, latest_use(), self._backend is None
        return Setting(
            scope.device.backend if follows and scope.device else None,
            (chosen._device.backend, token_of(chosen)) if follows and chosen else None,
            scope.fast_math,
            scope.unchecked,
            scope.threads,
            None if self.engines.processes is None else (os.getcwd(), list(sys.path)),
        )

    def close(self) -> None:
        self.engines.close(gently=not self._turns.is_taken)


_REPLACED = (
    "The notebook has bound `{0}` anew, so its `{0}` replaces each rank's own. "
    "`cluster.scatter` would split it."
)


def _opened(rank: int, result: Parcel | None) -> Any:
    try:
        return result and result.open()
    except Exception as error:
        raise RankError(
            f"the result of rank {rank} cannot be unpickled here: {type(error).__name__}: {error}\n"
            "Return arrays, numbers or other data.",
            (rank,),
            {rank: error},
        ) from None


def _packed(packer: Packer, call: Call) -> Parcel:
    try:
        return packer.pack(call)
    except Exception as error:
        raise TypeError(
            f"this cannot be sent to the ranks: {error}\n"
            "Create such an object on them, and send the data that it is made from."
        ) from None
