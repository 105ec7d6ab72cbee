"""Holds each driver to `backends/_contract.py`, with no runtime in between."""

import dataclasses
import gc
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from kernelbook import Array, i32
from kernelbook.backends import _registry as registry
from kernelbook.backends._contract import Absent, Driver, Generator, Memory, Work
from kernelbook.frontends._translation import Options
from kernelbook.frontends.python._dependencies import Dependencies
from kernelbook.frontends.python._signature import parameters_of
from kernelbook.frontends.python._translate import library_routine, translate
from kernelbook.ir import _mailbox as mailbox
from kernelbook.ir._lowering import Lowering
from kernelbook.lang import index
from kernelbook.runtime._binding import Binding
from kernelbook.runtime._staging import Placement

SIZES = [0, 1, 3, 4, 17, 4096, 1_000_003]
COUNT = 100
LOOP_BUDGET = 1 << 20


def append_digit(numbers: Array[i32], digit: i32):
    i = index()
    numbers[i] = 10 * numbers[i] + digit


@pytest.fixture
def driver(backend):
    with backend._connection.held() as driver:
        yield driver


def noise(nbytes, seed=0):
    return np.random.default_rng(seed).integers(0, 256, nbytes, np.uint8)


def holding(driver, host):
    memory = driver.allocate(host.nbytes)
    driver.upload(memory, host.view(np.uint8))
    return memory


def read(driver, memory, dtype=np.uint8):
    host = np.full(memory.nbytes, 0xAA, np.uint8)
    driver.download(memory, host)
    return host.view(dtype)


class Digits:
    """`append_digit` on 0, 1, 2 and so on, compiled and prepared by hand."""

    def __init__(self, driver, threads=COUNT):
        self.start = np.arange(COUNT, dtype=np.int32)
        self.numbers = holding(driver, self.start)
        self.mailbox = driver.allocate_mailbox(4 * mailbox.WORDS)

        dependencies, generator, grid = Dependencies(), driver.generator, (threads,)
        parameters = parameters_of(append_digit, dependencies)
        binding = Binding("append_digit", parameters, [self.start, 0])
        placement = Placement(binding.arrays)
        forms = dict(zip(["numbers", "digit"], binding.forms_with(placement.forms), strict=True))
        program = translate(
            append_digit, forms, 1, Options(None, False, True), dependencies
        ).program
        lowering = Lowering(program, library_routine)
        known = dict(zip(program.inputs.geometry, placement.geometry, strict=True))
        variant, effort = lowering.choose(generator.target, grid, known, LOOP_BUDGET)
        lowered = lowering.lower(generator.target, variant)
        prepare = driver.compile(lowered, generator.unit(program, grid))
        self._run = prepare(Work(grid, placement.geometry, effort, LOOP_BUDGET, None))

    def step(self, digit, ticket=1):
        return self._run, (self.mailbox.handle, self.numbers.handle, ticket, digit)

    def append(self, digit, ticket=1):
        self._run(*self.step(digit, ticket)[1])


@pytest.mark.parametrize("name", registry.NAMES)
def test_a_backend_has_adapters_or_says_why_not(name):
    try:
        adapters = registry.adapters(name)
    except Absent as reason:
        assert str(reason)
        return
    assert adapters
    for adapter in adapters:
        assert adapter.name
        assert adapter.kind in ("discrete", "integrated", "software", "cpu", "interpreter")


def test_a_driver_describes_itself(driver):
    assert isinstance(driver, Driver)
    assert isinstance(driver.generator, Generator)
    assert driver.generator.language
    assert driver.features <= {"f16", "f64", "i64", "atomics64", "subgroups", "pinned", "unified"}
    assert all(type(limit) is int and limit > 0 for limit in dataclasses.astuple(driver.limits))
    if capacity := driver.capacity():
        free, total = capacity
        assert 0 <= free <= total


@pytest.mark.parametrize("nbytes", SIZES)
def test_bytes_survive_an_upload_a_copy_and_a_download(driver, nbytes):
    source, to = holding(driver, noise(nbytes)), driver.allocate(nbytes)
    assert source.nbytes == to.nbytes == nbytes
    driver.copy(to, source, source.nbytes)
    np.testing.assert_array_equal(read(driver, source), noise(nbytes))
    driver.upload(source, noise(nbytes, seed=1))
    np.testing.assert_array_equal(read(driver, to), noise(nbytes))


@pytest.mark.parametrize("nbytes", SIZES)
def test_zeroed_memory_is_zero_even_when_it_is_reused(driver, nbytes):
    holding(driver, noise(nbytes)).release()
    assert not read(driver, driver.allocate(nbytes, zeroed=True)).any()


def test_a_short_upload_writes_only_the_start(driver):
    memory = holding(driver, noise(64))
    driver.upload(memory, np.zeros(16, np.uint8))
    assert read(driver, memory).tolist() == [0] * 16 + noise(64)[16:].tolist()


@pytest.mark.parametrize("nbytes", [0, 5, 16])
def test_a_short_download_reads_only_the_start(driver, nbytes):
    host = np.zeros(64, np.uint8)
    driver.download(holding(driver, noise(64)), host[:nbytes])
    assert host.tolist() == noise(64)[:nbytes].tolist() + [0] * (64 - nbytes)


def test_the_host_may_change_as_soon_as_an_upload_returns(driver):
    host = noise(1 << 20)
    memory = holding(driver, host)
    host[:] = 0
    np.testing.assert_array_equal(read(driver, memory), noise(1 << 20))


def test_too_much_is_a_memory_error_and_does_no_harm(driver):
    with pytest.raises(MemoryError):
        driver.allocate(1 << 60)
    np.testing.assert_array_equal(read(driver, holding(driver, noise(8))), noise(8))


def test_borrowed_memory_is_the_hosts_own(driver):
    host = noise(64)
    if (memory := driver.borrow(host)) is not None:
        driver.upload(memory, noise(64, seed=1))
        driver.finish()
        np.testing.assert_array_equal(host, noise(64, seed=1))


def test_memory_is_given_back_exactly_once():
    given_back = []
    released, dropped = (Memory(name, 4, given_back.append) for name in ("released", "dropped"))
    released.release()
    released.release()
    assert not hasattr(released, "handle")
    del released, dropped
    gc.collect()
    assert given_back == ["released", "dropped"]


def test_memory_may_be_released_by_a_thread_without_the_lock(driver):
    kept, released = holding(driver, noise(64)), holding(driver, noise(64, seed=1))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(released.release).result(timeout=60)
    driver.finish()
    np.testing.assert_array_equal(read(driver, kept), noise(64))


def test_launches_copies_and_uploads_run_in_the_order_given(driver):
    digits, snapshot = Digits(driver), driver.allocate(4 * COUNT)
    digits.append(1)
    digits.append(2)
    driver.copy(snapshot, digits.numbers, digits.numbers.nbytes)
    digits.append(3)
    driver.upload(digits.numbers, (-digits.start).view(np.uint8))
    digits.append(4)
    np.testing.assert_array_equal(read(driver, digits.numbers, np.int32), -10 * digits.start + 4)
    np.testing.assert_array_equal(read(driver, snapshot, np.int32), 100 * digits.start + 12)


def test_queued_work_outlives_the_release_of_its_memory(driver):
    digits, result = Digits(driver), driver.allocate(4 * COUNT)
    digits.append(7)
    driver.copy(result, digits.numbers, digits.numbers.nbytes)
    digits.numbers.release()
    holding(driver, noise(4 * COUNT))
    np.testing.assert_array_equal(read(driver, result, np.int32), 10 * digits.start + 7)


def test_a_launch_has_no_threads_beyond_its_grid(driver):
    digits = Digits(driver, threads=37)
    digits.append(5)
    expected = [10 * i + 5 if i < 37 else i for i in range(COUNT)]
    assert read(driver, digits.numbers, np.int32).tolist() == expected
    assert not read(driver, digits.mailbox).any()


@pytest.mark.parametrize("digit", [2**31, -(2**31) - 1, 1.5])
def test_a_scalar_that_does_not_fit_raises_and_launches_nothing(driver, digit):
    digits = Digits(driver)
    with pytest.raises((struct.error, OverflowError)):
        digits.append(digit)
    digits.append(1)
    np.testing.assert_array_equal(read(driver, digits.numbers, np.int32), 10 * digits.start + 1)


def test_a_fault_goes_to_the_mailbox_with_its_ticket_and_thread(driver):
    digits = Digits(driver, threads=COUNT + 1)
    digits.append(1, ticket=42)
    words = read(driver, digits.mailbox, np.uint32)
    assert words[mailbox.FAULTED]
    assert words[mailbox.FAULT + mailbox.TICKET] == 42
    assert words[mailbox.FAULT + mailbox.THREAD] == COUNT


def test_stopping_one_mailbox_spares_the_launches_of_another(driver):
    stopped, spared = Digits(driver), Digits(driver)
    driver.finish()
    stopped.append(1)
    spared.append(2)
    driver.stop(stopped.mailbox)
    driver.finish()
    np.testing.assert_array_equal(read(driver, spared.numbers, np.int32), 10 * spared.start + 2)


def test_measure_does_the_work_and_names_its_clock(driver):
    digits = Digits(driver)
    seconds, clock = driver.measure(lambda: digits.append(9))
    assert seconds >= 0
    assert clock in ("device", "host")
    assert (read(driver, digits.numbers, np.int32) % 10 == 9).all()


def test_trimming_one_driver_leaves_another_of_the_same_adapter_working(backend, driver):
    kept = holding(driver, noise(64))
    other = backend._adapter.open()
    memory = holding(other, noise(64, seed=1))
    np.testing.assert_array_equal(read(other, memory), noise(64, seed=1))
    memory.release()
    other.trim()
    np.testing.assert_array_equal(read(driver, kept), noise(64))


def test_a_readback_follows_earlier_work_and_can_be_repeated(driver):
    digits = Digits(driver)
    readback, expected = driver.readback(digits.numbers), digits.start
    with ThreadPoolExecutor(1) as reader:
        for digit in (3, 7):
            digits.append(digit)
            readback.start()
            expected = 10 * expected + digit
            driver.finish()
            assert (reader.submit(readback.wait).result().view(np.int32) == expected).all()


def test_a_graph_runs_its_steps_only_when_it_is_called(driver):
    digits = Digits(driver)
    numbers, halfway = digits.numbers, driver.allocate(digits.numbers.nbytes)
    copy = driver.copy, (halfway, numbers, numbers.nbytes)
    steps = [digits.step(1), digits.step(2), copy, (driver.clear, (numbers,)), digits.step(3)]
    replay = driver.graph(steps)
    digits.append(4)  # The graph has its own arguments.
    replay()
    np.testing.assert_array_equal(read(driver, halfway, np.int32), 1000 * digits.start + 412)
    replay()
    assert set(read(driver, halfway, np.int32)) == {312}
    assert set(read(driver, numbers, np.int32)) == {3}


def test_marks_order_streams_and_finish_covers_them(driver):
    digits, streams = Digits(driver), driver.streams()
    first = latest = streams.mark(timed=True)
    for number in (1, 2, 0, 3):
        streams.select(number)
        streams.wait_for(latest)
        digits.append(number)
        latest = streams.mark(timed=True)
    streams.select(0)
    driver.finish()
    assert latest.is_reached() and latest.seconds_since(first) > 0
    expected = 10_000 * digits.start + 1203
    np.testing.assert_array_equal(read(driver, digits.numbers, np.int32), expected)
