"""Line counts, against Python's own tracing of the same text and against formulas."""

import gc
import sys
import textwrap
import weakref
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

import kernelbook as kb
from kernelbook.ir.passes import _count_lines
from kernelbook.runtime._line_counts import count_lines
from tests.profiler.observing import launch_of
from tests.property import plain
from tests.property.comparison import compiled
from tests.property.programs import generate

N = 37

BRANCHES = '''
    def k(a, out):
        """A docstring is no statement."""
        i = index()
        x: i32
        x = a[i]; y = 0
        if x == 0:
            return
        elif x < 4:
            y = 1
        elif x < 6: y = 2
        else:
            if x % 2:
                pass
            else: y = 3
        match x:
            case 1 | 2:
                y += 1
            case 3 if i > 9: y += 2
            case 4:
                return
            case 5:
                ...
            case _:
                y += 3
        assert y >= 0
        out[i] = y
'''
LOOPS = """
    def k(a, out):
        i = index()
        total = 0
        for j in range(a[i]):
            if j == 2:
                continue
            if j * i > 60:
                break
            for m in range(0, j, 3):
                total += m
            if total == 9:
                return
        else:
            total += 1
        while total > 3:
            total -= 2
            if total == 5:
                continue
            total -= 1
        while True:
            total += 1
            if total > a[i]:
                break
        for step in (1, 2, 5):
            if step == i:
                continue
            if step == a[i]:
                break
            total += step
        else:
            total = 0
        for x in a:
            total += x
        for j in range(3): total += j
        out[i] = total
"""
HELPERS = """
    def halved(x):
        if x % 2:
            return x
        return x // 2

    def twice(f, x):
        return f(f(x))

    def k(a, out):
        i = index()
        def bumped(x):
            x += i
            return x
        def unused():
            return 1
        tripled = lambda x: 3 * x
        y = halved(a[i]) + halved(i)
        y += halved(y) if i > 5 else 0
        if i > 20 and twice(bumped, y) > 70:
            y = twice(tripled, y)
        out[i] = max(y, 2)
"""
FOLDED = """
    LEVEL = 2

    def k(a, out):
        i = index()
        dead = a[i] * 3
        constant = 2 + 3
        if LEVEL > 5:
            out[i] = 1
        elif constant == 5:
            dead += 1
        else:
            out[i] = 2
        if out[i] > 4:
            dead = 0
        for j in range(0):
            dead = j
        while LEVEL < 0:
            dead = 1
        return
        out[i] = 3
"""
LONG_CHAIN = "def k(a, out):\n    i = index()\n    if i == 0:\n        out[i] = 0\n" + "".join(
    f"    elif i == {n}:\n        out[i] = {n}\n" for n in range(1, 20)
)


@contextmanager
def tracing(filename, *, repeats=True):
    """Python 3.12 traces some conditional expressions twice, which `repeats=False` overlooks."""
    counts, before, latest = Counter(), sys.gettrace(), {}

    def trace(frame, event, _):
        if event == "line" and (repeats or latest.get(frame) != frame.f_lineno):
            counts[frame.f_lineno] += 1
            latest[frame] = frame.f_lineno
        return trace

    def enter(frame, *_):
        code = frame.f_code
        # A named tuple's `__new__` is also made from a string, but knows no `index`.
        is_program = code.co_filename == filename and "index" in frame.f_globals
        return trace if is_program and code.co_name != "<module>" else None

    sys.settrace(enter)
    try:
        yield counts
    finally:
        sys.settrace(before)


def counted(start, *args, **kwargs):
    return {line.span.line: line for line in count_lines(launch_of(start, *args, **kwargs))}


def column(lines, name):
    return {number: getattr(line, name) for number, line in lines.items() if getattr(line, name)}


@pytest.mark.parametrize(
    "source",
    [BRANCHES, LOOPS, HELPERS, FOLDED, LONG_CHAIN],
    ids=["branches", "loops", "helpers", "folded", "long chain"],
)
def test_executions_are_those_that_python_traces(backend, run_source, source):
    a = (np.arange(N, dtype=np.int32) * 7) % 11
    lines = counted(kb.kernel(run_source(source)["k"])[N], a, a.copy())
    namespace = {}
    exec(compile(textwrap.dedent(source), "plain", "exec"), namespace)
    with tracing("plain") as traced:
        for i in range(N):
            namespace["index"] = lambda i=i: i
            namespace["k"](a.tolist(), a.tolist())
    assert column(lines, "executions") == +traced
    if "subgroups" in backend.features:
        assert all(line.lane_slots >= line.executions for line in lines.values())


@pytest.mark.parametrize("seed", [1, 2, 4, 8, 9, 13])  # Long ones take a minute to compile.
def test_a_random_program_counts_as_python_traces_it(backend, seed):
    program = generate(seed)
    for launch in program.launches:
        try:
            with tracing("<string>", repeats=False) as traced:
                outcome = plain.run(program.source, launch.grid, program.group, launch.arguments)
            started = launch_of(compiled(program)[launch.grid], **launch.arguments)
            lines = {line.span.line: line for line in count_lines(started)}
        except (plain.TooLongError, kb.Unsupported):
            continue
        del traced[len(program.source.splitlines()) + 1]  # The `yield` that ends a plain thread.
        assert column(lines, "executions") == ({} if outcome.faults else +traced), program.source
        if lines:
            return
    pytest.skip("every launch faults or is too long")


def test_lines_that_never_run_are_listed(run_source):
    a = np.zeros(N, np.int32)
    lines = counted(kb.kernel(run_source(FOLDED)["k"])[N], a, a.copy())
    assert list(lines) == [*range(5, 12), *range(13, 22)]
    assert not column(counted(kb.kernel(run_source(FOLDED)["k"])[0], a, a.copy()), "executions")


def test_bytes_and_flops_belong_to_their_lines(backend, run_source):
    run_source("""
        def moved(p, v):
            return p + v * 0.5
    """)
    kernel = run_source("""
        @kb.kernel
        def k(p: Array[vec3], v: Array[vec3], weights, total):
            i = index()
            p[i] = moved(p[i], v[i])
            mine = local(f32, 4)
            for j in range(i % 4):
                mine[j] = (
                    weights[j]
                    + dot(vec2(v[i].x, j), vec2(i, 3))
                )
            if i < 5:
                atomic_add(total, 0, mine[0])
    """)["k"]
    p, weights = np.ones((N, 3), np.float32), np.ones(4, np.float32)
    lines = count_lines(launch_of(kernel[N], p, p.copy(), weights, weights.copy()))
    trips = sum(i % 4 for i in range(N))
    assert [(line.span.line, *line[1:4]) for line in lines] == [
        (4, N, 0, 0),
        (5, N, 36 * N, 0),
        (6, N, 0, 0),
        (7, N + trips, 0, 0),
        (8, trips, 8 * trips, 4 * trips),
        (12, N, 0, 0),
        (13, 5, 5 * 8, 5),
        (3, N, 0, 6 * N),
    ]
    assert "return p + v" in lines[-1].span.excerpt()


def test_lane_slots(backend, run_source):
    if "subgroups" not in backend.features:
        pytest.skip("the device cannot tell")
    kernels = run_source("""
        @kb.kernel
        def k(out):
            i = index()
            if i % 4 == 0:
                out[i] = 1
            if i >= 128:
                out[i] = 2
            for j in range(i % 4):
                out[i] += j
            if i == 7:
                out[i] = 3

        @kb.kernel
        def lanes(out):
            out[0] = subgroup_size()
    """)
    out = np.zeros(512, np.int32)
    kernels["lanes"][1](out)
    size, slots = out[0], column(counted(kernels["k"][512], out), "lane_slots")
    # A GPU need not keep lanes together in a loop that they leave one by one.
    in_step = backend.kind not in ("discrete", "integrated")
    assert 3 * 512 <= slots.pop(10) <= (3 if in_step else 6) * 512
    assert 4 * 512 <= slots.pop(9) <= (4 if in_step else 7) * 512
    assert slots == {4: 512, 5: 512, 6: 512, 7: 512, 8: 384, 11: 512, 12: size}


def test_a_group_that_wastes_lanes_does_so_only_where_it_is_used(backend, run_source):
    kernel = run_source("""
        @kb.kernel(group=2)
        def k(out):
            out[index()] = subgroup_size() if USES_GROUP else 0
        USES_GROUP = True
    """)
    if "subgroups" not in backend.features:
        pytest.skip("the device cannot tell")
    out = np.zeros(64, np.int32)
    kernel["k"][64](out)
    assert counted(kernel["k"][64], out)[4].lane_slots == 32 * out[0]
    kernel["USES_GROUP"] = False
    expected = 64 if backend.backend == "cpu" else 32 * out[0]
    assert counted(kernel["k"][64], out)[4].lane_slots == expected


def test_a_device_without_subgroups_counts_all_but_lanes(backend, run_source, monkeypatch):
    driver = backend._connection.driver
    monkeypatch.setattr(driver, "features", driver.features - {"subgroups"})
    source = "def k(out):\n    if index()[1] % 3:\n        out[index()] = 1"
    lines = counted(kb.kernel(run_source(source)["k"])[3, 1200], np.zeros((3, 1200), np.uint8))
    assert [line[1:] for line in lines.values()] == [(3600, 0, 0, 0), (2400, 2400, 0, 0)]


def test_barriers_and_early_returns(backend, run_source):
    kernel = run_source("""
        @kb.kernel(group=64)
        def k(a, total):
            if group_index() == 1:
                return
            t, part, step = local_index(), shared(i32, 64), 32
            part[t] = a[index()]
            while step > 0:
                barrier()
                if t < step:
                    part[t] += part[t + step]
                step //= 2
            if t > 0:
                return
            atomic_add(total, 0, part[0])
    """)["k"]
    lines = counted(kernel[192], np.ones(192, np.int32), np.zeros(1, np.int32))
    expected = [192, 64, 128, 128, 7 * 128, 6 * 128, 6 * 128, 2 * 63, 6 * 128, 128, 126, 2]
    assert [line.executions for line in lines.values()] == expected
    assert column(lines, "bytes") == {7: 4 * 128, 15: 2 * 8}


def test_arguments_and_output_are_untouched(backend, run_source, capsys):
    kernel = run_source("""
        @kb.kernel
        def k(host, device):
            host[index()] += 1
            device[index()] += 1
            print(index())
    """)["k"]
    host, device = np.zeros(N, np.int32), kb.zeros(N, np.int32)
    for _ in range(2):
        assert column(counted(kernel[N], host, device), "executions") == {4: N, 5: N, 6: N}
    assert not counted(kernel[N + 1], host, device)
    backend.synchronize()
    assert not host.any() and not device.numpy().any() and not capsys.readouterr().out


def test_counts_go_on_after_a_lap(backend, run_source, monkeypatch):
    monkeypatch.setattr(_count_lines, "_LAP_BITS", 8)
    source = "def k(n):\n    for j in range(n + index()):\n        pass"
    lines = counted(kb.kernel(run_source(source)["k"])[4], 600)
    assert column(lines, "executions") == {2: 2410, 3: 2406}
    assert lines[3].lane_slots >= 2406 or "subgroups" not in backend.features


@pytest.mark.large
def test_counts_are_exact_beyond_32_bits(backend, run_source):
    """Lane slots get there soonest: every group wastes all of its lanes but one."""
    if backend.kind == "software" or "subgroups" not in backend.features:
        pytest.skip("it would take too long")
    kernel = run_source("""
        @kb.kernel(group=1)
        def k(size, n):
            size[group_index()] = subgroup_size()
            for j in range(n):
                pass
    """)["k"]
    size = np.zeros(1024, np.int32)
    kernel[1024](size, 0)
    lanes = int(size[0])
    trips = (1 << 22) // lanes + 3
    line = counted(kernel[1024], size, trips)[6]
    assert (line.executions, line.lane_slots) == (1024 * trips, 1024 * trips * lanes)
    assert line.lane_slots > 1 << 32


def test_a_kernel_with_no_room_for_counters_says_so(backend, run_source, monkeypatch):
    driver = backend._connection.driver
    monkeypatch.setattr(driver, "limits", replace(driver.limits, array_arguments=1))
    kernel = kb.kernel(run_source("def k(a):\n    a[index()] = 1")["k"])
    with pytest.warns(RuntimeWarning, match="`k` were not counted.*2 arrays"):
        assert not counted(kernel[N], np.zeros(N, np.int32))


def test_the_twin_is_made_once_and_freed_with_its_kernel(run_source):
    namespace = run_source("@kb.kernel\ndef k(a):\n    a[index()] = 1")
    with kb.use("cpu"):
        launch = launch_of(namespace["k"][N], np.zeros(N, np.int32))
    count_lines(launch)
    (twin,) = map(weakref.ref, launch.specialisation.twins.values())
    count_lines(launch)
    assert list(launch.specialisation.twins.values()) == [twin()]
    del launch, namespace["k"]
    gc.collect()
    assert twin() is None
