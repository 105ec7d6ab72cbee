"""The dashboard takes what has finished, from launches that nobody has waited for."""

import time

import kernelbook as kb
from kernelbook import Array, f32
from kernelbook.lang import index
from kernelbook.profiler._recorder import Recorder


@kb.kernel
def fill(a: Array[f32]):
    a[index()] = 1


def test_a_finished_launch_is_taken_without_a_wait(backend):
    a, recorder, kinds = kb.zeros(8), Recorder(100, views=True), []
    recorder.start()
    try:
        for _ in range(3):
            fill[a](a)
        deadline = time.monotonic() + 30
        while kinds.count("launch") < 3 and time.monotonic() < deadline:
            kinds += [event.kind for event in recorder.take().events]
    finally:
        recorder.stop()
    assert kinds.count("launch") == 3
    assert a.numpy().tolist() == [1] * 8
