"""The program that `mpiexec` starts for each local rank: an engine, under a parent of its own.

The parent notes how the engine ended. `mpiexec` would end all the others at that moment, and tell
neither which one was first nor why.
"""

from __future__ import annotations

import faulthandler
import importlib
import json
import os
import signal
import sys
import time
from pathlib import Path


def _connection_info(folder: Path) -> str:
    """The controller starts at the same time, and writes this file in more than one step."""
    while True:
        try:
            text = (folder / "security" / "ipcontroller-engine.json").read_text()
            json.loads(text)
            return text
        except (OSError, ValueError):
            time.sleep(0.01)


def _run_engine(folder: Path, arguments: list[str]) -> None:
    # The engine diverts the usual descriptor to a thread, which a crash would take with it.
    faulthandler.enable(os.dup(2), all_threads=False)
    importlib.import_module("kernelbook.cluster._rank")
    from ipyparallel.engine.app import main

    from kernelbook.cluster.comm._launchers import start_mpi

    start_mpi()
    os.environ["IPP_CONNECTION_INFO"] = _connection_info(folder)
    main(argv=arguments)


def main(folder: Path, path: list[str], arguments: list[str]) -> None:
    if (engine := os.fork()) == 0:
        sys.path[:] = path
        return _run_engine(folder, arguments)
    status = os.waitstatus_to_exitcode(os.waitpid(engine, 0)[1])
    (folder / "ended" / f"{os.environ['PMI_RANK']} {status}").touch()
    while True:
        signal.pause()


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]), sys.argv[3:])
