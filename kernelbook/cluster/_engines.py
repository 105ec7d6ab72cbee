"""The connection to ipyparallel's engines: sends them calls, and hears from them."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from kernelbook.cluster._processes import Processes

Listener = Callable[[str, Any], None]
"""Takes the type of an output message and the message; `idle` after the last of those; or `reply`
and a result or an exception."""

_SILENCE_SECONDS = 30.0


def new_client(*args: Any, **options: Any) -> Any:
    import ipyparallel

    class Client(ipyparallel.Client):  # type: ignore[misc]
        def activate(self, *_: Any, **__: Any) -> None:
            """`%px` is left to the user's own clients."""

    return Client(*args, **options)


class Engines:
    """They are numbered by their place in `ids`, which becomes the order of the ranks."""

    def __init__(self, client: Any, processes: Processes | None, *, owns_client: bool) -> None:
        self.client, self.processes = client, processes
        self.ids: list[int] = client.ids
        self.is_closed = False
        self.interrupt_name = "SIGINT"
        self._owns_client, self._owner = owns_client, os.getpid()
        self._question: tuple[Any, float] | None = None
        self._signals: list[Any] = []

    @property
    def is_owned(self) -> bool:
        """A fork has the client, but not its thread."""
        return os.getpid() == self._owner

    def soon(self, function: Callable[[], None]) -> None:
        """On the client's own thread, which no interrupt reaches."""
        with suppress(RuntimeError):  # It has been closed, which counts as a loss.
            self.client._io_loop.add_callback(function)

    def send(self, rank: int, function: Any, frames: Sequence[Any], listener: Listener) -> None:
        def replied(future: Any) -> None:
            listener("reply", future.result())

        def listen(future: Any) -> None:
            future.iopub_callbacks.append(lambda message: listener(message["msg_type"], message))
            future.add_done_callback(replied)
            future.output.add_done_callback(lambda _: listener("idle", None))

        client = self.client
        (address,), _ = client._build_targets(self.ids[rank])
        # ipyparallel would send a bare function without its module. Sending on the stream's
        # socket would swallow the only sign of a reply that has just come, and of all later ones.
        client.send_apply_request(
            client._mux_stream, partial(function), frames, ident=address, message_future_hook=listen
        )
        if self._owns_client:
            client.history.clear()

    def interrupt(self, rank: int) -> None:
        if self.processes is not None:
            return self.processes.signal(rank, signal.Signals[self.interrupt_name])
        with suppress(IndexError, KeyError, OSError):  # It has just ended.
            self._signals.append(
                self.client.send_signal(self.interrupt_name, self.ids[rank], False)
            )

    def await_signals(self) -> None:
        """One that came late would stop the next job."""
        while self._signals:
            with suppress(Exception):
                self._signals.pop().result(timeout=1)

    def losses(self) -> dict[int | str, str]:
        """What has ended and how, by rank or by name."""
        if self.processes is not None and (ended := self.processes.ended()):
            return ended
        if self.client._closed or (self.processes is None and self._is_silent()):
            return {"controller": "does not answer"}
        present = set(self.client.ids)
        how = "has ended" if self.processes is None else "has stopped answering"
        return {rank: how for rank, each in enumerate(self.ids) if each not in present}

    def _is_silent(self) -> bool:
        """ipyparallel would wait for ever for a controller that is gone."""
        now = time.monotonic()
        if self._question is None or (self._question[0].done() and now > self._question[1] + 2):
            self._question = self.client._send(self.client._query_stream, "connection_request"), now
        return not self._question[0].done() and now > self._question[1] + _SILENCE_SECONDS

    def close(self, *, gently: bool = True) -> None:
        if self.is_closed or not self.is_owned:
            return
        self.is_closed = True
        try:
            if self._owns_client:
                self.client.close(linger=0)
        finally:
            if self.processes is not None:
                self.processes.end(gently=gently)
