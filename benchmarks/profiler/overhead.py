"""A launch with the profiler off, and on, beside one in a build that has no profiler."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from unittest import mock

import kernelbook as kb
from benchmarks.devices import device_for
from benchmarks.live.screen import BACKENDS
from benchmarks.profiler.subject import Subject
from benchmarks.row import OURS, Row
from benchmarks.timing import Effort, interleave, sustained
from kernelbook.runtime import _fast_path

_CASES = (("off", 0, 1.02), ("on", 0, 2.0), ("on", 1e-3, 1.03))
_HOOK = re.compile(r" *if __hooks:\n.*\n.*\n")


def measure(effort: Effort) -> Iterator[Row]:
    for backend in BACKENDS:
        for state, seconds, target in _CASES:
            size = "1 ms" if seconds else "empty"
            row = Row("profiler", f"{state}, {backend}", size, target)
            with row.attempt(OURS):
                if device := device_for(row, backend):
                    _fill(row, Subject(device, seconds), state, effort)
            yield row


def _fill(row: Row, subject: Subject, state: str, effort: Effort) -> None:
    if state == "on":
        runs = {OURS: _recorded(subject.run), "profiler off": subject.run}
    else:
        runs = {OURS: subject.runner(), "no profiler": _without_the_hook(subject)}
    # Differences of a per cent need many rounds.
    brief = replace(effort, batch_seconds=effort.batch_seconds / 2)
    samplers = {name: sustained(run, brief) for name, run in runs.items()}
    row.samples = interleave(samplers, 4 * effort.rounds)
    subject.check()


def _recorded(run: Callable[[int], None]) -> Callable[[int], None]:
    with kb.profile() as trial:
        run(10)
    assert sum(event.kind == "launch" for event in trial._data.events) == 10

    def recorded(count: int) -> None:
        """The device's clock is read in here too. Tables are made when they are asked for."""
        with kb.profile():
            run(count)

    return recorded


def _without_the_hook(subject: Subject) -> Callable[[int], None]:
    template, removed = _HOOK.subn("", _fast_path._TEMPLATE)
    assert removed == 1
    with mock.patch.object(_fast_path, "_TEMPLATE", template):
        run = subject.runner()
        run(2)
    return run
