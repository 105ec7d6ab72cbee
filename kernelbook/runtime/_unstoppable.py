"""What to say of a lost device, and of CUDA C++ launches, which cannot be asked to stop."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from kernelbook.backends._contract import DeviceLost
from kernelbook.runtime._session import Ticket, shown

_MOST_LISTED = 4


def explain_loss(loss: DeviceLost, note: int, queues: Iterable[Sequence[Ticket]]) -> str:
    """`queues` has each thread's pending launches, and `note` tells which kernel started last."""
    queues = list(queues)
    suspects = []
    for queue in queues:
        notes = [ticket.launched.note for ticket in queue]
        first = notes.index(note) if note and note in notes else 0
        # Python and WGSL kernels leave no note, so any that came later may have started.
        suspects += [ticket for ticket in queue[first:] if ticket.launched.note in (note, 0)]
    suspects = suspects or [ticket for queue in queues for ticket in queue]
    suspects.sort(key=lambda ticket: not ticket.launched.note)
    names = list(dict.fromkeys(ticket.launched.name for ticket in suspects))
    places = list(dict.fromkeys(_described(ticket, len(names) > 1) for ticket in suspects))
    if not names:
        lines = [f"a kernel, perhaps another library's, faulted: {loss.cause}"]
    elif len(names) == 1:
        lines = [f"kernel `{names[0]}` faulted: {loss.cause}"]
    elif note and suspects[0].launched.note == note:
        lines = [f"kernel `{names[0]}`, or an unchecked one after it, faulted: {loss.cause}"]
    else:
        lines = [f"one of these kernels faulted: {loss.cause}"]
    lines += [f"  {'or ' * bool(n)}{place}" for n, place in enumerate(places[:_MOST_LISTED])]
    lines += [f"  or one of {len(places) - _MOST_LISTED} more"] * (len(places) > _MOST_LISTED)
    if suspects and not suspects[0].launched.note:
        lines.append("Run it with checks on to find the line.")
    return "\n".join([*lines, loss.consequences])


def explain_taking(loss: DeviceLost, device: object, queues: Iterable[Sequence[Ticket]]) -> str:
    places = list(dict.fromkeys(_described(each, True) for queue in queues for each in queue))
    lines = [f"the system took {device} away" + ", with this work in flight:" * bool(places)]
    lines += [f"  {place}" for place in places[:_MOST_LISTED]]
    lines += [f"  and {len(places) - _MOST_LISTED} more"] * (len(places) > _MOST_LISTED)
    return "\n".join([*lines, loss.consequences])


def _described(ticket: Ticket, with_name: bool) -> str:
    name = f"`{ticket.launched.name}`, " * with_name
    return f"{name}launched on a grid of {shown(ticket.launched.grid)} from {ticket.place}"


def still_running(names: Iterable[str], device: object) -> str:
    listed = ", ".join(f"`{name}`" for name in dict.fromkeys(names))
    return (
        f"CUDA C++ cannot be stopped, so {listed} may still be running on {device}, whose next "
        "use waits for it. If it never ends, restart Python; other backends work meanwhile.\n"
    )
