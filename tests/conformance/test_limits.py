"""Too much of anything is a clear error, after which the device still works."""

import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelbook as kb
from kernelbook import Array, Const, i32, u32
from kernelbook.lang import barrier, index, local, local_index, shared
from tests.conformance.launching import is_wgpu
from tests.conformance.support import assert_mentions, floats, ints, line_of, ramp


@kb.kernel
def increment(x: Array[i32]):
    x[index()] += 1


@pytest.fixture
def device(backend):
    """The backend's device, which has to work after the test."""
    yield backend
    x = ints(3)
    increment[3](x)
    assert_array_equal(x, 1)


@pytest.mark.parametrize("shape", [(2**30, 2**12), (2**30, 2**30, 2**30)])
def test_too_much_memory(device, shape):
    before = device.memory().arrays
    with pytest.raises(MemoryError, match="bytes"):
        kb.zeros(shape)
    assert device.memory().arrays <= before


def test_shared_memory_up_to_the_limit(device):
    @kb.kernel(group=4)
    def fill(out: Array[i32], n: Const[i32]):
        tile = shared(i32, n)
        tile[n - 1 - local_index()] = index()
        barrier()
        out[index()] = tile[n - 4 + local_index()]

    most, out = device.limits["shared_bytes"], ints(4)
    fill[4](out, most // 4)
    assert_array_equal(out, [3, 2, 1, 0])
    for n in (most // 4 + 1, 2**30):
        with pytest.raises(kb.Unsupported, match="shared") as caught:
            fill[4](out, n)
        assert_mentions(caught.value, f"{4 * n:,}")


@pytest.mark.large
def test_local_arrays_up_to_the_limit(device):
    @kb.kernel
    def fill(out: Array[i32], n: Const[i32]):
        i = index()
        own = local(i32, n)
        own[n - 1 - i] = i
        out[i] = own[n - 1 - out[i]]

    most, out = device.limits["local_bytes"], ramp(40, dtype=i32)
    # Mesa's software driver takes minutes to compile a large one.
    fill[40](out, 128 if device.kind == "software" else most // 4)
    assert_array_equal(out, np.arange(40))
    for n in (most // 4 + 1, 2**30):
        with pytest.raises(kb.Unsupported, match="local"):
            fill[40](out, n)


def test_groups_up_to_the_limit(device):
    def reverse(x: Array[i32]):
        value = x[len(x) - 1 - local_index()]
        barrier()
        x[index()] = value

    most = device.limits["group_threads"]
    x = ramp(most, dtype=i32)
    kb.kernel(group=most)(reverse).groups[1](x)
    assert_array_equal(x, np.arange(most)[::-1])
    for size in (most + 1, 2**20):
        with pytest.raises(kb.Unsupported, match="group") as caught:
            kb.kernel(group=size)(reverse).groups[1](x)
        assert_mentions(caught.value, f"{most:,}")


def test_too_many_arrays(device):
    @kb.kernel
    def touch(arrays):
        for x in arrays:
            x[0] = 1

    with pytest.raises(kb.Unsupported, match="arrays"):
        touch[1](tuple(floats(1) for _ in range(device.limits["array_arguments"] + 1)))


def test_a_freed_array_on_the_fast_path(device):
    x = kb.array(ints(8))
    before = device.memory()
    for _ in range(3):
        increment[8](x)
    x.free()
    assert device.memory().bytes <= before.bytes - 32
    with pytest.raises((RuntimeError, ValueError), match="freed"):
        increment[8](x)


def test_reset_loses_arrays_and_pending_faults_but_not_kernels(device):
    x = kb.array(ints(8))
    for grid in (8, 8, 8, 9):
        increment[grid](x)
    device.reset()
    assert device.memory()[:2] == (0, 0)
    for use in (x.numpy, lambda: increment[8](x)):
        with pytest.raises((RuntimeError, ValueError), match="reset"):
            use()
    x.free()
    fresh = kb.array(ints(8))
    for _ in range(3):
        increment[8](fresh)
    assert_array_equal(fresh.numpy(), 3)


@kb.kernel
def churn(x: Array[u32], trips: i32):
    value, k = x[index()], 0
    while k != trips:  # churning
        value = value * 1664525 + 1013904223
        k += 2
    x[index()] = value


@kb.kernel(group=32)
def churn_together(x: Array[u32], trips: i32):
    k = 0
    while k != trips:  # waiting
        x[index()] += 1
        barrier()
        k += 2


@pytest.mark.parametrize("kernel, line", [(churn, "churning"), (churn_together, "waiting")])
def test_the_loop_budget_ends_a_runaway_on_wgpu(device, kernel, line):
    if not is_wgpu(device):
        pytest.skip("an interrupt ends it here")
    usual, x = device.loop_budget, kb.zeros(64, dtype=u32)
    for _ in range(2):
        kernel[64](x, 30_000)
    device.synchronize()
    try:
        device.loop_budget = 10_000
        for trips in (1, 30_000):
            with pytest.raises(kb.KernelError, match="loop_budget") as caught:
                kernel[64](x, trips)
                device.synchronize()
            assert_mentions(caught.value, line_of(__file__, line))
        kernel[64](x, 100)
        device.synchronize()
    finally:
        device.loop_budget = usual


@pytest.mark.large
@pytest.mark.parametrize("trips", [60_000, 70_000])
@pytest.mark.parametrize("threads", [3, 4])
def test_a_long_loop_is_right_or_the_driver_is_blamed(device, trips, threads):
    x, want = np.zeros(threads, u32), 0
    for _ in range(trips):
        want = (want * 1664525 + 1013904223) % 2**32
    try:
        churn[threads](x, 2 * trips)
    except kb.KernelError as error:
        assert device.kind == "software" and trips > 65_535
        assert re.search(r"driver .* 65,535 iterations", str(error))
    else:
        assert_array_equal(x, want)


def kernel_of(run_source, lines):
    body = "".join(f"    {line}\n" for line in lines)
    return run_source(f"@kb.kernel\ndef big(x: Array[i32]):\n    v = x[index()]\n{body}")["big"]


LONG = {
    "elif": [f"{'el' * (k > 0)}if v == {k}: v = {k * k}" for k in range(120)],
    "match": ["match v:", *(f"    case {k}: v = {k * k}" for k in range(120))],
    "returns and a default": [
        *(f"{'el' * (k > 0)}if v == {k}: x[index()] = {k * k}; return" for k in range(40)),
        "elif v == 60: w = 3600",
        "else: w = 119 * v",
        "v = w",
    ],
    "sum": ["v = " + " + ".join(f"v * (v > {k})" for k in range(120))],
    "or": ["v *= v if " + " or ".join(f"v == {k}" for k in range(120)) + " else 0"],
    "statements": ["w, v = v, 0", *(f"v += w * (w > {k})" for k in range(120))],
    "nesting": [*(" " * k + f"if v > {-k - 1}:" for k in range(40)), " " * 40 + "v *= v"],
}


@pytest.mark.parametrize("case", LONG)
def test_long_code_is_accepted(backend, run_source, case):
    x = np.array([0, 1, 17, 60, 119], i32)
    want = x * x
    kernel_of(run_source, [*LONG[case], "x[index()] = v"])[5](x)
    assert_array_equal(x, want)


TOO_MUCH = {
    "branches": [*(" " * k + f"if v > {k}:" for k in range(90)), " " * 90 + "x[0] = 1"],
    "expression": ["x[0] = " + "(1 + v * " * 150 + "v" + ")" * 150],
    "calls": ["x[0] = chain200(v)"],
    "doubling calls": ["x[0] = double30(v)"],
    "unrolling": ["t = " + str((1,) * 200), "for a in t:", " for b in t:", "  for c in t: v *= v"],
}


@pytest.mark.parametrize("case", TOO_MUCH)
def test_code_beyond_the_limits_is_refused(run_source, case):
    helpers = ["def chain0(v): return v * v", "def double0(v): return v * v"]
    helpers += [f"def chain{k + 1}(v): return chain{k}(v)" for k in range(200)]
    helpers += [f"def double{k + 1}(v): return double{k}(double{k}(v))" for k in range(30)]
    run_source("\n".join(helpers))
    big = kernel_of(run_source, TOO_MUCH[case])
    with kb.use("cpu"), pytest.raises(kb.CompileError, match=r"deeper than \d|over \d") as caught:
        big[1](ints(1))
    assert len(str(caught.value)) < 2000


RUNAWAY = """
import _thread, faulthandler, signal, sys, threading
import numpy as np
import kernelbook as kb

@kb.kernel(group=64)
def spin(x: kb.Array[kb.i32], waits: kb.Const[bool], endless: bool):
    while True:
        x[index()] += 1
        if waits:
            barrier()
        if not endless:
            break

def interrupt_as_jupyter_does_on_windows():
    for _ in sys.stdin:
        _thread.interrupt_main()

faulthandler.dump_traceback_later(60, exit=True)  # Ends this process if the interrupt does not.
signal.signal(signal.SIGINT, signal.default_int_handler)
kb.use(sys.argv[1])
kept = kb.array([1, 2, 3])
if sys.platform == "win32":
    threading.Thread(target=interrupt_as_jupyter_does_on_windows).start()
for waits, place in ((False, np.copy), (False, kb.array), (True, kb.array)):
    x = place(np.zeros(64 * 4096, np.int32))
    spin[len(x)](x, waits, False)
    kb.device().synchronize()
    try:
        print("spinning", flush=True)
        spin[len(x)](x, waits, True)
        kb.device().synchronize()
    except KeyboardInterrupt:
        y = np.zeros(len(x), np.int32)
        spin[len(y)](y, waits, False)
        print("recovered", y.min(), y.max(), kept.numpy().sum(), flush=True)
"""


def test_an_interrupt_ends_an_endless_loop(backend, tmp_path):
    if backend.backend not in ("cpu", "cuda", "hip"):
        pytest.skip("the loop budget ends it here")
    script = tmp_path / "runaway.py"
    root = str(Path(kb.__file__).parents[1])
    script.write_text(f"import sys\nsys.path.insert(0, {root!r}){RUNAWAY}", encoding="utf-8")
    command = [sys.executable, script, backend.backend]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            for _ in range(3):
                assert child.stdout.readline() == "spinning\n"
                time.sleep(0.3)
                if sys.platform == "win32":
                    print(file=child.stdin, flush=True)
                else:
                    child.send_signal(signal.SIGINT)
                assert child.stdout.readline() == "recovered 1 1 6\n"
            child.stdin.close()
            assert child.wait(10) == 0
        finally:
            child.kill()
