"""A program that starts a local cluster's processes, and ends them when its parent ends.

It is run by path and imports nothing of kernelbook, so that it starts at once.
"""

from __future__ import annotations

import json
import os
import select
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


def _watch(folder: Path, parent: int, children: dict[str, subprocess.Popen[bytes]]) -> None:
    running = dict(children)
    # The parent's forks keep the pipe open, so its end alone would not tell.
    while os.getppid() == parent and not select.select([sys.stdin], [], [], 0.25)[0]:
        for name, child in list(running.items()):
            if (status := child.poll()) is not None:
                (folder / "ended" / f"{name} {status}").touch()
                del running[name]


def main(folder: Path, parent: int, commands: dict[str, list[str]]) -> None:
    for each in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, lambda *_: sys.exit())
    children: dict[str, subprocess.Popen[bytes]] = {}
    try:
        for name, command in commands.items():
            with open(folder / f"{name}.log", "ab") as log:
                children[name] = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
                )
            (folder / "groups" / str(children[name].pid)).touch()
        _watch(folder, parent, children)
    finally:
        for child in children.values():
            with suppress(OSError):
                os.killpg(child.pid, signal.SIGKILL)
        for child in children.values():
            child.wait()
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), json.loads(sys.argv[3]))
