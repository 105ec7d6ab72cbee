"""Graphs: what a replay does, and what a graph refuses."""

import _thread
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import Array, f32, i32, u32, vec3
from kernelbook.lang import index
from kernelbook.runtime._recording import hooks
from tests.arrays.test_streams import START, N, append, churn, pinned, report

APPEND_IN = {
    "wgsl": """
        @group(0) @binding(0) var<storage, read_write> a: array<i32>;
        @group(0) @binding(1) var<uniform> digit: i32;
        @compute @workgroup_size(64) fn append(@builtin(global_invocation_id) id: vec3u) {
            a[id.x] = 10 * a[id.x] + digit;
        }""",
    "cuda": """
        __global__ void append(int* a, int digit) {
            assert(digit < 10);
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < 64) a[i] = 10 * a[i] + digit;
        }""",
}
REVERSE = """
    #include <cooperative_groups.h>
    __global__ void reverse(int* a) {
        int i = blockIdx.x * blockDim.x + threadIdx.x, mirrored = i < 64 ? a[63 - i] : 0;
        cooperative_groups::this_grid().sync();
        if (i < 64) a[i] = mirrored;
    }"""


@kb.kernel
def count(total: Array[i32], amount: i32):
    total[0] += amount


def test_a_replay_runs_launches_copies_and_clears_in_order(backend):
    @kb.kernel
    def negate(a: Array[i32]):  # It is first compiled inside the block.
        a[index()] = -a[index()]

    a, host = kb.array(START), pinned(START, backend)
    append[N](a, a, 0)  # The fast path knows this one.
    with kb.graph() as graph:
        a[...] = host
        append[N](a, a, 1)
        zeros, constants = kb.zeros(N, i32), kb.arange(N)
        append[N](zeros, zeros, 2)
        append[N](constants, constants, 3)
        result = a.copy()
        negate[N](result)
        negate[0](result)
    assert np.array_equal(a.numpy(), 10 * START) and not hooks
    for offset in (0, 7):
        host[...] = START + offset
        graph.replay()
        assert np.array_equal(result.numpy(), -10 * (START + offset) - 1)
        assert np.array_equal(constants.numpy(), 10 * START + 3) and (zeros.numpy() == 2).all()


def test_a_graph_keeps_its_temporaries_from_the_pool(backend):
    a = kb.array(START)
    with kb.graph() as graph:
        result = (a + 1) * (a - 1)
    others = [kb.zeros(N, i32) for _ in range(4)]
    before = backend.memory().arrays
    graph.replay()
    assert np.array_equal(result.numpy(), START**2 - 1)
    assert not any(each.numpy().any() for each in others)
    del graph
    assert backend.memory().arrays == before - 2


def test_long_graphs_and_many_replays(backend):
    total, launches = kb.zeros(1, i32), 600  # More than one ring of wgpu's arguments.
    with kb.graph() as long:
        for n in range(launches):
            count[1](total, n % 3)
    with kb.graph() as short:
        count[1](total, 1000)
    with kb.graph() as both:
        short.replay(), long.replay(), short.replay()
    with kb.graph() as empty:
        pass
    long.replay(), both.replay(), empty.replay()
    for _ in range(600):
        short.replay()
    assert total.numpy()[0] == 2 * launches + 602_000


@pytest.mark.parametrize("language", APPEND_IN)
def test_other_languages_in_graphs_and_streams(backend, language):
    if language == "cuda" and backend.backend not in ("cuda", "hip"):
        pytest.skip("CUDA C++ does not run here")
    launch, a = getattr(kb, language)(APPEND_IN[language]).append[N], kb.array(START)
    with kb.graph() as graph:
        launch(a, 1), launch(a, 2)
    with kb.stream():
        graph.replay()
    with kb.stream():
        launch(a, 3)
    graph.replay()
    assert np.array_equal(a.numpy(), 100_000 * START + 12312)


def test_a_cooperative_kernel_in_a_graph(backend):
    if backend.backend not in ("cuda", "hip"):
        pytest.skip("CUDA C++ does not run here")
    module, a = kb.cuda(REVERSE), kb.array(START)
    with kb.graph() as graph:
        module.reverse[N](a)
        append[N](a, a, 1)
    assert np.array_equal(a.numpy(), START)
    graph.replay()
    assert np.array_equal(a.numpy(), 10 * START[::-1] + 1)


def test_lines_and_faults_name_their_launch(backend, capsys):
    a = kb.array(START)
    with kb.graph() as printing:
        report[1](a, 2), report[1](a, 1)
    with kb.graph() as faulty:
        append[N](a, a, 1)
        report[1](a, N)
        line = inspect.currentframe().f_lineno - 1
        append[N](a, a, 1)
    report[1](a, 5), printing.replay(), report[1](a, 6), printing.replay()
    backend.synchronize()
    assert capsys.readouterr().out.split()[1::2] == [*"521621"]
    for _ in range(2):
        faulty.replay()
        with pytest.raises(IndexError, match=rf"(?s)kernel `report`.*a\[at\].*line {line}"):
            backend.synchronize()


def test_a_fault_does_not_cut_a_later_replay_short(backend):
    @kb.kernel
    def tally(totals: Array[i32], settings: Array[i32]):
        for _ in range(settings[1]):
            totals[settings[0]] += 1

    totals, settings, mended = kb.zeros(1, i32), kb.array([1, 2500]), kb.array([0, 2500])
    with kb.graph() as graph:
        tally[1](totals, settings)
    graph.replay()
    totals[...], settings[...] = kb.zeros(1, i32), mended
    graph.replay()
    with pytest.raises(IndexError, match="kernel `tally`"):
        backend.synchronize()
    assert totals.tolist() == [2500]


def test_other_threads_are_not_recorded_and_can_replay(backend):
    a, b = kb.array(START), kb.array(START)
    with ThreadPoolExecutor(1) as pool:
        with kb.graph() as graph:
            append[N](a, a, 1)
            pool.submit(lambda: append[N](b, b, 2)).result()
            report[1](kb.zeros(1, i32), 1)
        with pytest.raises(IndexError, match="kernel `report`"):
            pool.submit(lambda: (graph.replay(), backend.synchronize())).result()
    assert np.array_equal(a.numpy(), 10 * START + 1) and np.array_equal(b.numpy(), 10 * START + 2)


REFUSED = {
    "numpy": lambda a: a.numpy(),
    "sum": lambda a: float(a.sum()),
    "synchronize": lambda a: a.device.synchronize(),
    "free": lambda a: a.free(),
    "host array": lambda a: append[N](a, START, 1),
    "upload": lambda a: kb.array(START),
    "assignment": lambda a: a.__setitem__(..., START),
    "event": lambda a: kb.event(),
    "stream": lambda a: kb.stream().synchronize(),
    "tune": lambda a: append.tune[N](a, a, 1),
}


def test_waiting_inside_a_graph_is_refused_and_loses_nothing(backend):
    a = kb.array(START)
    for misuse in REFUSED.values():
        with pytest.raises(RuntimeError, match="cannot be part of a graph"), kb.graph() as graph:
            append[N](a, a, 1)
            misuse(a)
        with pytest.raises(RuntimeError, match="incomplete"):
            graph.replay()
    assert np.array_equal(a.numpy(), START) and not hooks


def test_misplaced_blocks_and_devices_are_refused():
    with pytest.raises(RuntimeError, match="recorded nothing"):
        kb.graph().replay()
    with kb.graph() as graph:
        with pytest.raises(RuntimeError, match="inside another"), kb.graph():
            pass
        with pytest.raises(RuntimeError, match="still being recorded"):
            graph.replay()
        kb.zeros(1, device="cpu")
        with pytest.raises(ValueError, match="a graph for each device"):
            kb.zeros(1, device="debug")
    with pytest.raises(RuntimeError, match="only once"), graph:
        pass
    graph.replay()


def test_a_freed_array_or_a_reset_ends_a_graph(backend):
    a, b = kb.array(START), kb.array(START)
    with kb.graph() as first:
        append[N](a, b, 1)
    with kb.graph() as second:
        append[N](a, a, 1)
    b.free()
    with pytest.raises(ValueError, match="`source` of kernel `append` has been freed"):
        first.replay()
    second.replay()
    assert np.array_equal(a.numpy(), 10 * START + 1)
    backend.reset()
    with pytest.raises(ValueError, match="was reset"):
        second.replay()


def test_a_redefinition_ends_a_graph(run_source):
    definition = """
        @kb.kernel
        def add(a: Array[i32]):
            a[0] += STEP
    """
    names = run_source(definition)
    a = kb.zeros(1, i32, device="cpu")
    with kb.graph() as graph:
        for names["STEP"] in (1, 1000):
            names["add"][1](a)
    graph.replay()
    run_source("STEP = 1000")
    graph.replay()
    run_source("STEP = 5")
    with pytest.raises(RuntimeError, match="`STEP` has changed"):
        graph.replay()
    run_source("STEP = 1000"), run_source(definition)
    with pytest.raises(RuntimeError, match="`add` has changed"):
        graph.replay()
    assert a.numpy()[0] == 2002


def test_an_accel_is_built_at_once_and_may_not_change():
    @kb.kernel
    def depth(accel: kb.Accel, found: Array[f32]):
        found[0] = accel.closest(vec3(0.2, 0.2, 0), vec3(0, 0, 1)).t

    accel = kb.Accel()
    instance = accel.add(kb.Mesh([[0, 0, 2], [1, 0, 2], [0, 1, 2]], [[0, 1, 2]]))
    found = kb.zeros(1, device="cpu")
    with kb.graph() as graph:
        depth[1](accel, found)
    graph.replay()
    assert found.numpy()[0] == pytest.approx(2)
    accel.set_transform(instance, kb.translate(0, 0, 1))
    with pytest.raises(RuntimeError, match="the accel of kernel `depth` has changed"):
        graph.replay()


def test_a_profile_shows_each_replay(backend):
    a = kb.array(START)
    with kb.profile() as profile:
        with kb.graph() as graph:
            append[N](a, a, 1), append[N](a, a, 2)
        graph.replay()
        with kb.stream() as stream:
            graph.replay()
    replays = profile.events.query("kind == 'launch'")
    assert list(replays.name) == ["graph of 2 launches"] * 2
    assert list(replays.stream) == [0, stream.number] and set(replays.bytes) == {4 * START.nbytes}
    assert (replays.duration_us > 0).all() and replays.line.diff().iloc[1] == 2
    assert np.array_equal(a.numpy(), 10_000 * START + 1212)
    assert profile.advice() is not None and len(profile.summary())


@pytest.mark.parametrize("trips", [2**31 - 1, 500])
def test_an_interrupt_ends_a_replay(backend, trips):
    if backend._driver.generator.language == "wgsl":
        pytest.skip("nothing reaches a running dispatch")
    state, lengths, total = kb.zeros(1, u32), kb.array([trips], i32), kb.zeros(1, i32)
    with kb.graph() as graph:
        for _ in range(10):
            churn[1](state, lengths)
    with kb.graph() as after:
        count[1](total, 3)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, _thread.interrupt_main).start()
        while True:
            graph.replay()
    after.replay()
    assert total.numpy()[0] == 3
