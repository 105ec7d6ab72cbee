"""Finds ranks that wait for each other, where no watcher outside them would.

A rank that has waited a while for a message tells its sender so, along with the ranks that wait
for it in turn. The news stays true until that sender sends it another message.
"""

from __future__ import annotations

import marshal
from typing import Any

from kernelbook.cluster.comm._call import EXIT, by_rank
from kernelbook.cluster.comm._channel import Channel
from kernelbook.cluster.comm._mpi import PROBE_TAG
from kernelbook.cluster.comm._post import Post

_Waiters = dict[int, tuple[int, int, int]]
"""By rank: whose message it waits for, how many of those it has had, and how many collectives."""


class Sentry:
    def __init__(self, channel: Channel, post: Post) -> None:
        self._channel, self._post = channel, post
        self._news: dict[int, _Waiters] = {}
        """By rank: the latest that it has told."""
        self._told: _Waiters = {}
        self.requests: list[Any] = []

    def listen(self) -> None:
        channel = self._channel
        status = channel.mpi.Status()
        while channel.comm.Iprobe(channel.mpi.ANY_SOURCE, PROBE_TAG, status):
            channel.held.append(news := bytearray(status.count))
            channel.finish([channel.comm.Irecv(news, status.source, PROBE_TAG)], len(news))
            self._news[status.source] = marshal.loads(news)

    def check(self) -> None:
        """While this rank waits for a message, or for the others to join a collective."""
        self.listen()
        channel, post = self._channel, self._post
        waiters: _Waiters = {}
        for rank, chain in self._news.items():
            if post.sent[rank] == chain[rank][1]:
                waiters |= chain
        if (source := post.awaited) is None:
            absent = {rank: each for rank, each in waiters.items() if each[2] < channel.exchanges}
            if absent:
                raise self._deadlock(absent)
            return
        own = source, post.taken[source], channel.exchanges
        if waiters.get(channel.rank) == own:  # It has gone round, and each rank has vouched for it.
            raise self._deadlock(waiters)
        waiters[channel.rank] = own
        if waiters != self._told:
            self._told = waiters
            self.requests = [request for request in self.requests if not request.Test()]
            self.requests.append(channel.comm.Isend(marshal.dumps(waiters), source, PROBE_TAG))

    def _deadlock(self, waiters: _Waiters) -> RuntimeError:
        channel = self._channel
        texts = [""] * channel.size
        is_over = channel.unfinished == EXIT
        texts[channel.rank] = (
            "reached the end of the program" if is_over else f"waited in {channel.unfinished}"
        )
        for rank, (source, *_) in waiters.items():
            texts[rank] = f"waited in recv from rank {source}"
        return RuntimeError(
            f"the ranks would wait for each other for ever:\n{by_rank(texts)}\n"
            "Each `recv` needs a `send`; for an exchange, use `sendrecv`."
        )
