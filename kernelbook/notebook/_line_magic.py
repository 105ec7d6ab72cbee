"""`%gpu` and its commands."""

from __future__ import annotations

import itertools
from typing import Any

from kernelbook._errors import BackendUnavailable
from kernelbook.backends import _registry as registry
from kernelbook.notebook._cells import Shell
from kernelbook.notebook._clusters import close_clusters, list_clusters
from kernelbook.notebook._dashboard import show_dashboard, stop_dashboard
from kernelbook.notebook._flags import unquoted
from kernelbook.notebook._output import show_table, size_in_bytes
from kernelbook.notebook._usage import UsageError, did_you_mean
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._device import Device, opened
from kernelbook.runtime._discovery import find_device, survey
from kernelbook.runtime._scope import default_device, use
from kernelbook.runtime._session import shown
from kernelbook.runtime._shortage import names_by_memory

COMMANDS = ("use", "memory", "log", "reset", "ranks", "dashboard")
_MOST_ARRAYS = 20
_MOST_LOG_ROWS = 30


def run_command(line: str, shell: Shell) -> None:
    command, *words = line.partition("#")[0].split() or [""]
    if not command:
        _list_devices()
    elif command == "use":
        if not words:
            raise UsageError("`%gpu use` needs a backend, as in `%gpu use cpu`; `%gpu` lists them")
        print(use(_named(words)))
    elif command == "memory":
        _show_memory(_connections(words), shell.user_ns)
    elif command == "log":
        _show_log(_connections(words))
    elif command == "reset":
        _reset(_connections(words))
    elif command == "ranks":
        _ranks(words)
    elif command == "dashboard":
        _dashboard(words, shell)
    else:
        hint = did_you_mean(command, COMMANDS)
        if command.lower() in (*registry.NAMES, *registry.ALIASES):
            hint = f"Did you mean `%gpu use {command}`? "
        elif command.startswith("-"):
            hint = "Flags go with `%%gpu`, on the first line of a cell. "
        raise UsageError(
            f"`%gpu` has no command `{command}`\n{hint}The commands are {', '.join(COMMANDS)}."
        )


def _ranks(words: list[str]) -> None:
    if not words:
        list_clusters()
    elif words == ["stop"]:
        close_clusters()
    else:
        raise UsageError(
            f"`%gpu ranks` does not take `{' '.join(words)}`\n"
            "`%%gpu --ranks 4` runs a cell on ranks, and `%gpu ranks stop` ends them."
        )


def _dashboard(words: list[str], shell: Shell) -> None:
    if not words:
        show_dashboard(shell)
    elif words != ["stop"]:
        raise UsageError(
            f"`%gpu dashboard` does not take `{' '.join(words)}`\n"
            "It watches every device. `%gpu dashboard stop` ends it."
        )
    elif not stop_dashboard(shell):
        print("No dashboard is running.")


def _named(words: list[str]) -> Device:
    backends, _, which = " ".join(words).replace(", ", ",").partition(" ")
    which = which.removeprefix("--device ").removeprefix("-d ")
    return find_device(unquoted(backends), unquoted(which) or None)


def _connections(words: list[str]) -> list[Connection]:
    """Of the named device or of all, without opening any."""
    devices = [_named(words)] if words else sorted(opened, key=repr)
    return [device._open for device in devices if device._open is not None]


def _list_devices() -> None:
    default: Device | None = None
    try:
        default = default_device()
        note = "Choose with `%gpu use NAME`, or for one cell with `%%gpu --backend NAME`."
    except BackendUnavailable as error:
        note = str(error)
    present, missing = [], []
    for backend in registry.NAMES:
        if isinstance(found := survey(backend), str):
            missing.append([backend, found])
            continue
        for number, device in enumerate(found):
            mark = "default" if device is default else ""
            present.append([backend, str(number), device.name, device.kind, mark])
    show_table("Devices", ["backend", "device", "name", "kind", ""], present, note=note)
    if missing:
        show_table("Not available here", ["backend", "why"], missing)


def _show_memory(connections: list[Connection], variables: dict[str, Any]) -> None:
    if not connections:
        print("No device memory is in use.")
        return
    totals = []
    for connection in connections:
        usage = connection.device.memory()
        figures = ["unknown" if n is None else size_in_bytes(n) for n in (usage.free, usage.total)]
        totals.append([repr(connection.device), f"{usage.arrays:,}", f"{usage.bytes:,}", *figures])
    numeric = ["arrays", "bytes", "free", "total"]
    show_table("Device memory", ["device", *numeric], totals, numeric=numeric)
    names = names_by_memory(variables)
    arrays = sorted((a for c in connections for a in c.pool.arrays()), key=lambda a: -a[0].nbytes)
    rows = [
        [
            ", ".join(names[memory]) or "(none)",
            layout.connection.device.backend,
            str(layout.shape),
            "struct" if layout.dtype.names else str(layout.dtype),
            size_in_bytes(memory.nbytes),
        ]
        for memory, layout in arrays[:_MOST_ARRAYS]
    ]
    if rows:
        rest = len(arrays) - len(rows)
        note = f"{rest:,} smaller ones are left out. " if rest else ""
        note += "An array's memory returns on `.free()`, or when nothing refers to it."
        headings = ["variable", "backend", "shape", "dtype", "size"]
        show_table("Live arrays", headings, rows, numeric=["size"], note=note)


def _show_log(connections: list[Connection]) -> None:
    logs = {connection: connection.recent_launches() for connection in connections}
    if not any(logs.values()):
        print("There have been no launches.")
    for connection, tickets in logs.items():
        entries = ((t.launched.name, shown(t.launched.grid), str(t.place)) for t in tickets)
        rows = [[*entry, f"{len(list(run)):,}"] for entry, run in itertools.groupby(entries)]
        if rows:
            headings = ["kernel", "grid", "launched from", "launches"]
            title = f"Recent launches on {connection.device}, the latest last"
            is_cut = len(rows) > _MOST_LOG_ROWS or len(connection.log) == connection.log.maxlen
            note = "Earlier ones are left out." if is_cut else ""
            show_table(title, headings, rows[-_MOST_LOG_ROWS:], numeric=["launches"], note=note)


def _reset(connections: list[Connection]) -> None:
    if not connections:
        print("There is nothing to reset.")
    for connection in connections:
        sizes = [memory.nbytes for memory, _ in connection.pool.arrays()]
        connection.device.reset()
        arrays = "1 array" if len(sizes) == 1 else f"{len(sizes):,} arrays"
        print(f"Reset {connection.device}, which freed {arrays} ({size_in_bytes(sum(sizes))})")
