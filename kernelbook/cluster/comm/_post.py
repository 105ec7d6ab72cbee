"""Messages from one rank to another. Each has an envelope, which holds small contents too."""

from __future__ import annotations

import marshal
from collections import Counter, defaultdict, deque
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from kernelbook.backends._contract import Bytes
from kernelbook.cluster.comm._buffers import Buffer
from kernelbook.cluster.comm._channel import Channel
from kernelbook.cluster.comm._forms import NUMBER, Form
from kernelbook.cluster.comm._mpi import CONTENTS_TAG, ENVELOPE_TAG, pieces_of

MOST_ENCLOSED = 32 << 10
_MOST_LABEL_BYTES, _LENGTH_BYTES = 32 << 10, 2
_NOTHING = np.empty(0, np.uint8)


class Letter(NamedTuple):
    library: str
    """The prefix of the carrier that sent it."""
    form: Form
    contents: Bytes | None
    """None if they have yet to be fetched. Those of the latest letter last until the next."""


@lru_cache(maxsize=256)
def _read_label(label: bytes) -> tuple[str, Form, bool]:
    library, form, follows = marshal.loads(label)
    return library, Form(*form), follows


def label_for(library: str, form: Form, data: Buffer | None) -> tuple[bytes, bool]:
    """And whether the contents follow apart from the envelope."""
    follows = data is not None and (len(data) > MOST_ENCLOSED or type(data) is not np.ndarray)
    return (_label if form.kind == NUMBER else _label_again)(library, form, follows), follows


def _label(library: str, form: Form, follows: bool) -> bytes:
    label = marshal.dumps((library, tuple(form), follows))
    if len(label) > _MOST_LABEL_BYTES:
        raise ValueError(f"{form} takes too long to describe; send its bytes as an array of u8")
    return len(label).to_bytes(_LENGTH_BYTES) + label


_label_again = lru_cache(maxsize=64)(_label)
"""Not for Python numbers, of which 1, 1.0 and True would be one key."""


class Post:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._early: defaultdict[int, deque[Letter]] = defaultdict(deque)
        """By sender: those that were taken in before they were asked for."""
        self._slot = bytearray(_LENGTH_BYTES + _MOST_LABEL_BYTES + MOST_ENCLOSED)
        self.sent: Counter[int] = Counter()
        self.taken: Counter[int] = Counter()
        self.awaited: int | None = None
        """The rank whose envelope this one is waiting for."""
        self.is_taking_in = False

    def has_letter_from(self, source: int) -> bool:
        return bool(self._early[source])

    def dispatch(self, to: int, label: tuple[bytes, bool], data: Any) -> list[Any]:
        """The requests of the envelope and of the contents. A rank's own must be on the host."""
        channel, (envelope, follows) = self._channel, label
        if to == channel.rank:
            library, form, _ = _read_label(envelope[_LENGTH_BYTES:])
            self._early[to].append(Letter(library, form, _NOTHING if data is None else data.copy()))
            return []
        comm = channel.comm
        self.sent[to] += 1
        if follows:
            channel.held += envelope, data
            # The first is synchronous, so that its end tells that the receiver has come.
            requests = [comm.Issend(envelope, to, ENVELOPE_TAG)]
            requests += [comm.Isend(piece, to, CONTENTS_TAG) for _, piece in pieces_of(data)]
        else:
            envelope = envelope if data is None else envelope + data.data
            channel.held.append(envelope)
            requests = [comm.Isend(envelope, to, ENVELOPE_TAG)]
        channel.held += requests
        return requests

    def see_off(self, requests: list[Any], to: int, nbytes: int) -> None:
        if not requests:
            return
        if not requests[0].Test():
            self._channel.wait("send", requests[0], f"send to rank {to}")
        if len(requests) > 1:
            self._channel.finish(requests[1:], nbytes)

    def collect(self, source: int) -> Letter:
        if self._early and (early := self._early[source]):
            return early.popleft()
        channel = self._channel
        channel.held.append(self._slot)
        request = channel.comm.Irecv(self._slot, source, ENVELOPE_TAG)
        if not request.Test():
            self.awaited = source
            channel.wait("recv", request, f"recv from rank {source}")
            self.awaited = None
        return self._opened(self._slot, source)

    def _opened(self, envelope: bytearray, source: int) -> Letter:
        self.taken[source] += 1
        end = _LENGTH_BYTES + int.from_bytes(envelope[:_LENGTH_BYTES])
        library, form, follows = _read_label(bytes(envelope[_LENGTH_BYTES:end]))
        if follows:
            return Letter(library, form, None)
        nbytes = 0 if library else form.nbytes
        return Letter(library, form, np.frombuffer(envelope, np.uint8, nbytes, end))

    def fetch(self, source: int, into: Buffer) -> None:
        channel = self._channel
        channel.held.append(into)
        requests = [channel.comm.Irecv(piece, source, CONTENTS_TAG) for _, piece in pieces_of(into)]
        channel.finish(requests, len(into))

    def take_in(self) -> bool:
        """Accepts what nobody has asked for yet, so that no size of message makes a deadlock.

        It tells whether there was any.
        """
        channel, took_any = self._channel, False
        status = channel.mpi.Status()
        while channel.comm.Iprobe(channel.mpi.ANY_SOURCE, ENVELOPE_TAG, status):
            if (source := status.source) == self.awaited:
                break  # The one before it has arrived, and has to be opened first.
            self.is_taking_in = True
            channel.held.append(envelope := bytearray(status.count))
            channel.finish([channel.comm.Irecv(envelope, source, ENVELOPE_TAG)], len(envelope))
            letter = self._opened(envelope, source)
            if letter.contents is None:
                self.fetch(source, contents := np.empty(letter.form.nbytes, np.uint8))
                letter = letter._replace(contents=contents)
            self._early[source].append(letter)
            self.is_taking_in, took_any = False, True
        return took_any
