import os
import signal
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

from kernelbook.backends import _waiting
from kernelbook.backends._waiting import interruptibly


@pytest.fixture(autouse=True)
def _workers_that_no_other_test_keeps_busy(monkeypatch):
    monkeypatch.setattr(_waiting, "_workers", _waiting._Workers())


def test_one_thread_does_each_work_in_turn_even_after_an_error():
    first = interruptibly(threading.current_thread)
    with pytest.raises(ZeroDivisionError):
        interruptibly(lambda: 1 / 0)
    assert first is not threading.current_thread()
    assert {interruptibly(threading.current_thread) for _ in range(20)} == {first}


def test_the_thread_keeps_neither_the_work_nor_its_result():
    given = np.arange(3)
    result = interruptibly(given.copy)
    references = weakref.ref(given), weakref.ref(result)
    del given, result
    assert [each() for each in references] == [None, None]


def test_work_may_wait_for_other_work():
    assert interruptibly(lambda: interruptibly(lambda: 6) * 7) == 42


def test_work_that_an_interrupt_abandoned_holds_up_no_other():
    may_end = threading.Event()

    def endless():
        signal.raise_signal(signal.SIGINT)
        may_end.wait()

    lasting = interruptibly(threading.current_thread)
    try:
        with pytest.raises(KeyboardInterrupt):
            interruptibly(endless)
        passing = interruptibly(threading.current_thread)
    finally:
        may_end.set()
    passing.join(10)
    assert passing is not lasting and not passing.is_alive()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
def test_a_forked_child_gets_a_thread_of_its_own():
    script = """
import os, signal
from kernelbook.backends._waiting import interruptibly
parent = interruptibly(os.getpid)
if os.fork() == 0:
    signal.alarm(20)
    os._exit(interruptibly(os.getppid) != parent)
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True)
