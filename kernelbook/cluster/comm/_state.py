"""All that this rank knows of its calls so far, and how that is started, replaced and ended."""

from __future__ import annotations

import atexit
import itertools
from typing import TYPE_CHECKING, Any

from kernelbook.cluster.comm._aborting import abort_on_uncaught_exceptions
from kernelbook.cluster.comm._alone import Alone
from kernelbook.cluster.comm._call import Call
from kernelbook.cluster.comm._carrier import Carrier
from kernelbook.cluster.comm._channel import Channel
from kernelbook.cluster.comm._deadlock import Sentry
from kernelbook.cluster.comm._ending import take_leave
from kernelbook.cluster.comm._launchers import is_engine, is_launched, running_mpi, start_mpi
from kernelbook.cluster.comm._mpi import Mpi
from kernelbook.cluster.comm._post import Post
from kernelbook.cluster.comm._settling import settle, standing_of
from kernelbook.cluster.comm._waiting import watchers
from kernelbook.runtime._recording import muted

if TYPE_CHECKING:
    from kernelbook.cluster.comm._windows import Window

_window_numbers = itertools.count()


class State:
    def __init__(self, mpi: Any) -> None:
        self.channel = channel = Channel(mpi)
        self.post = Post(channel)
        self.sentry = Sentry(channel, self.post)
        self.carriers: dict[type[Carrier], Carrier] = {
            Mpi: Mpi(channel) if channel.size > 1 else Alone(channel)
        }
        self.windows: dict[int, Window] = {}
        """The open ones, by the number that rank 0 gave each."""
        channel.each_nap, channel.each_tick = self.post.take_in, self._tick

    def _tick(self) -> None:
        if not watchers:
            self.sentry.check()

    def add_carrier(self, library: type[Carrier]) -> Carrier:
        return self.carriers.setdefault(library, library(self.channel))

    @staticmethod
    def next_window_number() -> int:
        return next(_window_numbers)


_current: State | None = None
_unsettled: list[list[Any]] = []
"""What each channel held that could not be settled. A library may still write to that memory."""
_MOST_UNSETTLED = 500
"""Each keeps one of MPICH's 2,048 communicators, and it crashes when they have run out."""
_abandoned_windows: dict[int, Window] = {}


def current() -> State:
    global _current
    if _current is not None and (_current.channel.mpi or not _has_joined_others()):
        return _current
    was_running = running_mpi() is not None
    mpi = start_mpi() if was_running or is_launched() else None
    _current = State(mpi)
    if _current.channel.size > 1:
        if not is_engine():
            abort_on_uncaught_exceptions()
            atexit.register(_end)
        if is_engine() or not was_running:
            _ = _current.channel.comm  # All ranks are at hand now, and may not be later.
    return _current


def _has_joined_others() -> bool:
    """Under a launcher that we do not know, mpi4py may be imported after the first call."""
    return (mpi := running_mpi()) is not None and mpi.COMM_WORLD.size > 1


def replace() -> None:
    global _current
    if len(_unsettled) >= _MOST_UNSETTLED:
        raise RuntimeError(
            f"{len(_unsettled)} jobs were stopped in the middle of a transfer, and MPI has no room "
            "for what more would leave behind\nStart new ranks."
        )
    earlier = current()
    _current = state = State(earlier.channel.mpi)
    state.channel.succeed(earlier.channel)
    for window in earlier.windows.values():
        window._abandon()
    if earlier.channel.size > 1:
        earlier.channel.held += earlier.sentry.requests
        _unsettled.append(earlier.channel.held)
        _abandoned_windows.update(earlier.windows)
    for carrier in earlier.carriers.values():
        carrier.abandon()
    if state.channel.size > 1:
        _free_common_windows(state.channel, _abandoned_windows, "renew")
        with muted(), Call(state.channel, "renew") as call:
            statements = call.agree(extra=standing_of(earlier.channel, earlier.post))
            if settle(earlier.channel, [each.extra for each in statements]):
                _unsettled.pop()


def _free_common_windows(channel: Channel, windows: dict[int, Window], name: str) -> None:
    with muted(), Call(channel, name) as call:
        statements = call.agree(extra=tuple(windows))
        common = set(windows).intersection(*(each.extra for each in statements))
        if common:
            call.gather_round()
        for number in sorted(common):
            windows.pop(number)._exposure.close()


def _end() -> None:
    state = current()
    channel = state.channel
    if channel.mpi.Is_finalized() or not channel.is_open:
        return
    with muted():
        take_leave(channel)
    # MPI complains at its end of messages that nobody took, and of open windows.
    state.post.take_in()
    state.sentry.listen()
    _free_common_windows(channel, _abandoned_windows | state.windows, "the closing of windows")
    for carrier in state.carriers.values():
        carrier.abandon()
