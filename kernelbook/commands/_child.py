"""A process that talks to the drivers, so that their crashes and hangs become answers."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from typing import IO, Any, NamedTuple

_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from kernelbook.commands._steps import serve; serve(float(sys.argv[2]))"
)
_GRACE_SECONDS = 10
"""A process ends itself when a step is overdue. This is for one that cannot even do that."""
_WATCHDOG = "Timeout ("
_MOST_LINES = 14


class Answer(NamedTuple):
    status: str
    """`ok`, `lacks`, `missing`, `failed`, `crashed` or `hung`."""
    value: Any = None
    """The step's result if it is `ok`, else a text that explains."""

    @property
    def is_failure(self) -> bool:
        return self.status in ("failed", "crashed", "hung")


class _Process:
    def __init__(self, timeout: float) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.popen = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, json.dumps(sys.path, default=str), str(timeout)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={name: text for name, text in os.environ.items() if name != "KERNELBOOK_PROFILE"},
        )
        self.answers: queue.SimpleQueue[Answer | None] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=[self.popen.stdout], daemon=True).start()

    def _listen(self, stream: IO[bytes]) -> None:
        with stream:
            for line in stream:
                # Python's own start-up may have printed something else.
                with contextlib.suppress(ValueError, TypeError, KeyError):
                    self.answers.put(Answer(*json.loads(line)["answer"]))
        self.answers.put(None)

    def send(self, request: tuple[object, ...]) -> None:
        assert self.popen.stdin is not None
        with contextlib.suppress(OSError):  # Its death is noticed where the answer is due.
            self.popen.stdin.write(json.dumps(request).encode() + b"\n")
            self.popen.stdin.flush()

    def end(self, patience: float) -> tuple[int | None, str]:
        """Its exit status, or None if it had to be killed, and what it wrote."""
        assert self.popen.stdin is not None
        with contextlib.suppress(OSError):
            self.popen.stdin.close()
        status = None
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = self.popen.wait(patience)
        finally:
            self.popen.kill()
            # Not even a kill ends a process that is stuck inside a driver.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.popen.wait(2)
        with self._log as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - (1 << 16)))
            return status, log.read().decode(errors="replace")


class Child:
    """Runs the steps of `_steps.py`. After a failure, the next step gets a new process."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._process: _Process | None = None
        self._is_abandoned = False

    def ask(self, *request: object) -> Answer:
        if self._is_abandoned:
            return Answer("failed", "it was interrupted")
        try:
            process = self._process = self._process or _Process(self._timeout)
        except OSError as error:
            return Answer("failed", f"a second Python could not be started: {error}")
        process.send(request)
        try:
            answer = process.answers.get(timeout=self._timeout + _GRACE_SECONDS)
        except queue.Empty:
            return self._obituary(*self._end(0))
        if answer is None:
            return self._obituary(*self._end(_GRACE_SECONDS))
        if answer.is_failure:
            self._end(0)  # The device may be lost, which would fail every later step.
        return answer

    def finish(self) -> Answer:
        """Drivers also crash and hang as a process exits."""
        status, log = self._end(self._timeout)
        return Answer("ok") if status == 0 else self._obituary(status, log)

    def abandon(self) -> None:
        """For another thread than the one that asks, which then gets failures at once."""
        self._is_abandoned = True
        if process := self._process:
            process.popen.kill()

    def __enter__(self) -> Child:
        return self

    def __exit__(self, *_: object) -> None:
        self._end(0)

    def _end(self, patience: float) -> tuple[int | None, str]:
        process, self._process = self._process, None
        return process.end(patience) if process else (0, "")

    def _obituary(self, status: int | None, log: str) -> Answer:
        if status is None or _WATCHDOG in log:
            cause = f"no answer in {self._timeout:g} s; if this machine is slow, raise --timeout"
            return Answer("hung", "\n".join([cause, *_last_words(log)]))
        return Answer("crashed", "\n".join([_cause_of_death(status), *_last_words(log)]))


def _cause_of_death(status: int) -> str:
    with contextlib.suppress(ValueError):
        return f"the process was ended by {signal.Signals(-status).name}"
    return f"the process ended with status {status if status < 256 else hex(status)}"


def _last_words(log: str) -> list[str]:
    """What the driver said last, and then the innermost of Python's frames."""
    lines = [line[:200] for line in log.splitlines() if line.strip()]
    marks = (_WATCHDOG, "Fatal Python error", "Windows fatal exception")
    dumps = [number for number, line in enumerate(lines) if line.startswith(marks)]
    if not dumps:
        return lines[-_MOST_LINES:]
    frames = [line for line in lines[dumps[-1] :] if not line.startswith("Extension modules")]
    return lines[: dumps[-1]][-_MOST_LINES // 2 :] + frames[:_MOST_LINES]
