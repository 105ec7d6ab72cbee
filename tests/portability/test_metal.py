"""Metal's ways of failing, played on a Vulkan device that `apple.py` has restricted."""

import math
import time
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelbook as kb
from kernelbook import Array, f16, f32, f64, i32, i64, u64
from kernelbook.lang import atomic_add, barrier, index, local_index, shared, subgroup_add
from kernelbook.runtime._device import Device
from tests.portability import apple


@pytest.fixture
def mac(backend, monkeypatch):
    """A device of its own, which a test may lose."""
    if backend.backend != "vulkan":
        pytest.skip("Vulkan plays Metal's part")
    from kernelbook.backends.webgpu import _backend

    apple.imitate(monkeypatch)
    device = Device("vulkan", _backend.adapters("vulkan")[0])
    with kb.use(device):
        yield device
    device.reset()


def on_passes(monkeypatch, change):
    """`change` gets each pass's dispatches, and gives those that are to run."""
    from kernelbook.backends.webgpu import _native

    encode = _native._encode_pass
    monkeypatch.setattr(_native, "_encode_pass", lambda e, batch, *r: encode(e, change(batch), *r))


@kb.kernel
def increase(a: Array[i32]):
    a[index()] += 1


def test_the_restriction_is_wgpu_s_own(mac):
    import wgpu

    assert mac.features <= {"f16", "i64", "subgroups"} and mac.limits["array_arguments"] == 7
    nine = [{"binding": n, "visibility": 4, "buffer": {"type": "storage"}} for n in range(9)]
    with pytest.raises(wgpu.GPUValidationError):
        mac._driver._device.create_bind_group_layout(entries=nine)


@pytest.mark.parametrize("name", ["vulkan", "gl"])
@pytest.mark.parametrize(
    ("system", "remedy"), [("darwin", "`metal`"), ("win32", "`dx12`"), ("linux", "`apt install")]
)
def test_the_remedy_for_a_missing_driver_suits_the_system(monkeypatch, name, system, remedy):
    from kernelbook.backends._contract import Absent
    from kernelbook.backends.webgpu import _backend

    monkeypatch.setattr(_backend, "adapters_for", lambda _: [])
    monkeypatch.setattr(_backend, "sys", SimpleNamespace(platform=system))
    with pytest.raises(Absent, match=f"was found; [^`]*{remedy}"):
        _backend.adapters(name)


SHADER = """@group(0) @binding(0) var<storage, read_write> a: array<i32>;
@compute @workgroup_size({}) fn main(@builtin(global_invocation_id) at: vec3u)
{{ a[at.x] += 1; }}"""
USES = {
    "read": lambda a: a.numpy(),
    "copy": lambda a: a.copy(),
    "allocate": lambda a: kb.zeros(4),
    "launch": lambda a: increase[4](np.zeros(4, i32)),
    "launch quickly": lambda a: [increase[a](a) for _ in range(600)],
    "compile": lambda a: kb.kernel(increase)[a](a),
    "compile WGSL": lambda a: kb.wgsl(SHADER.format(4)).main[4](a),
}


def test_any_use_of_a_destroyed_device_says_so_until_a_reset(mac):
    for name, use in USES.items():
        a = kb.zeros(4, i32)
        increase[a](a)
        assert a.numpy().tolist() == [1] * 4
        mac._driver._device.destroy()
        with pytest.raises(kb.KernelError, match=r"(?s)the system took vulkan.*%gpu reset"):
            use(a)
            pytest.fail(name)
        with pytest.raises(kb.KernelError, match="was lost earlier"):
            increase[a](a)
        mac.reset()
        with pytest.raises(ValueError, match="reset"):
            a.numpy()


def test_a_reset_mends_a_loss_that_nothing_has_met(mac):
    a = kb.zeros(4, i32)
    increase[a](a)
    mac._driver._device.destroy()
    mac.reset()
    increase[2](b := np.arange(2))
    assert b.tolist() == [1, 2]


def test_a_device_that_does_not_come_back_says_what_to_do(mac, monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("Request device failed")

    mac._driver._device.destroy()
    monkeypatch.setattr(apple.Restricted, "request_device_sync", refuse)
    mac.reset()
    with pytest.raises(kb.BackendUnavailable, match=r"(?s)Request device failed.*restarts"):
        kb.zeros(1)


@pytest.mark.parametrize(("seconds", "reads"), [(0.25, False), (0, True)])
def test_work_that_metal_silently_ends_is_an_error(mac, monkeypatch, seconds, reads):
    def slowly(batch):
        time.sleep(seconds)
        return batch

    a = kb.zeros(4, i32)
    with monkeypatch.context() as patch:
        on_passes(patch, slowly)
        increase[a](a)
        assert a.numpy()[0] == 1
        on_passes(patch, lambda batch: batch[:1])
        for _ in range(2):
            increase[a](a)
        with pytest.raises(kb.KernelError, match=r"(?s)took vulkan.*less to do"):
            a.numpy() if reads else mac.synchronize()
    mac.reset()
    increase[2](b := np.arange(2))
    assert b.tolist() == [1, 2]


def test_a_group_that_metal_would_skip_is_refused(mac, monkeypatch):
    def launches(size):
        kernel = kb.kernel(increase, group=size)
        text = SHADER.format(size).replace("+= 1;", "+= 1; workgroupBarrier();")
        return kernel[1024], kb.wgsl(text).main[1024]

    a = np.zeros(1024, i32)
    for launch in launches(512):
        launch(a)
    assert (a == 2).all()
    on_passes(monkeypatch, lambda batch: batch[-1:])
    for launch, spelling in zip(launches(1024), ("group=", "@workgroup_size"), strict=True):
        with pytest.raises(kb.Unsupported, match=f"(?s)1,024 of its.*line.*`{spelling}` smaller"):
            launch(a)


def test_shared_variables_are_counted_as_metal_does(mac, run_source):
    names = [f"s{n}" for n in range(31)]
    lines = [f"{s} = shared(i32, 1); {s}[0] = a[0]; barrier(); a[0] += {s}[0]" for s in names]
    many = run_source("@kb.kernel(group=1)\ndef k(a: Array[i32]):\n    " + "\n    ".join(lines))
    with pytest.raises(kb.Unsupported, match=r"(?s)31 shared variables.*line 33.*Join"):
        many["k"][1](np.zeros(1, i32))

    @kb.kernel(group=1)
    def padded(a: Array[i32]):
        large, small = shared(i32, 8187), shared(i32, 1)
        large[a[0]], small[0] = a[0], a[0]
        barrier()
        a[0] = large[0] + small[0]

    with pytest.raises(kb.Unsupported, match="makes 32,768"):
        padded[1](np.zeros(1, i32))
    declared = "".join(f"var<workgroup> {s}: i32;" for s in names)
    shader = f"{declared} @compute @workgroup_size(1) fn main() {{ s0 = {' + '.join(names)}; }}"
    with pytest.raises(kb.Unsupported, match="31 shared variables"):
        kb.wgsl(shader).main[1]()


def test_wide_division_needs_no_operator(mac):
    @kb.kernel
    def divide(a, b, out):
        i = index()
        out[0, i], out[1, i] = a[i] // b[i], a[i] % b[i]

    for T in i64, u64:
        limits, rng = np.iinfo(T), np.random.default_rng(0)
        a, b = rng.integers(limits.min, limits.max, (2, 500), T) >> rng.integers(0, 64, (2, 500), T)
        a[:2], b[:2] = (limits.min, limits.max), (limits.max, 1)
        b[b == 0] = 1
        out = kb.zeros((2, 500), T)
        divide[500](kb.array(a, T), kb.array(b, T), out)
        assert_array_equal(out.numpy(), [a // b, a % b])


def test_long_launches_and_batches_are_cut_into_short_submits(mac, monkeypatch):
    from kernelbook.backends.webgpu import _queue, _watchdog

    @kb.kernel(group=(4, 4))
    def count(a: Array[i32, 2]):
        for _ in range(100):
            atomic_add(a, index(), 1)

    groups = []

    def note(batch):
        groups.append(sum(math.prod(dispatch[2]) for dispatch, _, _ in batch[:-1]))
        return batch

    monkeypatch.setattr(_watchdog, "SMALL_GPU", _watchdog.Ration(1 << 20, 64))
    monkeypatch.setattr(_queue, "_FIRST_BATCH", 1 << 20)
    on_passes(monkeypatch, note)
    large, small = kb.zeros((200, 120), i32), kb.zeros((8, 8), i32)
    count[large](large)
    assert (large.numpy() == 100).all() and sum(groups) == 50 * 30
    for _ in range(300):
        count[small](small)
    assert (small.numpy() == 300 * 100).all()
    assert max(groups) * 16 * 100 <= 1 << 20 and max(groups) > 8


@pytest.mark.parametrize(("statements", "is_whole"), [(1 << 32, True), (1 << 12, False)])
def test_a_replay_is_one_submit_unless_it_is_too_long(mac, monkeypatch, statements, is_whole):
    from kernelbook.backends.webgpu import _native, _watchdog

    monkeypatch.setattr(_watchdog, "SMALL_GPU", _watchdog.Ration(statements, 64))
    a, submit, submits = kb.zeros(64, i32), _native.Submitter.submit, []
    with kb.graph() as graph:
        for _ in range(300):
            increase[a](a)
        copy = a.copy()
    monkeypatch.setattr(_native.Submitter, "submit", lambda *given: submits.append(submit(*given)))
    graph.replay()
    assert len(submits) == 1 if is_whole else len(submits) >= 300 * 64 // statements
    assert (copy.numpy() == 300).all()


@pytest.mark.parametrize("counts", [(1,), (70_001,), (3, 50_000), (999, 7, 13), (0, 5)])
def test_a_ration_covers_any_grid_with_parts_that_fit(counts):
    from kernelbook.backends._tiling import dispatches
    from kernelbook.backends.webgpu._watchdog import SMALL_GPU

    most = SMALL_GPU.groups_at_once(counts, 256, 10**9)
    sizes = [math.prod(part) for _, part in dispatches(counts, (1,) * len(counts), most[::-1])]
    assert sum(sizes) == math.prod(counts) and max(sizes, default=0) * 256 <= 1 << 16


def test_a_picture_and_a_million_rays_are_cut_too(mac, monkeypatch):
    """The dispatches are only counted."""
    sizes = []

    def note(batch):
        sizes.append(sum(math.prod(dispatch[2]) for dispatch, _, _ in batch[:-1]))
        return batch[-1:]

    scene = kb.Scene.cornell_box()
    on_passes(monkeypatch, note)
    scene.render((1024, 1024), spp=1)
    assert sum(sizes) >= 1024 * 1024 // 64 and max(sizes) * 64 <= 1 << 16
    sizes.clear()
    scene.accel.trace(np.zeros((1 << 20, 3), f32), (0, 0, 1))
    assert sum(sizes) >= (1 << 20) // 256 and max(sizes) * 256 <= 1 << 16


def test_a_timed_launch_runs_once_although_its_timestamps_are_zero(mac):
    a = kb.zeros(4, i32)
    increase[a](a)
    with mac._connection.held() as driver:
        seconds, clock = driver.measure(lambda: increase[a](a))
    assert (a.numpy()[0], clock) == (2, "host") and seconds > 0


def test_timestamps_at_the_ends_of_passes_serve_until_they_fail(mac, monkeypatch):
    from kernelbook.backends.webgpu import _native

    a, not_resolving = kb.zeros(1 << 16, i32), _native.resolving
    monkeypatch.setattr(_native, "resolving", not_resolving.real)
    with kb.profile() as whole:
        for _ in range(3):
            increase[a](a)
    launches = whole.events.query("kind == 'launch'")
    assert list(launches.clock) == ["device"] * 3 and (launches.duration_us > 0).all()
    monkeypatch.setattr(_native, "resolving", not_resolving)
    with kb.profile() as spoiled:
        increase[a](a)
    assert "lost some timestamps" in repr(spoiled) and a.numpy()[0] == 4


def in_f16(a: Array[i32]):
    a[0] = i32(f16(a[0]) * f16(a[1]))


def in_f64(a: Array[i32]):
    a[0] = i32(f64(a[0]) * f64(a[1]))


def in_i64(a: Array[i32]):
    a[0] = i32(i64(a[0]) * i64(a[1]) >> 32)


def in_atomics64(a: Array[i32]):
    total = shared(i64, 1)
    atomic_add(total, local_index(), i64(a[0]))
    barrier()
    a[0] = i32(total[0])


def in_subgroups(a: Array[i32]):
    a[0] = subgroup_add(a[0])


@pytest.mark.parametrize(
    ("function", "withheld", "line", "in_wgsl", "alternative"),
    [
        (in_f16, "shader-f16", "f16(a[0])", "a[0] = i32(f16(a[1]));", "Use f32"),
        (in_f64, "", "f64(a[0])", "a[0] = i32(f64(a[1]));", "Use f32"),
        (in_i64, "shader-int64", "i64(a[0])", "a[0] = i32(i64(a[1]));", "Use i32"),
        (in_atomics64, "", "atomic_add(", "", "Use atomics on i32"),
        (in_subgroups, "subgroup", "subgroup_add(", "a[0] = subgroupAdd(a[1]);", "shared memory"),
    ],
)
def test_a_missing_feature_is_refused_with_its_line_and_an_alternative(
    backend, request, monkeypatch, function, withheld, line, in_wgsl, alternative
):
    monkeypatch.setattr(apple, "FEATURES", apple.FEATURES - {withheld, "subgroup-barrier"})
    request.getfixturevalue("mac")
    a, cases = np.array([3, 4], i32), {line: kb.kernel(function, group=1)}
    if in_wgsl:
        text = SHADER.format(1).replace("a[at.x] += 1;", f"\n{in_wgsl}\n")
        directive = "enable f16;" * ("f16" in text)
        cases[directive or in_wgsl] = kb.wgsl(directive + text).main
    for excerpt, kernel in cases.items():
        with pytest.raises(kb.Unsupported, match=f"(?s)line \\d+.*{alternative}.*cpu") as caught:
            kernel[1](a)
        assert excerpt in str(caught.value)
    assert a.tolist() == [3, 4]
