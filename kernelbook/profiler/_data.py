"""All that a profile knows, as plain values. Tables, charts and files are made from this alone.

Times are microseconds since the profile began. A `cell` is `In[3]`, a file's path, or empty where
there is none; its lines are counted from 1, as the editor does, and 0 is no line. A `device` is a
backend's name, with `:1` and so on after it for further devices; host work has none.
Where processes have different models under one such name, the later gets `@rank2` or the like.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

COLUMNS = (
    "name", "kind", "device", "stream", "rank", "start_us", "duration_us", "clock", "bytes", "grid",
    "cell", "line",
)  # fmt: skip
"""Of `Profile.events`: the first fields of an `Event`."""
KINDS = ("compile", "upload", "download", "launch", "host")
OVERHEADS = ("wait", "counting")
"""The host waits for a device, or repeats a launch to count its lines."""
COMM = "comm"
"""The device of a `host` event that is a call of `kb.comm`."""
NOTEBOOK = -1
"""In a profile with ranks, the rank of the process that made it."""


class Event(NamedTuple):
    name: str
    """A kernel's, a span's, or the parameter's or the call's that a transfer serves."""
    kind: str
    device: str
    stream: int
    rank: int
    start_us: float
    duration_us: float
    clock: str
    """`device` or `host`."""
    bytes: int
    """For a launch, the least traffic: what it reads of its arrays, once, and what it writes."""
    grid: tuple[int, ...]
    cell: str
    line: int
    """Where the launch or the call was made."""
    thread: str = ""
    """The Python thread. A live view's is called `view of NAME`."""
    kernel: int = -1
    """For a launch, its place in `ProfileData.kernels`."""
    detail: str = ""
    """Why a kernel was compiled. For a transfer, a token that is equal for the same host array."""


@dataclass(frozen=True)
class Stride:
    """An access for which neighbouring threads are far apart in memory."""

    array: str
    cell: str
    line: int
    bytes_apart: int
    bytes_each: int


@dataclass(frozen=True)
class KernelFacts:
    """A kernel on one device, for one grid and one size of its arrays."""

    name: str
    device: str
    cell: str
    first_line: int
    last_line: int
    grid: tuple[int, ...]
    group: tuple[int, ...]
    """The shape of the threads that start together."""
    declares_group: bool
    """`group` is the user's choice, not kernelbook's."""
    flops: float | None
    """For one launch, from the code and the grid. None if the data decides how long loops run."""
    flops_are_exact: bool
    """Otherwise they are an upper bound, as some lie behind branches."""
    strides: tuple[Stride, ...] = ()
    language: str = "python"
    """Or `wgsl` or `cuda`, whose grids and groups are (x, y, z)."""


@dataclass(frozen=True)
class LineCounts:
    """One line of source, summed over all the threads and launches of one entry of `kernels`."""

    kernel: int
    cell: str
    line: int
    executions: int
    bytes: int
    """Loaded from and stored to arrays in the device's memory, cached or not."""
    flops: int
    lane_slots: int
    """Executions, had all lanes been active whenever one was. 0 if the device cannot tell."""
    launches: int = 0
    """How many of the kernel's were counted. 0 stands for all."""


@dataclass(frozen=True)
class DeviceFacts:
    name: str
    kind: str
    """`discrete`, `integrated`, `software`, `cpu` or `interpreter`."""
    lanes: int
    """The threads that run in step: a warp, or a processor's vector."""
    peak_gflops: float | None = None
    peak_gb_per_s: float | None = None
    """Measured when a roofline is first drawn."""

    @property
    def is_asynchronous(self) -> bool:
        return self.kind not in ("cpu", "interpreter")


class MemorySample(NamedTuple):
    time_us: float
    device: str
    bytes: int
    """In use from this time on."""


@dataclass(frozen=True)
class RankFacts:
    rank: int
    machine: str
    """Empty if it never answered."""
    duration_us: float = 0.0
    """Of all its jobs."""
    clock_error_us: float = 0.0
    """How far its times may be out, against the rank by which the clocks were set."""
    jobs: int = 0
    """Those of which it sent its events."""
    memory: list[MemorySample] = field(default_factory=list)


@dataclass
class ProfileData:
    duration_us: float = 0.0
    events: list[Event] = field(default_factory=list)
    """In order of their start."""
    overheads: list[Event] = field(default_factory=list)
    kernels: list[KernelFacts] = field(default_factory=list)
    lines: list[LineCounts] | None = None
    """None if lines were not counted."""
    memory: list[MemorySample] = field(default_factory=list)
    devices: dict[str, DeviceFacts] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    """The text of each cell that is named anywhere here, if it could be read."""
    dropped: int = 0
    """Events that came after the profile's limit was reached."""
    notes: list[str] = field(default_factory=list)
    """Sentences for every display, such as that a device has no clock of its own."""
    ranks: list[RankFacts] = field(default_factory=list)
    """Empty for one process. `memory` above is only that of the process that made the profile."""

    @property
    def has_ranks(self) -> bool:
        return bool(self.ranks) or any(event.rank for event in (*self.events, *self.overheads))


def process_name(rank: int) -> str:
    return "notebook" if rank == NOTEBOOK else f"rank {rank}"


def shown_kind(kind: str, device: str) -> str:
    """Displays tell communication from other host work."""
    return "communication" if device == COMM else kind
