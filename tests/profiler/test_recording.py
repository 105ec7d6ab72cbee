"""What `kb.profile` records. Times are held only to order and containment."""

import asyncio
import gc
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import Array, Image, f32, vec4
from kernelbook.lang import index, sin
from tests.portability import apple

SLACK_US = 2000
"""Between a device's clock and the host's."""


def saxpy(a: f32, x: Array[f32], y: Array[f32]):
    i = index()
    y[i] = a * x[i] + y[i]


def line_of(text):
    lines = Path(__file__).read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.strip().endswith(text))


def of_kind(profile, kind):
    return [event for event in profile._data.events if event.kind == kind]


def end(event):
    return event.start_us + event.duration_us


def test_every_step_is_recorded_in_order(backend):
    kernel = kb.kernel(saxpy)
    with kb.profile() as p, kb.span("all"):  # the span
        x = kb.array(np.ones(100))  # the upload
        y = kb.zeros(100)
        for _ in range(3):
            kernel[100](2.0, x, y)  # the launch
        assert y.numpy()[0] == 6  # the download
    kernel[100](2.0, x, y)
    table = p.events
    assert list(table.columns) == [
        *"name kind device stream rank start_us duration_us clock bytes grid cell line".split()  # noqa: SIM905
    ]
    assert list(table.kind) == ["host", "upload", "compile", *["launch"] * 3, "download"]
    assert list(table.name[[0, 2, 3]]) == ["all", "saxpy", "saxpy"]
    assert list(table.bytes) == [0, 400, 0, 1200, 1200, 1200, 400]
    assert list(table.device) == ["", *[backend.backend] * 6] and table.grid[3] == (100,)
    assert set(table.cell) == {__file__}
    places = ["span", "upload", *["launch"] * 4, "download"]
    assert list(table.line) == [line_of(f"# the {place}") for place in places]
    on_host = backend.kind in ("cpu", "interpreter")
    on_host |= apple.is_asked_for() and backend.backend == "vulkan"
    assert set(table.clock[3:6]) == {"host" if on_host else "device"}
    whole, *steps = p._data.events
    for before, after in zip(steps, steps[1:]):  # noqa: B905, RUF007
        assert (
            before.duration_us >= 0
            and end(before) <= after.start_us + (not on_host) * SLACK_US + 0.01
        )
    assert end(steps[-1]) <= end(whole) <= p._data.duration_us
    assert kb.last_profile() is p


@pytest.mark.large
@pytest.mark.parametrize("inside_passes", [True, False])
def test_times_belong_to_the_right_launches(backend, inside_passes, monkeypatch):
    @kb.kernel
    def churn(a: Array[f32], steps: int):
        for _ in range(steps):
            a[index()] = sin(a[index()] + 1)

    timer = backend._connection.timer
    if not inside_passes:
        if not hasattr(timer, "_inside_passes"):
            pytest.skip("it has no passes")
        monkeypatch.setattr(timer, "_inside_passes", False)
    a = kb.zeros(256)
    with kb.profile() as p:
        for n in range(21):
            churn[a](a, 20000 if n % 2 else 1)
    times = [event.duration_us for event in of_kind(p, "launch")]
    assert len(times) == 21 and np.median(times[1::2]) > 5 * np.median(times[::2])


def test_timestamps_of_zero_give_way_to_the_host_clock(backend, monkeypatch):
    timer = backend._connection.timer
    if not hasattr(timer, "_is_proven"):
        pytest.skip("it has no timestamp queries")
    monkeypatch.setattr(timer, "_is_proven", False)
    monkeypatch.setattr(timer, "remark", "")
    monkeypatch.setattr("kernelbook.backends.webgpu._native.timestamp_nanoseconds", lambda _: 0)
    x, kernel = kb.ones(8), kb.kernel(saxpy)
    with kb.profile() as p:
        for _ in range(3):
            kernel[8](1.0, x, x)
    assert [(e.clock, e.duration_us > 0) for e in of_kind(p, "launch")] == [("host", True)] * 3
    assert "host's clock" in repr(p) and x.numpy()[0] == 8


def test_host_arguments_are_transfers_of_a_known_array(backend):
    kernel, x = kb.kernel(saxpy), np.ones(50)
    with kb.profile() as p:
        for _ in range(2):
            kernel[50](1.0, x, np.ones(50))
    uploads = of_kind(p, "upload")
    assert [event.name for event in uploads] == ["x", "y"] * 2
    assert uploads[0].detail == uploads[2].detail and uploads[1].detail != uploads[3].detail
    assert [(event.name, event.bytes) for event in of_kind(p, "download")] == [("y", 200)] * 2


def test_a_recompile_says_why(run_source):
    names = run_source("""
        @kb.kernel
        def fill(a):
            a[index()] = LEVEL

        with kb.profile() as p:
            for LEVEL in (1, 2):
                fill[1](np.zeros(1))
            fill[1](np.zeros(1, int))
    """)
    details = [event.detail for event in of_kind(names["p"], "compile")]
    assert details[:2] == ["first launch", "`LEVEL` changed"] and "types" in details[2]


@pytest.mark.large
def test_many_launches_from_many_threads_are_kept_up_to_the_limit(backend):
    kernel = kb.kernel(saxpy)
    arrays = [kb.zeros(4) for _ in range(12)]
    kernel[4](0.0, arrays[0], arrays[0])
    together = threading.Barrier(len(arrays))

    def work(x):
        with kb.use(backend):
            for _ in range(400):
                kernel[4](1.0, x, x)
            together.wait()
            backend.synchronize()

    with kb.profile() as everything, kb.profile(limit=100) as some:
        threads = [threading.Thread(target=work, args=[x]) for x in arrays]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    assert len(everything.events) == 4800 and everything.dropped == 0
    assert len({event.thread for event in everything._data.events}) == 12
    assert len(some.events) <= 100 and len(some.events) + some.dropped == 4800


def test_memory_is_followed(backend):
    kept = kb.zeros(1000)
    backend.synchronize()
    with kb.profile() as p:
        kb.zeros(500).free()
    in_use = [s.bytes for s in p._data.memory if s.device == backend.backend]
    assert in_use[0] >= kept.nbytes and np.diff(in_use).tolist() == [2000, -2000]


def test_an_error_leaves_the_profile_and_a_fault_waits_for_its_own_wait(backend):
    kernel, x = kb.kernel(saxpy), kb.ones(4)
    with pytest.raises(ZeroDivisionError), kb.profile(lines=True) as p, kb.span("doomed"):
        kernel[5](1.0, x, x)
        raise ZeroDivisionError
    assert list(p.events.kind) == ["host", "compile", "launch"]
    with pytest.raises(IndexError):
        backend.synchronize()


def test_lines_are_counted_without_changing_results(backend):
    kernel, x = kb.kernel(saxpy), kb.ones(64)
    with kb.profile(lines=True) as p:
        for _ in range(3):
            kernel[64](1.0, x, x)
    assert x.numpy()[0] == 8 and list(p.events.kind) == ["compile", *["launch"] * 3]
    row = p.lines().set_index("line").loc[line_of("y[i] = a * x[i] + y[i]")]
    assert (row.executions, row.bytes) == (3 * 64, 3 * 64 * 12)


def test_launches_that_were_not_counted_do_not_lower_the_rate(backend):
    kernel, x = kb.kernel(saxpy), kb.ones(64)
    with kb.profile(lines=True) as p:
        kernel[64](1.0, x, x)
        other = threading.Thread(target=kernel[64], args=(1.0, x, x))
        other.start()
        other.join()
    row = p.summary().set_index("kind").loc["launch"]
    assert (row.calls, row.flops, row.flops_basis) == (2, 2 * 2 * 64, "exact")
    assert "leave out 1 of 2 launches" in repr(p)


@pytest.mark.parametrize("limit", [4, 5])
def test_launches_that_were_dropped_do_not_raise_the_rate(backend, limit):
    kernel, x = kb.kernel(saxpy), kb.ones(64)
    kernel[64](1.0, x, x)
    with kb.profile(lines=True, limit=limit) as p:
        for _ in range(6):
            kernel[64](1.0, x, x)
    row = p.summary().set_index("kind").loc["launch"]
    assert row.flops == row.calls * 2 * 64 and row.calls + p.dropped == 6


def test_the_copies_for_counting_are_not_the_programs_memory(backend):
    kernel, x = kb.kernel(saxpy), kb.ones(64)
    with kb.profile(lines=True):
        kernel[64](1.0, x, x)
    gc.collect()
    with kb.profile(lines=True) as p:
        kernel[64](1.0, x, x)
    assert len({s.bytes for s in p._data.memory if s.device == backend.backend}) == 1


def test_a_span_lasts_as_long_as_its_coroutine():
    @kb.span("outer")  # of a coroutine
    async def work():
        await asyncio.sleep(0)
        with kb.span("inner"):
            return 7

    with kb.profile() as p, ThreadPoolExecutor() as pool:
        assert pool.submit(asyncio.run, work()).result() == 7
    outer, inner = p.events.itertuples()
    assert (outer.name, outer.line) == ("outer", line_of("# of a coroutine"))
    assert outer.start_us + outer.duration_us >= inner.start_us + inner.duration_us


def test_threads_can_share_a_span():
    shared, entered, left = kb.span("shared"), threading.Event(), threading.Event()

    def second():
        with shared:  # second in
            entered.set()
            left.wait()

    thread = threading.Thread(target=second, name="second")
    with kb.profile() as p:
        with shared:
            thread.start()
            entered.wait()
        left.set()
        thread.join()
    assert [e.line for e in p._data.events if e.thread == "second"] == [line_of("# second in")]


def test_a_span_decorates_and_costs_nothing_outside_a_profile():
    @kb.span("<b>twice</b>")
    def twice(n):
        return 2 * n

    assert twice(1) == 2
    with kb.profile() as p:
        assert twice(2) == 4
        assert list(p.events.name) == ["<b>twice</b>"]
    assert len(p.events) == 1


def test_a_live_view_stays_out_of_a_profile():
    from tests.display.test_streaming import Recorder, until

    @kb.kernel
    def flicker(image: Image, frame):
        image[index()] = vec4(frame % 2)

    with kb.live(flicker, size=(4, 4)) as view, kb.profile() as p:
        screen = Recorder(view)
        until(lambda: len(screen.pictures) > 3)
    assert p.events.empty


@pytest.mark.parametrize(
    ("use", "error", "phrase"),
    [
        (lambda: kb.profile("name"), TypeError, "kb.span"),
        (lambda: kb.span("items")(lambda: (yield)), TypeError, "generator"),
        (lambda: kb.profile(limit=0), ValueError, "limit"),
        (lambda: kb.profile().events, RuntimeError, "with kb.profile"),
        (lambda: kb.span(print), TypeError, "needs a name"),
        (lambda: kb.profile().compare("a.csv"), TypeError, "Profile.load"),
        (lambda: kb.kernel(saxpy).tune(), TypeError, "needs a grid"),
    ],
)
def test_misuse(use, error, phrase):
    with pytest.raises(error, match=phrase):
        use()


@pytest.mark.parametrize(("setting", "suffixes"), [("1", [".csv"]), ("trace", [".csv", ".json"])])
def test_the_environment_profiles_an_unchanged_script(tmp_path, setting, suffixes):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, kernelbook as kb\n"
        "@kb.kernel\n"
        "def fill(a): a[index()] = 1\n"
        "fill[4](kb.zeros(4))\n"
        "os.chdir('..')\n"
        "raise SystemExit(3)\n"
    )
    root = str(Path(kb.__file__).parents[1])
    paths = os.pathsep.join([root, os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"KERNELBOOK_PROFILE": setting, "PYTHONPATH": paths}
    assert subprocess.run([sys.executable, script], cwd=tmp_path, env=environment).returncode == 3
    files = sorted(tmp_path.glob("kernelbook_profile.*"))
    assert [file.suffix for file in files] == suffixes
    for file in files:
        events = kb.Profile.load(file).events
        assert list(zip(events.kind, events.line, strict=True)) == [("compile", 4), ("launch", 4)]


def test_repeats_of_one_launch_keep_their_own_lines_and_threads():
    kernel, x = kb.kernel(saxpy), kb.zeros(8, device="cpu")

    def launch():
        for _ in range(2):
            kernel[8](2.0, x, x)  # one line
        kernel[8](2.0, x, x)  # another line

    with kb.profile() as p:
        launch()
        with ThreadPoolExecutor(1, "other") as pool:
            pool.submit(launch).result()
    launches = of_kind(p, "launch")
    one, another = line_of("# one line"), line_of("# another line")
    assert [event.line for event in launches] == [one, one, another] * 2
    assert [event.thread.startswith("other") for event in launches] == [False] * 3 + [True] * 3
