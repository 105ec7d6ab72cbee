"""`kb.profile`, `kb.span`, and the profile that they fill."""

from __future__ import annotations

import functools
import inspect
import os
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypeVar, cast

from kernelbook._errors import kind_of
from kernelbook.runtime._recording import note, taps

if TYPE_CHECKING:
    from pathlib import Path

    from kernelbook.profiler._advice import Advice
    from kernelbook.profiler._data import ProfileData
    from kernelbook.profiler._recorder import Recorder

F = TypeVar("F", bound=Callable[..., Any])
USUAL_LIMIT = 250_000
_latest: list[Profile] = []


class Profile:
    """What a `with kb.profile()` block did. A notebook displays it as a timeline."""

    __module__ = "kernelbook"

    def __init__(self) -> None:
        self._options = False, USUAL_LIMIT
        self._recorder: Recorder | None = None
        self._running: AbstractContextManager[None] | None = None
        self._finished: ProfileData | None = None

    @classmethod
    def _of(cls, data: ProfileData) -> Profile:
        made = cls()
        made._finished = data
        return made

    def __enter__(self) -> Profile:
        from kernelbook.profiler._recorder import Recorder

        if self._recorder is not None or self._finished is not None:
            raise RuntimeError("a profile records once; call `kb.profile()` again for another")
        lines, limit = self._options
        self._recorder = Recorder(limit, ranks=True)
        self._running = self._recorder.recording(lines)
        self._running.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        assert self._running is not None
        running, self._running, _latest[:] = self._running, None, [self]
        running.__exit__(*error)

    @property
    def _data(self) -> ProfileData:
        if self._finished is None:
            if (recorder := self._recorder) is None:
                raise RuntimeError("this profile has not run; write `with kb.profile() as p:`")
            if self._running is not None:
                recorder.catch_up(wait=True)
                return recorder.data()
            self._finished, self._recorder = recorder.data(), None
        return self._finished

    def __repr__(self) -> str:
        if self._finished is None and (self._recorder is None or self._running):
            return f"<profile, {'recording' if self._running else 'not started'}>"
        data = self._data
        dropped = f"; {data.dropped:,} more were dropped" * bool(data.dropped)
        size = f"{len(data.events):,} events in {data.duration_us / 1000:,.1f} ms"
        return "\n".join([f"<profile of {size}{dropped}>", *data.notes])

    @property
    def events(self) -> Any:
        """A DataFrame with a row for each compile, upload, download, launch and span."""
        from kernelbook.profiler import _tables

        return _tables.events(self._data)

    @property
    def dropped(self) -> int:
        """The events that came after the profile's `limit` was reached."""
        return self._data.dropped

    def summary(self) -> Any:
        """A DataFrame of time, GB/s and GFLOP/s by kernel, transfer and span."""
        from kernelbook.profiler import _tables

        return _tables.summary(self._data)

    def lines(self) -> Any:
        """A DataFrame of counts by source line. It needs `kb.profile(lines=True)`."""
        from kernelbook.profiler import _tables

        return _tables.lines(self._data)

    def ranks(self) -> Any:
        """A DataFrame of each rank's time in kernels, transfers, compiles and communication."""
        from kernelbook.profiler import _tables

        return _tables.ranks(self._data)

    def advice(self) -> list[Advice]:
        """What to fix, each with its evidence, the costliest first."""
        from kernelbook.profiler._advice import advice

        return advice(self._data)

    def figure(self, kind: str | None = None) -> Any:
        """A plotly figure: "kernels", "distribution", "transfers", "memory", "roofline" or
        "ranks", or all."""
        from kernelbook.profiler._figures import figure

        return figure(self._data, kind)

    def compare(self, other: Profile) -> Any:
        """A DataFrame of this profile, as before, beside `other`, as after."""
        from kernelbook.profiler import _tables

        if not isinstance(other, Profile):
            raise TypeError(
                f"`compare` takes another profile, not {kind_of(other)}; for a file, use "
                "`kb.Profile.load(path)`"
            )
        return _tables.compare(self._data, other._data)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes a .csv table, a .json Chrome trace or a stand-alone .html page."""
        from kernelbook.profiler import _files

        return _files.save(self._data, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Profile:
        """Reads a .csv or .json file that `save` wrote."""
        from kernelbook.profiler import _files

        return cls._of(_files.load(path))


def profile(lines: bool = False, limit: int = USUAL_LIMIT) -> Profile:
    """Records a `with` block: every compile, upload, download, launch and `kb.span` in it.

    `lines=True` also counts each source line's executions, bytes and active lanes, by running each
    of this thread's launches a second time, on copies. After `limit` events, more are only counted.
    """
    if lines not in (True, False):
        raise TypeError(
            f"`lines` must be True or False, not {lines!r}. Write `with kb.profile() as p:`, and "
            "name parts of it with `kb.span`"
        )
    if type(limit) is not int or limit < 1:
        raise ValueError(f"`limit` must be a number of events, such as 1_000_000, not {limit!r}")
    made = Profile()
    made._options = bool(lines), limit
    return made


def last_profile() -> Profile:
    """The profile that ended last, such as that of a `%%gpu --profile` cell."""
    if not _latest:
        raise RuntimeError("nothing has been profiled; use `%%gpu --profile` or `kb.profile()`")
    return _latest[0]


class span:
    """Marks host work in any profile that is recording: a `with` block, or a decorator."""

    __module__ = "kernelbook"

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f'a span needs a name, as in `kb.span("load")`, not {name!r}')
        self._name = name
        self._open: dict[int, list[tuple[float, Any]]] = {}
        """By thread."""

    def __enter__(self) -> None:
        caller = sys._getframe(1)
        mine = self._open.setdefault(threading.get_ident(), [])
        mine.append((perf_counter(), (caller.f_code, caller.f_lasti)))

    def __exit__(self, *_: object) -> None:
        # A generator may leave the block on another thread than it entered it on.
        thread = threading.get_ident()
        thread = thread if thread in self._open else next(iter(self._open))
        began, place = self._open[thread].pop()
        if not self._open[thread]:
            del self._open[thread]
        if taps:
            note("host", self._name, None, began, place=place)

    def __call__(self, function: F) -> F:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(
                "calling a generator runs none of it, so a span would measure nothing; write "
                f"`with kb.span({self._name!r}):` inside it, or around the loop that uses it"
            )

        @functools.wraps(function)
        async def awaited(*args: Any, **kwargs: Any) -> Any:
            began = perf_counter()
            try:
                return await function(*args, **kwargs)
            finally:
                note("host", self._name, None, began, place=definition)

        @functools.wraps(function)
        def marked(*args: Any, **kwargs: Any) -> Any:
            began = perf_counter()
            try:
                return function(*args, **kwargs)
            finally:
                note("host", self._name, None, began)

        # A task's caller is the event loop, which is no line of the user's.
        caller = sys._getframe(1)
        definition = caller.f_code, caller.f_lasti
        return cast(F, awaited if inspect.iscoroutinefunction(function) else marked)
