"""One line of the table: its samples, its verdict and what went wrong."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from statistics import median

from benchmarks.workload import AbsentError

OURS = "kernelbook"


@dataclass(frozen=True)
class Figure:
    """A result that is judged by itself, and not against a peer's."""

    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def verdict(self) -> str:
        if self.at_least is not None:
            return "met" if self.value >= self.at_least else "missed"
        if self.at_most is not None:
            return "met" if self.value <= self.at_most else "missed"
        return "no target"


@dataclass
class Row:
    suite: str
    name: str
    size: str = ""
    target: float | None = None
    """The most that our time may be, as a multiple of the fastest peer's."""
    samples: dict[str, list[float]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    figure: Figure | None = None
    """It takes the place of our time in the table, and decides the verdict."""

    @property
    def seconds(self) -> dict[str, float]:
        """Each contender's median, fastest first."""
        medians = {name: median(samples) for name, samples in self.samples.items()}
        return dict(sorted(medians.items(), key=lambda item: item[1]))

    @property
    def fastest_peer(self) -> str | None:
        return next((name for name in self.seconds if name != OURS), None)

    @property
    def ratio(self) -> float | None:
        if OURS not in self.samples or self.fastest_peer is None:
            return None
        return self.seconds[OURS] / self.seconds[self.fastest_peer]

    @property
    def verdict(self) -> str:
        if self.errors:
            return "failed"
        if self.figure:
            return self.figure.verdict
        if self.ratio is None or self.target is None:
            return "not compared"
        return "met" if self.ratio <= self.target else "missed"

    def can_run(self, contender: str, module: str) -> bool:
        """Whether a contender is installed. One that is not is named in the notes."""
        if find_spec(module) is None:
            self.notes.append(f"{contender}: {module} is not installed")
            return False
        return True

    def fail(self, step: str, error: Exception) -> None:
        traceback.print_exception(error)
        first_line = str(error).strip().partition("\n")[0]
        self.errors.append(f"{step}: {type(error).__name__}: {first_line}")

    @contextmanager
    def attempt(self, step: str) -> Iterator[None]:
        """Record a failure in this row instead of letting it stop the others."""
        try:
            yield
        except AbsentError as reason:
            self.notes.append(f"{step}: {reason}")
        except Exception as error:
            self.fail(step, error)
