"""Grids, arrays, and what a launch reports."""

import contextlib
import io

import numpy as np

import kernelbook as kb
from kernelbook import Array
from kernelbook.commands.cases._case import WrongResult, case, expect, random
from kernelbook.lang import f32, i32, index, u32


@kb.kernel
def _saxpy(a: f32, x: Array[f32], y: Array[f32]):
    i = index()
    y[i] = a * x[i] + y[i]


@case()
def launch():
    x, y = random().random((2, 1001), np.float32)
    wanted = 2 * x + y
    _saxpy[len(y)](2, x, y)
    expect("2 * x + y", y, wanted, 1e-6)


@kb.kernel
def _number_cells(out: Array[i32, 3]):
    i, j, k = index()
    out[i, j, k] = (i * out.shape[1] + j) * out.shape[2] + k


@case()
def grids():
    # The second is large enough for several of the processor's threads.
    for shape in [(3, 5, 37), (3, 5, 37) if kb.device().kind == "interpreter" else (33, 130, 257)]:
        out = np.zeros(shape, np.int32)
        _number_cells[shape](out)
        expect(f"a grid of {shape}", out, np.arange(out.size).reshape(shape))


@case()
def device_arrays():
    x, y = kb.arange(300, dtype=f32), kb.zeros(300)
    for step in range(40):
        _saxpy[300](step, x, y)
    expect("40 queued launches", y.copy().numpy(), np.arange(300) * sum(range(40)))
    strided = np.arange(600.0)[::2]
    _saxpy[300](1, x, strided)
    expect("a strided float64 array", strided, 3 * np.arange(300))


@kb.kernel
def _speak(x: Array[f32]):
    i = index()
    if i % 40 == 1:
        print(f"thread {i} has {x[i]:.2f}", i > 50)


@case()
def printing():
    x = np.arange(100, dtype=np.float32) / 4
    with contextlib.redirect_stdout(io.StringIO()) as output:
        _speak[100](x)
    wanted = [f"thread {i} has {x[i]:.2f} {i > 50}" for i in range(1, 100, 40)]
    expect("printed lines", output.getvalue().splitlines(), wanted)


@kb.kernel
def _risky(table: Array[i32], places: Array[i32], out: Array[i32]):
    i = index()
    assert places[i] != 3, "three is forbidden"
    out[i] = 60 // table[places[i]]


@case()
def faults():
    table, places, out = np.int32([5, 0, 7, 1]), np.zeros(100, np.int32), np.zeros(100, np.int32)
    for place, kind, words in [
        (9, IndexError, "table"),
        (1, kb.KernelError, "zero"),
        (3, kb.KernelError, "three is forbidden"),
    ]:
        places[77] = place
        try:
            _risky[100](table, places, out)
        except kind as error:
            if words not in str(error) or "thread 77" not in str(error):
                raise WrongResult(f"expected thread 77 and {words!r}, but got: {error}") from None
        else:
            raise WrongResult(f"a fault went unnoticed: expected an error with {words!r}")
    places[77] = 2
    _risky[100](table, places, out)
    expect("a launch after the faults", out, 60 // table[places])


@kb.kernel
def _churn(steps: i32, out: Array[u32]):
    state = u32(index())
    for _ in range(steps):
        state = state * 1664525 + 1013904223
    out[index()] = state


@case()
def long_loops():
    steps = 200 if kb.device().kind == "interpreter" else 20_000
    out, wanted = np.zeros(24, np.uint32), np.arange(24, dtype=np.uint32)
    _churn[24](steps, out)
    for _ in range(steps):
        wanted = wanted * 1664525 + 1013904223
    expect(f"{steps} steps of a generator", out, wanted)


@case()
def profiler():
    with kb.profile() as profile:
        x, y = kb.array(np.ones(5000, np.float32)), kb.zeros(5000)
        for _ in range(3):
            _saxpy[5000](1, x, y)
        expect("a profiled result", y.numpy(), np.full(5000, 3))
    events = profile.events
    launches = events[(events.kind == "launch") & (events.name == "_saxpy")]
    # Each reads two arrays and writes one.
    expect("the bytes of each launch", launches.bytes, [3 * 4 * 5000] * 3)
    durations = launches.duration_us.to_numpy()
    if not (np.all((durations >= 0) & (durations < 60e6)) and durations.any()):
        raise WrongResult(f"three small launches took {durations} microseconds")
