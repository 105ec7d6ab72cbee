"""Kernels that FXC, Windows' HLSL compiler, would refuse or miscompile if they were put plainly.

`.ci/wine` gives them to FXC. Elsewhere, Vulkan runs the WGSL that FXC would get.
"""

from dataclasses import replace

import numpy as np
import pytest
import wgpu
from numpy.testing import assert_array_equal

import kernelbook as kb
from kernelbook import Array, i32, u32
from kernelbook.backends.webgpu import _native, _understudy
from kernelbook.lang import atomic_add, barrier, group_index, index, local_index, shared
from tests.conformance.support import ints

GROUP = 16
"""In a smaller one, Mesa 22.3 lets the unused lanes of its vectors keep a loop going."""


@pytest.fixture(autouse=True)
def as_for_fxc(backend, monkeypatch):
    if backend.backend not in ("vulkan", "dx12"):
        pytest.skip("it is about WGSL")
    if backend.backend == "vulkan":
        driver = backend._driver
        monkeypatch.setattr(driver, "generator", replace(driver.generator, fxc=True))


def test_a_signed_guard_does_not_stand_in_for_an_index_check():
    @kb.kernel
    def guarded(x: Array[i32], n: i32):
        if index() + n < len(x):
            x[index() + n] = 1

    with pytest.raises(IndexError):
        guarded[4](ints(8), -1)


def test_unsigned_comparisons_inside_signed_ones():
    @kb.kernel
    def compare(x: Array[i32], out: Array[i32, 2]):
        i, j = index()
        a, b = x[i], x[j]
        if a < b:
            out[i, j] = 1 + 2 * i32(u32(a) < u32(b))
        elif u32(a) <= u32(b):
            out[i, j] = 4 + 8 * i32(a <= b)

    x, out = np.array([-(2**31), -1, 0, 1, 2**31 - 1], np.int32), ints(5, 5)
    compare[5, 5](x, out)
    a, u = x[:, None], x.view(np.uint32)[:, None]
    assert_array_equal(out, np.where(a < a.T, 1 + 2 * (u < u.T), (u <= u.T) * (4 + 8 * (a <= a.T))))


def test_a_return_after_a_continue():
    @kb.kernel
    def mark(out: Array[i32], n: i32):
        for _ in range(index(), n, n):
            if index():
                continue
            return
        out[index()] = 1

    out = ints(4)
    mark[4](out, 1)
    assert out.tolist() == [0, 1, 1, 1]


def test_a_long_loop_decides_how_many_barriers_follow():
    @kb.kernel(group=GROUP)
    def rotate(x: Array[i32], start: i32):
        ring, lane = shared(i32, GROUP), local_index()
        value = x[index()]
        while value > 100:  # Its length differs between threads.
            value -= 100
        steps, n = 0, start
        while n != 1:
            n = 3 * n + 1 if n % 2 else n // 2
            steps += 1
        for _ in range(steps):
            ring[lane] = value + 1
            barrier()
            value = ring[(lane + 1) % GROUP]
            barrier()
        x[index()] = value

    x = np.arange(1, GROUP + 1, dtype=np.int32) * 101
    want = np.roll(x % 100, -7) + 7
    rotate[GROUP](x, 3)  # Seven steps: 10, 5, 16, 8, 4, 2, 1.
    assert_array_equal(x, want)


def test_a_group_takes_work_from_a_queue():
    @kb.kernel(group=GROUP)
    def drain(taken: Array[i32], out: Array[i32, 2]):
        job = shared(i32, 1)
        while True:
            if local_index() == 0:
                job[0] = atomic_add(taken, 0, 1)
            barrier()
            mine = job[0]
            barrier()
            if mine >= len(out):
                break
            out[mine, local_index()] = mine

    out = ints(9, GROUP)
    drain[2 * GROUP](ints(1), out)
    assert_array_equal(out.T, [range(9)] * GROUP)


def test_an_array_that_has_atomics_decides_how_many_barriers_follow():
    @kb.kernel(group=GROUP)
    def count(tally: Array[i32]):
        for _ in range(tally[0]):
            atomic_add(tally, 1, 1)
            barrier()

    tally = np.array([5, 0], np.int32)
    count[2 * GROUP](tally)
    assert tally.tolist() == [5, 5 * 2 * GROUP]


def test_a_written_array_decides_how_many_barriers_follow():
    @kb.kernel(group=GROUP)
    def count(x: Array[i32]):
        for _ in range(x[2 * GROUP + group_index()]):
            x[index()] += 1
            barrier()

    x = np.array([0] * 2 * GROUP + [2, 3], np.int32)
    count[2 * GROUP](x)
    assert x.tolist() == [2] * GROUP + [3] * GROUP + [2, 3]


def test_a_group_loops_until_a_shared_atomic_says_so():
    @kb.kernel(group=GROUP)
    def halve(x: Array[i32]):
        busy = shared(i32, 1)
        while True:
            if local_index() == 0:
                busy[0] = 0
            barrier()
            x[index()] //= 2
            atomic_add(busy, 0, i32(x[index()] > 3))
            barrier()
            left = busy[0]
            barrier()
            if left == 0:
                break

    x = np.arange(GROUP, dtype=np.int32) * 4
    halve[GROUP](x)
    assert_array_equal(x, np.arange(GROUP) // 4)


def test_returns_before_and_after_the_last_barrier():
    @kb.kernel(group=GROUP)
    def search(x: Array[i32], start: i32):
        n = start + group_index()
        while n != 1:
            if n == 5:
                return
            n = 3 * n + 1 if n % 2 else n // 2
        barrier()
        if x[index()] % 2:
            return
        x[index()] = -1

    x = np.arange(2 * GROUP, dtype=np.int32)
    search[len(x)](x, 3)  # 3 passes through 5, and 4 does not.
    assert x.tolist() == [n if n < GROUP or n % 2 else -1 for n in range(len(x))]


REFUSAL = """Validation Error
Caused by:
  In wgpuDeviceCreateComputePipeline
    Internal error: FXC D3DCompile error (Call failed. (0x80004005)): {}(9,5): error X3500: no"""


def test_a_refusal_gives_the_error_and_a_remedy_without_the_warnings(monkeypatch):
    @kb.kernel
    def fill(x: Array[i32]):
        x[index()] = 1

    def refuse(*_):
        warnings = "(1,2-3): warning X3557: loop only executes once\n" * 30
        raise wgpu.GPUValidationError(REFUSAL.format(warnings))

    monkeypatch.setattr(_native, "pipeline", refuse)
    with pytest.raises(kb.CompileError, match=r"error X3500: no\n.*Use the vulkan") as caught:
        fill[4](ints(4))
    assert "warning" not in str(caught.value)


def test_shaders_are_translated(backend, monkeypatch):
    """As written, FXC refuses the assignment to the vector, and naga loses that to the matrix."""
    shaders = backend._driver._users_shaders()
    monkeypatch.setattr(shaders, "_faults", shaders._faults._replace(is_dx12=True))
    monkeypatch.setattr(shaders, "compile", None)
    shader = kb.wgsl("""
        struct Pose { turn: mat2x2f }
        @group(0) @binding(0) var<storage, read_write> out: array<vec4i>;
        @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) lane: u32) {
            var pose: Pose;
            pose.turn = mat2x2f(1, 2, 3, 4);
            var v = vec4i(vec4(pose.turn[0], pose.turn[1]));
            v[lane] = 0;
            out[lane] = v;
        }""")
    out = ints(4, 4)
    shader.main.groups[1](out)
    assert_array_equal(out, (1 - np.eye(4)) * [1, 2, 3, 4])


def test_an_index_out_of_range_that_no_thread_gets_to():
    shader = kb.wgsl("""
        var<workgroup> pair: array<i32, 2>;
        @group(0) @binding(0) var<storage, read_write> out: array<i32>;
        @compute @workgroup_size(2) fn main(@builtin(local_invocation_index) lane: u32) {
            pair[lane] = 7;
            workgroupBarrier();
            out[lane] = pair[1 - lane];
            if out[lane] == 0 { out[lane] = pair[lane + 2]; }
        }""")
    out = ints(2)
    shader.main.groups[1](out)
    assert out.tolist() == [7, 7]


def test_a_loop_that_ends_in_a_return_after_a_nested_continue():
    def walk(i, n):
        s = 1
        for k in range(i, n, n):
            if s < k:
                s = (s * 4 + k) % 101
            elif k & 2:  # noqa: SIM102
                if n > i:
                    s = (s * 3 + i) % 101
                    continue
            return s
        return s + 200

    @kb.kernel
    def each(out: Array[i32], n: i32):
        out[index()] = walk(index(), n)

    out = ints(8)
    each[8](out, 5)
    assert out.tolist() == [walk(i, 5) for i in range(8)]


def test_a_crash_of_the_compiler_is_an_error(backend, monkeypatch):
    driver = backend._driver
    dying = (
        "import os; from kernelbook.backends.webgpu import _native, _understudy_child as child\n"
        "make = _native.shader_module\n"
        "_native.shader_module = lambda device, text, **options: (\n"
        "    os._exit(1) if '1234i' in text else make(device, text, **options))\n"
        "child.main()"
    )
    monkeypatch.setattr(_understudy, "COMMAND", ("-c", dying))
    understudy = _understudy.Understudy(backend.backend, driver._device.adapter.info["device"], [])
    monkeypatch.setattr(driver._kernels, "_understudy", understudy)

    @kb.kernel
    def add(out: Array[i32], n: i32, amount: kb.Const[i32]):
        for _ in range(n):
            out[index()] += amount

    out = ints(2)
    with pytest.raises(kb.CompileError, match="`add`: Windows' shader compiler crashes"):
        add[2](out, 3, 1234)
    add[2](out, 3, 5)
    assert out.tolist() == [15, 15]
