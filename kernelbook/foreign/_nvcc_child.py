"""Runs a child process, and passes on its output as it comes."""

from __future__ import annotations

import codecs
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from time import monotonic
from typing import IO

from kernelbook._errors import BackendUnavailable

Write = Callable[[str], object]
_POLL_SECONDS, _LINGER_SECONDS = 0.05, 1


def run_child(
    command: Sequence[str], out: Write, err: Write, variables: Mapping[str, str] | None = None
) -> int:
    """Its exit status. However this ends, the child and its own children end too."""
    try:
        child = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, **(variables or {})},
            start_new_session=True,
        )
    except OSError as error:
        raise BackendUnavailable(f"{command[0]} could not be started: {error.strerror}") from None
    # This thread does the writing, as a notebook tells by the thread which cell output is for.
    pieces: queue.Queue[tuple[Write, str]] = queue.Queue(maxsize=16)
    is_over = threading.Event()
    try:
        readers = [
            threading.Thread(target=_read, args=(*stream, pieces, is_over), daemon=True)
            for stream in ((child.stdout, out), (child.stderr, err))
        ]
        for reader in readers:
            reader.start()
        while child.poll() is None:
            _pass_on(pieces)
        _end(child)
        deadline = monotonic() + _LINGER_SECONDS  # A daemon that it left may hold the pipes open.
        while (monotonic() < deadline and any(r.is_alive() for r in readers)) or pieces.qsize():
            _pass_on(pieces)
        return child.returncode
    finally:
        is_over.set()
        if child.returncode is None:
            _end(child)
            child.wait()


def _pass_on(pieces: queue.Queue[tuple[Write, str]]) -> None:
    with suppress(queue.Empty):
        write, text = pieces.get(timeout=_POLL_SECONDS)
        write(text)


def _read(
    pipe: IO[bytes], write: Write, pieces: queue.Queue[tuple[Write, str]], is_over: threading.Event
) -> None:
    chunks = iter(lambda: pipe.read(1 << 16), b"")
    with pipe:
        for text in codecs.iterdecode(chunks, "utf-8", "replace"):
            while not is_over.is_set():
                with suppress(queue.Full):
                    pieces.put((write, text), timeout=_POLL_SECONDS)
                    break


def _end(child: subprocess.Popen[bytes]) -> None:
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
    elif child.returncode is None:
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(child.pid)], capture_output=True)
