"""What `--emit` and `--timeit` gather from a cell's launches, and show under it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Protocol

from kernelbook._errors import Unsupported
from kernelbook.backends import _naga as naga
from kernelbook.backends import _registry as registry
from kernelbook.notebook._output import duration, show_code, show_table
from kernelbook.runtime import _session
from kernelbook.runtime._kernel import Kernel
from kernelbook.runtime._recording import users_place
from kernelbook.runtime._rehearsal import Compound, Observed, Timing, time_launch
from kernelbook.runtime._session import shown

_MOST_TIMED = 24
"""Each takes a third of a second, and a loop may change its grid on every turn."""
_NATIVE_LANGUAGES = {backend: language for language, backend in naga.BACKEND_OF.items()}
_LEXERS = {"ir": "python", "msl": "cpp"}


class Report(Protocol):
    def observe(self, launch: Observed) -> None:
        """Called before the launch runs. Keeping the launch would keep its arrays."""

    def show(self) -> None: ...


def identity_of(launch: Observed) -> Hashable:
    """Equal for the turns of a loop, even if they pass different numbers."""
    if isinstance(launch, Compound):
        return launch.identity
    geometry = tuple(launch.placement.geometry)
    return launch.specialisation, launch.grid, geometry, launch.device, launch.caller


def place_of(launch: Observed) -> str:
    return str(_session.place_of(*users_place(launch.caller)))


class Listings:
    def __init__(self, target: str) -> None:
        """Without a target, each launch is shown for the backend that it runs on."""
        self._target = target
        self._seen: set[Hashable] = set()
        self._listings: dict[tuple[str, str], dict[str, None]] = {}
        """The kernels of each target and code. Those of one text may share theirs."""
        self._notes: list[str] = []

    def observe(self, launch: Observed) -> None:
        if (identity := identity_of(launch)) not in self._seen:
            self._seen.add(identity)
            target = self._target or launch.device.backend
            for each in launch.launches() if isinstance(launch, Compound) else [launch]:
                self.add(each.name, target, each.source(target))

    def add(self, name: str, target: str, code: str) -> None:
        self._listings.setdefault((target, code), {})[name] = None

    def add_unlaunched(self, kernels: Sequence[Kernel], backend: str) -> None:
        launched = {name for names in self._listings.values() for name in names}
        target = self._target or backend
        for kernel in kernels:
            if kernel.__name__ not in launched:
                try:
                    self.add(kernel.__name__, target, kernel.source(target))
                except TypeError:
                    self._notes.append(
                        f"The code of `{kernel.__name__}` depends on its arguments: launch it in "
                        "this cell, or leave none of its parameters' types open."
                    )
        if not self._listings and not self._notes:
            self._notes.append(
                "There is no code to show: this cell defines and launches no kernel."
            )

    def show(self) -> None:
        for (target, code), names in self._listings.items():
            language = target if target == "ir" else registry.generator(target).language
            title = f"{', '.join(names)}, for {target}"
            if native := _NATIVE_LANGUAGES.get(target):
                try:
                    code, language = naga.translated(code, native), native
                except Unsupported as reason:
                    self._notes.append(f"This is the WGSL that wgpu gets for {target}. {reason}")
                title += f" ({language.upper()})"
            show_code(title, code, _LEXERS.get(language, language))
        for note in dict.fromkeys(self._notes):
            print(note)


@dataclass
class _Timed:
    labels: list[str]
    timing: Timing
    launches: int = 0


class Timings:
    def __init__(self) -> None:
        self._timed: dict[Hashable, _Timed] = {}
        self._untimed = 0
        self._has_compound = False

    def observe(self, launch: Observed) -> None:
        if (identity := identity_of(launch)) not in self._timed:
            if len(self._timed) >= _MOST_TIMED:
                self._untimed += 1
                return
            labels = [launch.name, place_of(launch), shown(launch.grid), launch.device.backend]
            self._timed[identity] = _Timed(labels, time_launch(launch))
            self._has_compound |= isinstance(launch, Compound)
        self._timed[identity].launches += 1

    def show(self) -> None:
        if not self._timed:
            print("Nothing was timed: this cell made no launch outside a graph.")
            return
        rows = [
            [
                *each.labels,
                f"{each.launches:,}",
                duration(each.timing.median),
                duration(each.timing.fastest),
                f"{each.timing.launches:,}",
                each.timing.clock,
            ]
            for each in self._timed.values()
        ]
        numeric = ["launches", "median", "fastest", "repeats"]
        note = "Warmed up and repeated on copies. Compiling and transfers are not counted."
        if self._has_compound:
            note += " A draw, sort, scan or reduction is timed whole, as Python sees it."
        if self._untimed:
            note += f" {self._untimed:,} more launches were not timed."
        headings = ["kernel", "launched from", "grid", "backend", *numeric, "clock"]
        show_table("Time for one launch", headings, rows, numeric=numeric, note=note)
