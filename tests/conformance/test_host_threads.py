"""Scopes, printed lines and faults belong to the Python thread that launched."""

import sys
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelbook as kb
from kernelbook import Array, Const, i32
from kernelbook.lang import atomic_add, barrier, index, local_index, shared
from tests.conformance.support import assert_mentions, ints, ramp

WORKERS = 4


def together(work):
    """Runs `work(number, meet)` on several threads; `meet()` waits for all of them."""
    meeting, interval = threading.Barrier(WORKERS, timeout=60), sys.getswitchinterval()

    def run(number):
        try:
            meeting.wait()
            return work(number, meeting.wait)
        except threading.BrokenBarrierError:
            return None  # Another thread failed, and its error is the one to show.
        except BaseException:
            meeting.abort()
            raise

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(WORKERS) as pool:
            results = list(pool.map(run, range(WORKERS)))
    finally:
        sys.setswitchinterval(interval)
    assert not meeting.broken
    return results


def test_one_kernel_is_compiled_and_launched_from_many_threads(backend):
    @kb.kernel(group=24)
    def reverse(x: Array[i32], add: i32, times: Const[i32], launches: Array[i32]):
        tile = shared(i32, 24)
        tile[local_index()] = x[index()]
        barrier()
        x[index()] = tile[23 - local_index()] + add * times
        if index() == 0:
            atomic_add(launches, 0, 1)

    launches = kb.array(ints(1))

    def work(number, meet):
        with kb.use(backend):
            x = kb.array(ramp(24 * (number + 1), dtype=i32))
            for _ in range(20):
                reverse[len(x)](x, number, 1 + number % 2, launches)
            return x.numpy()

    for number, x in enumerate(together(work)):
        assert_array_equal(x, np.arange(len(x)) + 20 * number * (1 + number % 2))
    assert launches.numpy()[0] == 20 * WORKERS


def test_each_thread_has_its_own_scope(backend):
    other = kb.device("debug" if backend.backend == "cpu" else "cpu")

    @kb.kernel
    def increment(x: Array[i32]):
        x[index()] += 1

    def work(number, meet):
        with kb.use((backend, other)[number % 2]):
            meet()
            x = kb.array(ints(5))
            for _ in range(10):
                increment[5](x)
            meet()
            return x

    for number, x in enumerate(together(work)):
        assert x.device is (backend, other)[number % 2]
        assert_array_equal(x.numpy(), 10)
    assert kb.device() is backend


class Transcripts:
    def __init__(self):
        self.by_thread = defaultdict(str)

    def write(self, text):
        self.by_thread[threading.get_ident()] += text

    def flush(self):
        pass


def test_lines_and_faults_reach_the_thread_that_launched(backend, monkeypatch):
    @kb.kernel
    def speak(x: Array[i32], who: i32, at: i32):
        print(who, at)
        x[at] = who

    transcripts = Transcripts()
    monkeypatch.setattr(sys, "stdout", transcripts)

    def work(number, meet):
        x, last = kb.array(ints(5), device=backend), 1000 + number if number % 2 else 4
        for at in (0, 1, 2, last):
            speak[1](x, number, at)
        meet()
        if number % 2:
            with pytest.raises(IndexError) as caught:
                backend.synchronize()
            assert_mentions(caught.value, last)
        backend.synchronize()
        want = "".join(f"{number} {at}\n" for at in (0, 1, 2, last))
        assert transcripts.by_thread[threading.get_ident()] == want

    together(work)


def test_an_interrupt_just_as_a_device_is_taken_leaves_it_free():
    def interrupt(_frame, event, function):
        if event == "c_return" and function.__name__ == "acquire":
            raise KeyboardInterrupt

    device = kb.device("cpu")
    kb.zeros(1234, device=device)  # Which leaves something to trim.
    earlier = sys.getprofile()
    with pytest.raises(KeyboardInterrupt):
        sys.setprofile(interrupt)
        device._connection.trim()
    sys.setprofile(earlier)
    assert not device._lock._is_owned()
