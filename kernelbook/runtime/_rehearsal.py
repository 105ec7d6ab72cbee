"""Repeats a launch on copies of its arrays, to time it or to see what another device computes."""

from __future__ import annotations

import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from kernelbook.backends._contract import Shape
from kernelbook.runtime._allocation import allocate
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._device import Device
from kernelbook.runtime._host_data import Host
from kernelbook.runtime._launch import Launch
from kernelbook.runtime._recording import Place, muted
from kernelbook.runtime._scope import scoped

_WARM_UP_SECONDS = 0.1
_SAMPLING_SECONDS = 0.2
_BATCH_SECONDS = 0.002
_LARGEST_BATCH = 200
_FEWEST_SAMPLES, _MOST_SAMPLES = 3, 100


@dataclass(frozen=True)
class Timing:
    median: float
    """Seconds for one launch."""
    fastest: float
    launches: int
    clock: str
    """`device` or `host`."""


class Compound(ABC):
    """Work of several launches, which an observer is shown as one."""

    name: str
    grid: Shape
    device: Device
    caller: Place
    identity: Hashable
    """Equal for the turns of a loop."""

    @abstractmethod
    def seconds(self) -> float:
        """Of one repetition, on the host's clock."""

    @abstractmethod
    def rehearse(self, device: Device) -> tuple[dict[str, Host], float]: ...

    @abstractmethod
    def launches(self) -> list[Launch]: ...


Observed = Launch | Compound


@contextmanager
def quietly(device: Device) -> Iterator[Connection]:
    """With a session of its own, so that nothing is printed or logged twice."""
    connection = device._connection
    with connection.lock, connection.sessions.separate(), connection.held():
        yield connection


@contextmanager
def repeating(device: Device) -> Iterator[Connection]:
    """For a compound, whose own launches no observer or profile should see again."""
    with scoped(device=device, observer=None), muted(), quietly(device) as connection:
        yield connection


def time_launch(launch: Observed) -> Timing:
    """Warms up by time, as an idle GPU takes a while to reach its speed."""
    if isinstance(launch, Compound):
        launch.seconds()
        times, deadline = list[float](), time.perf_counter() + _WARM_UP_SECONDS + _SAMPLING_SECONDS
        while not times or time.perf_counter() < deadline:
            times.append(launch.seconds())
        return Timing(statistics.median(times), min(times), len(times), "host")
    with quietly(launch.device) as connection:
        driver, plan = connection.driver, launch.plan(connection)
        updated = launch.specialisation.read & launch.specialisation.written
        staged = launch.stage(connection, scratch=True)
        # A kernel that reads what it writes has to start from the same data each time.
        originals = []
        for number, each in enumerate(staged):
            if number in updated:
                originals.append((each.memory, allocate(connection, each.memory.nbytes, "a copy")))
                driver.copy(originals[-1][1], each.memory, each.memory.nbytes)
        start = launch.starter(plan, staged)

        def sample(count: int) -> tuple[float, str]:
            def launches() -> None:
                for _ in range(count):
                    start()

            for memory, original in originals:
                driver.copy(memory, original, memory.nbytes)
            seconds, clock = driver.measure(launches)
            connection.session.collect()
            connection.session.raise_fault()
            return seconds / count, clock

        began = time.perf_counter()
        once, clock = sample(1)
        count = (
            1 if originals else int(min(max(_BATCH_SECONDS / max(once, 1e-9), 1), _LARGEST_BATCH))
        )
        while time.perf_counter() - began < _WARM_UP_SECONDS:
            sample(count)
        samples: list[float] = []
        fewest = 1 if once > 1 else _FEWEST_SAMPLES
        deadline = time.perf_counter() + _SAMPLING_SECONDS
        while len(samples) < fewest or (
            time.perf_counter() < deadline and len(samples) < _MOST_SAMPLES
        ):
            seconds, clock = sample(count)
            samples.append(seconds)
        return Timing(statistics.median(samples), min(samples), count * len(samples), clock)


def rehearse(launch: Observed, device: Device) -> tuple[dict[str, Host], float]:
    """What the launch writes when it runs on `device`, by argument, and the seconds it takes."""
    if isinstance(launch, Compound):
        return launch.rehearse(device)
    launch = launch.on(device) if launch.on else launch
    with quietly(device) as connection:
        plan = launch.plan(connection)
        staged = launch.stage(connection, scratch=True)
        seconds, _ = connection.driver.measure(launch.starter(plan, staged))
        connection.session.collect()
        connection.session.raise_fault()
        outputs = {}
        for number, (shared, each) in enumerate(zip(launch.placement.buffers, staged, strict=True)):
            for member in launch.written_in(number):
                outputs[member.path] = shared.view(each.contents(), member)
        return outputs, seconds
