"""Reads Linux's tables of processes and sockets."""

import os
import time
from contextlib import suppress
from pathlib import Path

import pytest

on_linux = pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="it reads Linux's /proc")
_LOOPBACK = ("0100007F", "00000000000000000000000001000000", "0000000000000000FFFF00000100007F")


def in_session(session):
    """The live processes of a session, which is how a cluster's all belong together."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, _, own = stat.read_text().rpartition(")")[2].split()[:4]
            if int(own) == session and state != "Z":
                found.append(int(stat.parent.name))
    return found


def survivors(session):
    deadline = time.monotonic() + 60
    while (found := in_session(session)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return found


def listeners(pids):
    """Their bound addresses: those on loopback, and the others."""
    sockets = set()
    for link in (each for pid in pids for each in Path(f"/proc/{pid}/fd").iterdir()):
        with suppress(OSError):
            sockets.add(os.readlink(link))
    inside, outside = [], []
    for kind in ("tcp", "tcp6", "udp", "udp6"):
        table = Path("/proc/net", kind)
        for row in map(str.split, table.read_text().splitlines()[1:] if table.exists() else ()):
            if f"socket:[{row[9]}]" in sockets and (row[3] == "0A" or kind.startswith("udp")):
                (inside if row[1].partition(":")[0] in _LOOPBACK else outside).append(row[1])
    return inside, outside
