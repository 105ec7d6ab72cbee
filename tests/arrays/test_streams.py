"""Streams and events. On hip's mock, whose newest stream goes first, a missing wait shows."""

import _thread
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import Array, i32, u32
from kernelbook.lang import index
from kernelbook.runtime._recording import hooks

N = 64
START = np.arange(N, dtype=np.int32)


@kb.kernel
def append(to: Array[i32], source: Array[i32], digit: i32):
    i = index()
    to[i] = 10 * source[i] + digit


@kb.kernel
def churn(state: Array[u32], trips: Array[i32]):
    value = state[0]
    for _ in range(trips[0]):
        value = (value ^ (value >> 3)) * 747796405 + 1
    state[0] = value


@kb.kernel
def report(a: Array[i32], at: i32):
    print("read", at)
    a[0] = a[at]


@pytest.fixture
def delay(backend):
    """Queues some tens of milliseconds of work, where streams can overtake that."""
    is_parallel = backend._connection.traffic.streams.are_parallel
    state, trips = kb.zeros(1, u32), kb.array([2_000_000 if is_parallel else 1], i32)
    a, b = kb.zeros(N, i32), kb.zeros(N, i32)
    churn[1](state, trips), append[N](a, b, 0), append[N](a, a, 0)  # Compiling would wait.
    backend.synchronize()
    return lambda: churn[1](state, trips)


def pinned(host, backend):
    return kb.array(host, memory="pinned" if "pinned" in backend.features else "device")


def test_work_on_the_same_memory_keeps_its_order_across_streams(backend, delay):
    a, b, c = kb.array(START), kb.zeros(N, i32), kb.zeros(N, i32)
    first, second, third = kb.stream(), kb.stream(), kb.stream()
    delay()
    append[N](a, a, 1)  # Before any stream is in use.
    with first:
        delay()
        append[N](b, a, 2)
    with second:
        append[N](c, b, 3)  # It reads what another wrote.
    with third:
        append[N](a, a, 4)  # It writes what another reads.
        copy = c.copy()
    append[N](b, c, 5)
    assert np.array_equal(a.numpy(), 100 * START + 14)
    assert np.array_equal(copy.numpy(), 1000 * START + 123)
    assert np.array_equal(b.numpy(), 10_000 * START + 1235)
    assert not hooks


def test_the_pool_hands_on_a_block_only_behind_its_last_use(backend, delay):
    scratch, kept = kb.array(START), kb.zeros(N, i32)
    handle = scratch._memory.handle
    with kb.stream():
        delay()
        append[N](kept, scratch, 1)
    del scratch
    with kb.stream():
        fresh = kb.zeros(N, i32)
    assert fresh._memory.handle == handle
    assert np.array_equal(kept.numpy(), 10 * START + 1) and not fresh.numpy().any()


def test_a_pipeline_through_pinned_memory(backend, delay):
    inbox, staged = pinned(START, backend), [kb.zeros(N, i32) for _ in range(2)]
    outboxes, streams = [pinned(START, backend) for _ in range(4)], [kb.stream(), kb.stream()]
    for n, outbox in enumerate(outboxes):
        with streams[n % 2]:
            inbox[...] = START + n  # The host has to wait for the last copy from it.
            delay()
            staged[n % 2][...] = inbox
            append[N](staged[n % 2], staged[n % 2], n)
            outbox[...] = staged[n % 2]
    for n, outbox in enumerate(outboxes):
        assert np.array_equal(outbox.numpy(), 10 * (START + n) + n)


def test_unified_memory_and_host_arrays_in_streams(backend, delay):
    kind = "unified" if "unified" in backend.features else "device"
    shared, host = kb.array(START, memory=kind), np.zeros(N, np.int32)
    with kb.stream():
        delay()
        append[N](shared, shared, 1)
    with kb.stream():
        append[N](host, shared, 2)
        assert np.array_equal(host, 100 * START + 12)


def test_events_wait_and_measure(backend, delay):
    first, second = kb.stream(), kb.stream()
    with first:
        start = kb.event()
        delay()
        middle = kb.event()
    second.wait(middle)
    with second:
        end = kb.event()
    end.synchronize()
    assert start.done() and middle.done() and end.done()
    assert 0 < middle.seconds_since(start) <= end.seconds_since(start) < 60
    with pytest.raises(TypeError, match=r"kb\.event"):
        first.wait(second)
    with pytest.raises(TypeError, match=r"kb\.event"):
        end.seconds_since(0)


def test_events_of_two_devices_order_but_do_not_compare():
    here, there = kb.event("cpu"), kb.event("debug")
    kb.stream("cpu").wait(there)
    with pytest.raises(ValueError, match="clocks differ"):
        here.seconds_since(there)


def test_a_wait_for_a_stream_shows_its_lines_and_raises_its_fault(backend, delay, capsys):
    a, busy, faulty = kb.array(START), kb.stream(), kb.stream()
    report[1](a, 1), report[1](a, N - 1)
    with faulty:
        report[1](a, 2)
        report[1](a, N)
    with busy:
        delay()
    with pytest.raises(IndexError, match="kernel `report`"):
        faulty.synchronize()
    assert capsys.readouterr().out == f"read 1\nread {N - 1}\nread 2\nread {N}\n"


def test_a_stream_is_reusable_nests_and_belongs_to_its_thread(backend):
    a, outer, inner = kb.array(START), kb.stream(), kb.stream(backend)

    def elsewhere():
        append[N](a, a, 4)
        backend.synchronize()

    with kb.profile() as profile, ThreadPoolExecutor(1) as pool:
        with outer:
            append[N](a, a, 1)
            with inner:
                append[N](a, a, 2)
            append[N](a, a, 3)
            pool.submit(elsewhere).result()
        with inner:
            append[N](a, a, 5)
    assert np.array_equal(a.numpy(), 100_000 * START + 12345)
    launches = profile.events.query("kind == 'launch'")
    assert list(launches.stream) == [outer.number, inner.number, outer.number, 0, inner.number]
    assert len({0, outer.number, inner.number}) == 3


def test_a_named_device_is_the_block_s_choice():
    with kb.use("cpu"), kb.stream("debug") as stream:
        assert kb.zeros(1).device is stream.device is kb.event().device is kb.device("debug")


def test_a_profile_has_copies_in_their_streams(backend, tmp_path):
    host, a, b = pinned(START, backend), kb.zeros(N, i32), kb.zeros(N, i32)
    with kb.profile() as profile, kb.stream() as stream:
        a[...] = host
        b[...] = a
        host[...] = b
    profile.save(tmp_path / "copies.csv")
    copies = kb.Profile.load(tmp_path / "copies.csv").events.query("name == 'copy'")
    crosses = host._memory.kind == "pinned"
    assert list(copies.kind) == (["upload", "launch", "download"] if crosses else ["launch"] * 3)
    assert set(copies.stream) == {stream.number} and copies.bytes.iloc[1] == 2 * START.nbytes
    has_clock = backend.kind not in ("cpu", "interpreter") and not backend._connection.timer.remark
    assert set(copies.clock) == {"device" if has_clock else "host"}
    assert profile.advice() is not None and len(profile.summary())


def test_freeing_and_resetting_cover_streams(backend, delay):
    a, b, stream = kb.array(START), kb.zeros(N, i32), kb.stream()
    with stream:
        delay()
        append[N](b, a, 1)
        done = kb.event()
    a.free()
    assert done.done() and np.array_equal(b.numpy(), 10 * START + 1)
    with stream:
        delay()
        backend.reset()
        b = kb.array(START)
        append[N](b, b, 2)
    done.synchronize(), stream.wait(done), stream.synchronize()
    assert np.array_equal(b.numpy(), 10 * START + 2) and not hooks


def test_an_interrupt_ends_a_wait_for_a_stream(backend):
    if backend._driver.generator.language == "wgsl":
        pytest.skip("nothing reaches a running dispatch")
    state, trips, a = kb.zeros(1, u32), kb.array([2**31 - 1], i32), kb.array(START)
    timer = threading.Timer(0.3, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt), kb.stream() as stream:
        timer.start()
        for _ in range(10):
            churn[1](state, trips)
        stream.synchronize()
    with stream:
        append[N](a, a, 1)
    assert np.array_equal(a.numpy(), 10 * START + 1)
