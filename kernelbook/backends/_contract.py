"""What every backend provides. Nothing above this package knows more about one.

The runtime holds a device's lock around every call, except `stop` and `Memory`'s finaliser. Work
in one stream runs in the order in which it was given. An interrupt can end any call that waits.
"""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from kernelbook._errors import KernelError, Unsupported
from kernelbook.backends._dlpack_devices import CUDA
from kernelbook.backends._streams import Streams
from kernelbook.backends._timing import Timer
from kernelbook.ir._lowering import Target
from kernelbook.ir._nodes import Site
from kernelbook.ir._program import Program
from kernelbook.ir._stages import StagePair
from kernelbook.ir._types import Type
from kernelbook.ir.passes._long_loops import Effort

if TYPE_CHECKING:
    from kernelbook.backends._drawing import Painter, Pipeline
    from kernelbook.frontends.cuda._interface import Build, Entry, Request
    from kernelbook.frontends.wgsl._interface import Setup
    from kernelbook.frontends.wgsl._shader import Shader

Bytes = np.ndarray[Any, np.dtype[np.uint8]]
"""Flat and contiguous."""
Shape = tuple[int, ...]
Run = Callable[..., None]
"""Queues a launch. It takes the handles of the mailbox and of the program's buffers, the ticket,
and the scalars. It raises `struct.error` or `OverflowError`, having done nothing, if one of those
does not fit its type."""
Translate = Callable[[], Program | None]
"""Gives the translation of a WGSL entry point, if it has one. Only its first call takes time."""
Step = tuple[Callable[..., None], Sequence[Any]]
"""A `Run`, or a driver's `copy` or `clear`, and its arguments."""


class Absent(Exception):
    """Says why a backend has no device here, and what would give it one."""


class DeviceLost(KernelError):
    """A kernel's fault has ended all use of the device."""

    def __init__(self, cause: str, consequences: str) -> None:
        super().__init__(f"a kernel faulted: {cause}\n{consequences}")
        self.cause, self.consequences = cause, consequences


class DeviceTaken(DeviceLost):
    """The system has ended the device's work. Opening its adapter again gives one that works."""

    def __init__(self) -> None:
        super().__init__(
            "the system took the device away",
            "macOS and Windows do that to a GPU that one launch keeps busy for a second or two; so "
            "can sleep, or a driver's update.\nIts arrays are gone. Call the device's `reset()`, "
            "or `%gpu reset`, and give each thread less to do in one launch.",
        )
        self.args = (f"{self.cause}\n{self.consequences}",)


@dataclass(frozen=True)
class Limits:
    array_bytes: int
    group_threads: int
    shared_bytes: int
    local_bytes: int
    array_arguments: int
    argument_bytes: int
    groups_per_axis: int = 2**31 - 1
    """For code that runs as written. A translated kernel is run in parts."""


class Memory:
    """An allocation. It is given back when nothing refers to it, or by `release`."""

    _give_back: Callable[[Any], None] | None = None
    """None too if an interrupt ended `__init__`."""
    kind = "device"
    """Or `pinned` or `unified`, which the host and the device reach at the same address.
    Or `foreign`: another library's."""
    host: Bytes | None = None
    """Of a driver that runs on the host: its bytes."""

    def __init__(self, handle: Any, nbytes: int, give_back: Callable[[Any], None]) -> None:
        self.nbytes = nbytes
        self.handle = handle
        """Deleted on release, so that no launch can use it afterwards."""
        self._give_back = give_back

    def release(self) -> None:
        give_back, self._give_back = self._give_back, None
        if give_back is not None:
            give_back(vars(self).pop("handle"))

    __del__ = release


@dataclass(frozen=True)
class Work:
    """What a launch has in common with the others that can share its preparation."""

    grid: Shape
    geometry: Sequence[int]
    effort: Effort
    loop_budget: int
    threads: int | None
    buffer_bytes: Sequence[int] = ()
    """Of the first buffers, or all: enough to hold whatever the geometry reaches."""


class Readback(ABC):
    """Brings one allocation to the host again and again, while the device goes on working."""

    @abstractmethod
    def start(self) -> None:
        """Follows earlier work. It ends the life of the bytes that `wait` gave before."""

    @abstractmethod
    def wait(self) -> Bytes:
        """Needs no lock. While its result is in use, keep this, and leave the allocation alone."""


@dataclass(frozen=True)
class CudaCall:
    """A launch of CUDA C++, but for its arrays' addresses and its numbers. Shapes are (x, y, z)."""

    name: str
    groups: Shape
    group: Shape
    shared_bytes: int
    buffers: int
    pointers: Mapping[int, tuple[int, int]]
    """By parameter: a buffer, and an offset in bytes. Other pointers are null."""
    values: Mapping[int, Type]
    """By parameter. Their leaves are the scalars of a `Run`."""


class CudaFunction(ABC):
    """A kernel of CUDA C++ on a device."""

    most_threads: int
    most_shared_bytes: int
    """Of dynamic shared memory."""
    note: int
    """What `Driver.latest_note` gives once it has started."""

    @abstractmethod
    def prepare(self, launch: CudaCall) -> Run: ...


class CudaCompiler:
    """Of a backend whose language is CUDA C++. It needs no lock, and may raise Absent."""

    def build_cuda(self, request: Request) -> Build:
        raise NotImplementedError

    def cuda_assembly(self, request: Request) -> str:
        """Of the text alone, without what kernelbook adds to launch it."""
        raise NotImplementedError


class Generator(CudaCompiler, ABC):
    """The half of a backend that needs no device."""

    target: Target
    language: str
    fetches_vertices = False
    """Its rasteriser can read vertex arrays itself, and safely at any index."""

    @abstractmethod
    def unit(self, program: Program, grid: Shape) -> Shape:
        """The shape of the threads that run together. Each shape is compiled separately."""

    @abstractmethod
    def source(self, program: Program, unit: Shape) -> str: ...

    def source_of_shader(self, shader: Shader) -> str | None:
        """What its compiler gets of a user's WGSL, unless that is a translation."""
        return None

    def source_of_draw(self, stages: StagePair, pipeline: Pipeline) -> str:
        raise Unsupported(f"a render pipeline has no {self.language}; draw on that backend")


class Driver(CudaCompiler, ABC):
    """An open device."""

    generator: Generator
    features: frozenset[str]
    limits: Limits
    lanes = 32
    """The threads that run in step."""
    cores = 0
    """The host threads that can share a launch, if that is how it runs."""
    orders_groups = False
    """Groups start in order and go on, so one may wait for an earlier one."""
    has_pipelines = False
    """It rasterises by itself."""
    calls_native_code = False
    """Its kernels can call C functions of this process."""
    shares_host_memory = False
    """Then an allocation succeeds whatever its size, and fails only when it is used."""
    has_many_registers = False
    """Its compiler keeps a thread's array of 24 words in registers."""
    submits_in_batches = False
    """A download goes to the device with the launches before it."""
    uploads_wait = False
    """An upload first waits for earlier work."""
    native_stream: int | None = None
    """The handle of its main stream, if other libraries can use that."""
    loss = ""
    """Once the runtime has met `DeviceLost`: what it told the user."""

    @abstractmethod
    def allocate(self, nbytes: int, *, zeroed: bool = False) -> Memory:
        """Raises MemoryError. Zero bytes are allowed."""

    def allocate_pinned(self, nbytes: int, *, zeroed: bool = False) -> Memory:
        """With the feature `pinned`: the host's, which the device copies beside its kernels."""
        raise NotImplementedError

    def allocate_unified(self, nbytes: int, *, zeroed: bool = False) -> Memory:
        """With the feature `unified`: pages that move to the host or the device, as each needs."""
        raise NotImplementedError

    def allocate_mailbox(self, nbytes: int) -> Memory:
        """Zeroed, and within the reach of `stop`."""
        return self.allocate(nbytes, zeroed=True)

    def borrow(self, host: Bytes) -> Memory | None:
        """The host's own memory, if kernels can use it in place."""
        return None

    def wrap(self, address: int, nbytes: int, owner: Any, kind: str = "foreign") -> Memory:
        """Where DLPack knows the device: memory that `owner`, unless it is None, keeps valid.

        That is let go only when no library's work on the device can still be using it.
        """
        raise NotImplementedError

    def keep_until_idle(self, owner: Any, nbytes: int) -> None:
        """Until every library's work so far is over. It needs no lock."""

    def limit_what_is_kept(self) -> None:
        """Waits, if `keep_until_idle` has come to hold much memory."""

    def holds(self, address: int) -> bool:
        """With `__cuda_array_interface__`: whether the address is of this device's memory."""
        raise NotImplementedError

    @abstractmethod
    def upload(self, memory: Memory, host: Bytes) -> None:
        """Writes from the start. `host` may change as soon as this returns."""

    @abstractmethod
    def download(self, memory: Memory, host: Bytes) -> None:
        """Waits for earlier work, and reads from the start."""

    def peek(self, memory: Memory, host: Bytes) -> None:
        """Where streams are parallel: a `download` that waits for no work."""
        raise NotImplementedError

    def poke(self, memory: Memory, host: Bytes) -> None:
        """Likewise an `upload`."""
        raise NotImplementedError

    @abstractmethod
    def readback(self, memory: Memory) -> Readback: ...

    @abstractmethod
    def clear(self, memory: Memory) -> None: ...

    @abstractmethod
    def copy(
        self, to: Memory, source: Memory, nbytes: int, to_start: int = 0, source_start: int = 0
    ) -> None:
        """Between two allocations. Each number is a multiple of 4, unless the bytes end `to`."""

    @abstractmethod
    def compile(self, program: Program, unit: Shape) -> Callable[[Work], Run]:
        """Returns the function that prepares launches of this program."""

    def graph(self, steps: Sequence[Step]) -> Callable[[], None]:
        """What queues these at each call. The caller keeps them, and what they use, meanwhile."""

        def replay() -> None:
            for work, arguments in steps:
                work(*arguments)

        return replay

    @property
    def painter(self) -> Painter:
        """If it `has_pipelines`."""
        raise NotImplementedError

    def check_wgsl(self, shader: Shader) -> None:
        """If its generator's language is WGSL: raises what it has against the text."""
        raise NotImplementedError

    def misreads_wgsl(self, shader: Shader, setup: Setup, translate: Translate) -> bool:
        """Whether only a translation would keep the meaning of that entry point."""
        return False

    def compile_wgsl(
        self, shader: Shader, setup: Setup, translate: Translate
    ) -> tuple[Callable[[Work], Run], list[Site]]:
        """Likewise `compile`, for the text as written. Its grids are whole groups in (x, y, z)."""
        raise NotImplementedError

    def load_cuda(self, built: Build, entry: Entry) -> CudaFunction:
        raise NotImplementedError

    def latest_note(self) -> int:
        """Of the CUDA C++ kernel that started last since `finish`, or 0. It survives a fault."""
        return 0

    def finish(self) -> None:
        """Waits for all work."""

    def check_presence(self) -> None:
        """Raises DeviceTaken if that has happened, which makes other calls fail in any way."""

    def is_idle(self) -> bool:
        """Whether `finish` would return at once. It waits for no long launch."""
        return True

    @abstractmethod
    def stop(self, mailbox: Memory) -> bool:
        """Asks the launches that use this mailbox to end early, and says whether they will.

        The lock may not be held.
        """

    def measure(self, work: Callable[[], None]) -> tuple[float, str]:
        """The seconds that the launches made by `work` take, and whose clock says so."""
        self.finish()
        start = time.perf_counter()
        work()
        self.finish()
        return time.perf_counter() - start, "host"

    def streams(self) -> Streams:
        return Streams(self.finish)

    def timer(self) -> Timer:
        return Timer()

    def capacity(self) -> tuple[int, int] | None:
        """The free and total bytes of the device, if it tells."""
        return None

    def trim(self) -> None:
        """Gives back to the system the memory that it keeps for reuse."""


@dataclass(frozen=True)
class Adapter:
    name: str
    kind: str
    """discrete, integrated, software, cpu or interpreter."""
    open: Callable[[], Driver]
    driver: str = ""
    """Its software and version, for a report of a bug."""
    dlpack: tuple[int, int] | None = None
    """DLPack's kind and number for it, if other libraries can use its memory."""

    @property
    def has_cuda_memory(self) -> bool:
        """So NVIDIA's libraries and programs can use it."""
        return self.dlpack is not None and self.dlpack[0] == CUDA
