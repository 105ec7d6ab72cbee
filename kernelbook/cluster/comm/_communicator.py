"""The calls of `kb.comm`, whichever library carries them."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from kernelbook._errors import Unsupported
from kernelbook.arrays._array import Array
from kernelbook.cluster.comm import _divisions as divisions
from kernelbook.cluster.comm._arguments import divided, has_pieces, rank_from
from kernelbook.cluster.comm._buffers import host_bytes, value_from
from kernelbook.cluster.comm._call import SAME_AS_ROOT, SAME_ROWS, SAME_SHAPE, Call, Statement
from kernelbook.cluster.comm._carrier import Carrier, parts_of
from kernelbook.cluster.comm._forms import DEVICE, NUMBER, Form
from kernelbook.cluster.comm._operations import fill_with_identity, fold, operation_for
from kernelbook.cluster.comm._post import Letter, label_for
from kernelbook.cluster.comm._state import State, current
from kernelbook.cluster.comm._windows import Window
from kernelbook.runtime._device import Device
from kernelbook.runtime._scope import device as current_device


def _device_for(form: Form, own: Any = None) -> Device | None:
    """A result stays with this rank's own device array, if it passed one."""
    if form.kind != DEVICE:
        return None
    return own.device if isinstance(own, Array) else current_device()


class Communicator:
    """Every rank makes the same collective calls in the same order, and each returns its result.

    They take NumPy arrays, device arrays and numbers, and give back the same kind.
    """

    _apart: ClassVar[tuple[int, int] | None] = None
    """The rank and size on a cluster whose engines are not one MPI job."""

    def __init__(self, library: type[Carrier]) -> None:
        self._library = library

    @property
    def rank(self) -> int:
        """This process's number, from 0."""
        return self._apart[0] if self._apart else current().channel.rank

    @property
    def size(self) -> int:
        """The number of ranks."""
        return self._apart[1] if self._apart else current().channel.size

    def __repr__(self) -> str:
        return f"<rank {self.rank} of {self.size}, on {self._library.title}>"

    def _carrier(self, name: str, given: Any) -> tuple[State, Carrier]:
        if self._apart:
            raise Unsupported(
                f"`{name}` needs MPI, but this cluster's engines are not one MPI job\n"
                "Start them all with one `mpiexec` or `srun`, as `ipengine --mpi`."
            )
        state = current()
        carrier = state.carriers.get(self._library) or state.add_carrier(self._library)
        if name in carrier.lacks:
            raise carrier.refuse(f"`{name}`")
        carrier.connect(given)
        return state, carrier

    def _collective(self, name: str, given: Any) -> tuple[Carrier, Call]:
        state, carrier = self._carrier(name, given)
        return carrier, Call(state.channel, carrier.prefix + name)

    def barrier(self) -> None:
        """Returns when every rank has called it. It does not wait for launches."""
        carrier, call = self._collective("barrier", None)
        with call:
            call.agree()
            carrier.barrier()

    def send(self, a: Any, to: int) -> None:
        """Sends `a` to that rank's `recv`. When it returns, `a` may change."""
        state, carrier = self._carrier("send", a)
        to = rank_from(to, "to", state.channel.size)
        _pass_on(state, carrier, f"send to {to}", a, to, None)

    def recv(self, source: int) -> Any:
        """The next value that that rank has sent to this one."""
        state, carrier = self._carrier("recv", None)
        source = rank_from(source, "source", state.channel.size)
        return _pass_on(state, carrier, f"recv from {source}", None, None, source)

    def sendrecv(self, a: Any, to: int | None, source: int | None) -> Any:
        """Sends and receives at once. Either rank may be None; without `source` it gives None."""
        state, carrier = self._carrier("sendrecv", a)
        size = state.channel.size
        to = None if to is None else rank_from(to, "to", size)
        source = None if source is None else rank_from(source, "source", size)
        return _pass_on(state, carrier, "sendrecv", a, to, source)

    def broadcast(self, a: Any = None, root: int = 0) -> Any:
        """The root's `a`, on every rank. The others may pass None."""
        carrier, call = self._collective("broadcast", a)
        with call:
            channel = carrier.channel
            root = rank_from(root, "root", channel.size)
            is_root = channel.rank == root
            value, form = carrier.describe(a) if is_root or a is not None else (None, None)
            data = carrier.outgoing(value) if is_root and form and form.kind != NUMBER else None
            form = call.agree(form, SAME_AS_ROOT, root=root)[root].form
            assert form is not None
            if form.kind == NUMBER:
                return form.detail
            call.nbytes = form.nbytes
            call.prepare(call.nbytes)
            landing = None if is_root else carrier.landing(form, _device_for(form))
            call.confirm()
            carrier.broadcast(landing.buffer if landing else data, root)
            call.is_under_way = False
            return landing.finish() if landing else value if isinstance(a, list | tuple) else a

    def reduce(self, a: Any, op: Any = "sum", root: int = 0) -> Any:
        """The ranks' values combined element by element, on the root; None on the others."""
        return self._reduce("reduce", a, op, root)

    def allreduce(self, a: Any, op: Any = "sum") -> Any:
        """The ranks' values combined element by element.

        `op` is "sum", "prod", "min", "max", "and", "or" or "xor".
        """
        return self._reduce("allreduce", a, op, None)

    def scan(self, a: Any, op: Any = "sum") -> Any:
        """The values of the ranks from 0 to this one, combined element by element."""
        return self._reduce("scan", a, op, None)

    def exscan(self, a: Any, op: Any = "sum") -> Any:
        """Likewise of the ranks before this one. Rank 0 gets the identity of `op`."""
        return self._reduce("exscan", a, op, None)

    def _reduce(self, name: str, a: Any, op: Any, root: Any) -> Any:
        carrier, call = self._collective(name, a)
        with call:
            rank, size = carrier.channel.rank, carrier.channel.size
            root = rank_from(root, "root", size) if name == "reduce" else None
            value, form = carrier.describe(a)
            op, gets_result = operation_for(op, form), root is None or root == rank
            if form.kind == NUMBER:
                numbers = _numbers(call.agree(form, SAME_SHAPE, op, root))
                count = {"scan": rank + 1, "exscan": rank}.get(name, size)
                call.is_under_way = False
                return fold(op, numbers[:count], value) if gets_result else None
            carrier.check_reduction(op, form)
            data, landing = carrier.outgoing(value, is_reduced=True), None
            if gets_result:
                landing = carrier.landing(form, _device_for(form, value), is_reduced=True)
            call.nbytes, dtype = len(data), form.dtype
            call.agree(form, SAME_SHAPE, op, root)
            carrier.reduce(name, data, landing and landing.buffer, dtype, op, root)
            call.is_under_way = False
            if landing is None:
                return None
            if name == "exscan" and rank == 0:
                assert isinstance(landing.buffer, np.ndarray)
                fill_with_identity(op, landing.buffer.view(dtype))
            return landing.finish()

    def gather(self, a: Any, root: int = 0) -> Any:
        """The ranks' arrays joined along axis 0, on the root; None on the others."""
        return self._gather("gather", a, root)

    def allgather(self, a: Any) -> Any:
        """The ranks' arrays joined along axis 0. Numbers make an array with one for each rank."""
        return self._gather("allgather", a, None)

    def _gather(self, name: str, a: Any, root: Any) -> Any:
        carrier, call = self._collective(name, a)
        with call:
            channel = carrier.channel
            root = rank_from(root, "root", channel.size) if name == "gather" else None
            value, form = carrier.describe(a)
            data = None if form.kind == NUMBER else carrier.outgoing(value)
            statements = call.agree(form, SAME_ROWS, root=root)
            gets_result = root is None or root == channel.rank
            if data is None:
                call.is_under_way = False
                return _array_of(_numbers(statements)) if gets_result else None
            whole, counts, total = divisions.of_gather(statements, channel.rank)
            call.nbytes = total if gets_result else len(data)
            call.prepare(total)
            landing = carrier.landing(whole, _device_for(whole, value)) if gets_result else None
            call.confirm()
            carrier.gather(data, landing and landing.buffer, counts, root)
            call.is_under_way = False
            return landing and landing.finish()

    def scatter(self, a: Any = None, root: int = 0) -> Any:
        """This rank's part of the root's `a`, as `np.array_split` divides it along axis 0.

        The root may instead pass a list with an array for each rank. The others may pass None.
        """
        carrier, call = self._collective("scatter", a)
        with call:
            channel = carrier.channel
            root = rank_from(root, "root", channel.size)
            is_root = channel.rank == root
            value, form, rows = divided(a, carrier) if is_root or a is not None else (None,) * 3
            data = carrier.outgoing(value) if is_root else None
            told = call.agree(form, SAME_AS_ROOT, root=root, extra=rows)[root]
            part, counts, total = divisions.of_scatter(told, channel.rank)
            call.nbytes = total if is_root else counts[channel.rank]
            call.prepare(total)
            landing = carrier.landing(part, _device_for(part, value if is_root else None))
            call.confirm()
            carrier.scatter(data, landing.buffer, counts, root)
            call.is_under_way = False
            return landing.finish()

    def alltoall(self, a: Any) -> Any:
        """Every rank scatters its `a`, and joins the parts that it gets along axis 0.

        A list with an array for each rank gives a list with the array from each.
        """
        carrier, call = self._collective("alltoall", a)
        with call:
            value, form, rows = divided(a, carrier)
            data, rank = carrier.outgoing(value), carrier.channel.rank
            statements = call.agree(form, SAME_ROWS, extra=rows)
            whole, counts, total = divisions.of_alltoall(statements, rank)
            call.nbytes = len(data)
            call.prepare(total)
            landing = carrier.landing(whole, _device_for(whole, value))
            call.confirm()
            carrier.alltoall(data, landing.buffer, counts)
            call.is_under_way = False
            if has_pieces(a):
                return parts_of(landing.finish(), [each.extra[rank] for each in statements])
            return landing.finish()

    def window(self, a: Any) -> Window:
        """A collective that offers `a` to the others' `put` and `get`. Its length may differ."""
        return Window(*self._carrier("window", a), a)


def _numbers(statements: tuple[Statement, ...]) -> list[Any]:
    return [each.form.detail for each in statements if each.form]


def _array_of(numbers: list[Any]) -> np.ndarray[Any, Any]:
    """NumPy would round integers that straddle the signed and the unsigned range."""
    array = np.array(numbers)
    is_rounded = array.dtype.kind == "f" and all(isinstance(each, int) for each in numbers)
    return np.array(numbers, object) if is_rounded else array


def _pass_on(
    state: State, carrier: Carrier, name: str, a: Any, to: int | None, source: int | None
) -> Any:
    channel, post, library = state.channel, state.post, carrier.prefix
    with Call(channel, library + name, is_collective=False) as call:
        if source == channel.rank != to and not post.has_letter_from(channel.rank):
            raise RuntimeError(f"rank {source} would wait for ever for itself; `send` first")
        data = result = None
        if to is not None:
            a, form = carrier.describe(a)
            if form.kind != NUMBER:
                is_kept = to == channel.rank and not carrier.has_own_messages
                data = host_bytes(a) if is_kept else carrier.outgoing(a)
                call.nbytes = len(data)
            posted = None if carrier.has_own_messages else data
            label = label_for(library, form, posted)
        if carrier.has_own_messages and (to == channel.rank) != (source == channel.rank):
            raise carrier.refuse("messages from a rank to itself, except within one `sendrecv`")
        call.is_under_way = True
        requests = [] if to is None else post.dispatch(to, label, posted)
        if source is not None:
            letter = post.collect(source)
            if letter.library != library:
                raise _other_library(letter, source, call.name)
            result = _receive(state, carrier, letter, source, a, data, to)
            call.nbytes += letter.form.nbytes
        elif carrier.has_own_messages:
            carrier.pass_on(data, to, None, None)
        if to is not None:
            post.see_off(requests, to, call.nbytes)
        return result


def _receive(
    state: State, carrier: Carrier, letter: Letter, source: int, own: Any, data: Any, to: int | None
) -> Any:
    form = letter.form
    if form.kind == NUMBER:
        return form.detail
    device = _device_for(form, own)
    if letter.contents is not None and not carrier.has_own_messages:
        return value_from(letter.contents, form, device)
    landing = carrier.landing(form, device)
    if carrier.has_own_messages:
        carrier.pass_on(data, to, landing.buffer, source)
    else:
        state.post.fetch(source, landing.buffer)
    return landing.finish()


def _other_library(letter: Letter, source: int, name: str) -> ValueError:
    return ValueError(
        f"rank {source} sent {letter.form} with `kb.comm.{letter.library}send`, which {name} "
        "cannot take; use the same library on both ranks"
    )
