"""CUDA C++ kernels on a real GPU. Whatever would break the GPU happens in a child process."""

import os
import shutil
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np
import pytest

import kernelbook as kb
from kernelbook.foreign._nvcc import run_program
from kernelbook.ir._source import Source
from kernelbook.runtime._rehearsal import time_launch
from kernelbook.runtime._scope import scoped
from tests.conftest import BACKENDS

pytestmark = pytest.mark.parametrize(
    "backend", [name for name in BACKENDS if name in ("cuda", "hip")], indirect=True
)
INDEX = "int i = blockIdx.x * blockDim.x + threadIdx.x;"
SAXPY = f"""
extern "C" __global__ void saxpy(float a, const float* x, float* y, size_t n) {{
    {INDEX} if (i < n) y[i] += a * x[i];
}}"""


def test_host_arrays_of_any_shape_are_converted(backend):
    x, y = np.arange(600.0).reshape(20, 30), np.ones((30, 20)).T
    kb.cuda(SAXPY).saxpy[y](2, x, y, n=600)
    np.testing.assert_array_equal(y, 1 + 2 * x)


def test_repeated_launches_take_the_fast_path_and_still_check(backend):
    saxpy, x, y = kb.cuda(SAXPY).saxpy, kb.arange(1000, dtype=kb.f32), kb.zeros(1000)
    for a in range(1200):
        saxpy[1000](a % 3, x, y, 1000)
    assert saxpy._fast_path is not None
    with pytest.raises(OverflowError, match="`n`"):
        saxpy[1000](1, x, y, -1)
    for _ in range(3):
        saxpy[1000](1.0, y, y, 1000)
    np.testing.assert_array_equal(y.numpy(), 8 * 1200 * np.arange(1000))
    with pytest.raises(TypeError, match="not converted"):
        saxpy[4](1, kb.zeros(4, kb.i32), y, 4)


def test_overlapping_host_arrays_are_one_memory(backend):
    data = np.arange(8, dtype=np.float32)
    kernel = kb.cuda("__global__ void k(float* a, float* b) { a[2] = 50; b[1] = b[0] + 1; }").k
    kernel.configure(group=1)[1](data, data[2:])
    assert data.tolist() == [0, 1, 50, 51, 4, 5, 6, 7]


def test_every_kind_of_parameter(backend):
    kernel = kb.cuda(
        """
        enum Mode { A, B };
        struct Body { char tag; float4 at; double mass; short ids[2]; };
        __global__ void k(bool flag, double* out, char c, unsigned short s, long long big, float3 v,
                          Body b, Body* bodies, const int2* pairs, const void* raw, int* none,
                          Mode mode, float last = 0.5f) {
            double all[] = {(double)flag, (double)c, (double)s, (double)big, v.z, (double)b.tag,
                            b.at.w, b.mass, (double)b.ids[1], (double)pairs[1].y, ((double*)raw)[1],
                            (double)!none, (double)mode, last};
            for (int n = 0; n < 14; n++) out[n] = all[n];
            bodies[1].at.y += bodies[0].mass;
        }""",
        group=1,
    ).k
    fields = [("tag", "i1"), ("at", "f4", 4), ("mass", "f8"), ("ids", "i2", 2)]
    bodies, out = np.zeros(2, fields), np.zeros(14)
    bodies["mass"] = 3
    body = {"tag": -7, "at": (1, 2, 3, 4), "mass": 0.1, "ids": [5, 6]}
    arrays = bodies, [[1, 2], [3, 4]], np.array([0, 0.3]), None
    kernel[1](True, out, -3, 65535, -(2**40), (1, 2, 3), body, *arrays, 1)
    assert out.tolist() == [1, -3, 65535, -(2**40), 3, -7, 4, 0.1, 6, 4, 0.3, 1, 1, 0.5]
    assert bodies["at"].tolist() == [[0, 0, 0, 0], [0, 3, 0, 0]]


def test_packed_and_over_aligned_structs(backend):
    text = """struct alignas(32) Wide { double a, b, c, d; };
        #pragma pack(1)
        struct Packed { char a; int b; };
        __global__ void wide(double* out, Wide w) { out[0] = w.d; }
        __global__ void packed(double* out, char c, Packed p) { out[1] = c + p.a + p.b; }"""
    module, out = kb.cuda(text, group=1, options="-arch=sm_75"), np.zeros(2)
    module.wide[1](out, (1, 2, 3, 4))
    module.packed[1](out, 1, {"a": 20, "b": 300})
    assert out.tolist() == [4, 321]


def test_narrow_numbers_on_the_fast_path(backend):
    text = "__global__ void k(int* out, char a, bool b, short c) { *out += a + 10 * b + 100 * c; }"
    kernel, out = kb.cuda(text, group=1).k, kb.zeros(1, kb.i32)
    for _ in range(3):
        kernel[1](out, -1, True, -2)
    assert out.numpy()[0] == 3 * (-1 + 10 - 200)


def test_grids_are_x_first_and_in_whole_groups(backend):
    module = kb.cuda("""
        #define REPORT if (!(threadIdx.x + threadIdx.y + threadIdx.z)) { \\
            out[0] = gridDim.x; out[1] = gridDim.y; out[2] = gridDim.z; \\
            out[3] = blockDim.x; out[4] = blockDim.y; out[5] = blockDim.z; }
        __global__ void k(int* out) { REPORT }
        __global__ void __launch_bounds__(64) small(int* out) { REPORT }
    """)

    def shape(launch):
        launch(out := np.zeros(6, np.int32))
        return out.tolist()

    assert shape(module.k[257]) == shape(module.k[257, 1, 1]) == [2, 1, 1, 256, 1, 1]
    assert shape(module.k[33, 16]) == [3, 1, 1, 16, 16, 1]
    assert shape(module.k[8, 9, 9]) == [1, 2, 3, 8, 8, 4]
    assert shape(module.k.configure(group=(4, 2)).groups[5]) == [5, 1, 1, 4, 2, 1]
    assert shape(module.small[100]) == [2, 1, 1, 64, 1, 1]
    assert shape(module.k[0]) == [0] * 6
    with pytest.raises(kb.Unsupported, match="at most 64 threads"):
        shape(module.small.configure(group=128)[1])
    with pytest.raises(kb.Unsupported, match="70,000 groups along y"):
        shape(module.k.groups[1, 70_000])


def test_templates(backend):
    text = f"template <class T, int N = 2> __global__ void k(T* x, T a) {{ {INDEX} x[i] = a * N; }}"
    kernel = kb.cuda(text, group=4).k
    whole, wide, real = np.zeros(4, int), np.zeros(4), kb.zeros(4)
    kernel[4](whole, 3)
    kernel[4](wide, 0.1, T=kb.f64)
    for n in (1, 1, 5, 5):
        kernel[4](real, 0.5, N=n)
    assert (whole[3], wide[3], real.numpy()[3]) == (6, 0.2, 2.5)


@pytest.mark.parametrize("count", [64, 15_000])
def test_dynamic_shared_memory(backend, count):
    kernel = kb.cuda("""
        __global__ void flip(int* x, int n) {
            extern __shared__ int tile[];
            for (int i = threadIdx.x; i < n; i += blockDim.x) tile[i] = x[i];
            __syncthreads();
            for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] = tile[n - 1 - i];
        }""").flip
    x = np.arange(count)
    with pytest.raises(ValueError, match="shared_bytes"):
        kernel.groups[1](x, count)
    with pytest.raises(kb.Unsupported, match="at most"):
        kernel.configure(shared_bytes=1 << 24).groups[1](x, count)
    kernel.configure(shared_bytes=4 * count).groups[1](x, count)
    np.testing.assert_array_equal(x, np.arange(count)[::-1])


def only_on_cuda(backend):
    if backend.backend != "cuda":
        pytest.skip("it needs an NVIDIA GPU")


def test_half_precision(backend):
    text = f"""#include <cuda_fp16.h>
        __global__ void k(half* x, __half a) {{ {INDEX} x[i] = __hmul(x[i], a); }}"""
    kb.cuda(text, group=8).k[8](x := np.arange(8, dtype=np.float16), 1.5)
    assert x.tolist() == [1.5 * n for n in range(8)]


def test_warps_have_32_lanes(backend):
    text = f"""
        unsigned odd(int n) {{ return n & 1; }}
        struct Row {{ int data; int2 pair; }};
        __global__ void k(int4* out, Row row) {{
            {INDEX} int sum = i;
            for (int step = warpSize / 2; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
            __syncwarp();
            int votes = __popc(__ballot_sync(__activemask(), odd(i) & (i < 40)));
            int some = __any_sync(~0u, i == 70) + 2 * __all_sync(~0u, i < 50);
            out[i] = make_int4(sum, votes, some, __shfl_sync(~0u, i, row.data + row.pair.y));
        }}"""
    kb.cuda(text, group=96).k[96](out := np.zeros((96, 4), np.int32), {"data": 1, "pair": (0, 2)})
    by_warp = [[496, 16, 2, 3], [1520, 4, 0, 35], [2544, 0, 1, 67]]
    assert out.tolist() == np.repeat(by_warp, 32, axis=0).tolist()


def test_bfloat16(backend):
    only_on_cuda(backend)
    text = f"""#include <cuda_fp16.h>
        #include <cuda_bf16.h>
        __global__ void k(half* x, __half a, __nv_bfloat16* b) {{
            {INDEX} x[i] = __hmul(x[i], a); b[i] = __float2bfloat16(__half2float(x[i]));
        }}"""
    x, bits = np.arange(8, dtype=np.float16), np.zeros(8, np.uint16)
    kb.cuda(text, group=8).k[8](x, 1.5, bits)
    assert x.tolist() == (bits.astype(np.uint32) << 16).view(np.float32).tolist()
    assert x.tolist() == [1.5 * n for n in range(8)]


def test_a_grid_wide_sync(backend):
    kernel = kb.cuda("""#include <cooperative_groups.h>
        __global__ void k(int* x, int* y) {
            auto grid = cooperative_groups::this_grid();
            int i = grid.thread_rank();
            x[i] = i;
            grid.sync();
            y[i] = x[grid.size() - 1 - i];
        }""").k
    x, y = kb.zeros(2048, kb.i32), kb.zeros(2048, kb.i32)
    for _ in range(3):
        kernel[2048](x, y)
    np.testing.assert_array_equal(y.numpy(), np.arange(2048)[::-1])
    with pytest.raises(kb.Unsupported, match="all its groups"):
        kernel.groups[1_000_000](x, y)


def test_printf_is_ordered_and_belongs_to_its_thread(backend, capsys):
    text = r"""__global__ void say(const int* x, int turn) {
        printf("%d %u,%u %s|%-5.2f|%*lld %.2s%%\n", turn, threadIdx.x, threadIdx.y, "é", 1.5f, 3,
               -1LL, "abc");
    }"""
    say, x = kb.cuda(text, group=(2, 2)).say, kb.zeros(1, kb.i32)
    for turn in range(3):
        say.groups[1](x, turn)
    other = threading.Thread(target=backend.synchronize)
    other.start()
    other.join()
    assert capsys.readouterr().out == ""
    backend.synchronize()
    places = [(t, x, y) for t in range(3) for y in range(2) for x in range(2)]
    expected = [f"{t} {x},{y} é|1.50 | -1 ab%" for t, x, y in places]
    assert capsys.readouterr().out.splitlines() == expected


def test_dropped_lines_are_announced_and_rehearsals_are_silent(backend, capsys):
    hello, timings = kb.cuda('__global__ void hello() { printf("hi\\n"); }').hello, []
    with scoped(observer=lambda launch: timings.append(time_launch(launch))):
        hello[1024]()
    out = capsys.readouterr().out
    assert out.count("hi\n") == 1000 and "24 more lines were dropped" in out
    assert timings[0].median > 0


def test_a_failed_assertion_gives_its_line_and_spares_the_gpu(backend):
    kernel = kb.cuda(f"__global__ void k(int* x) {{ {INDEX}\n assert(x[i] >= 0);\n x[i]++; }}").k
    x = np.zeros(256, np.int32)
    x[77] = -1
    with pytest.raises(kb.KernelError, match=r"(?s)`k`, thread 77: assertion.*assert\(x\[i\] >= 0"):
        kernel[256](x)
    kernel[256](x := np.zeros(256, np.int32))
    assert x.tolist() == [1] * 256


def test_profiles_and_views(backend):
    paint = kb.cuda("""__global__ void paint(float4* image, const float* tint, int width) {
        int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
        image[y * width + x] = make_float4(x, y, tint[0], 1);
    }""").paint
    image = kb.zeros((16, 32), kb.vec4)
    with kb.profile() as profile:
        for _ in range(3):
            paint[image](image, kb.array([7.0]), 32)
    assert image.numpy()[15, 31].tolist() == [31, 15, 7, 1]
    assert [e.name for e in profile._data.events if e.kind == "launch"] == ["paint"] * 3
    view = kb.live(paint, image=image, tint=[9.0])
    try:
        view.snapshot()
        assert image.numpy()[15, 31].tolist() == [31, 15, 9, 1]
    finally:
        view.close()


def test_another_backend_is_refused(backend):
    with pytest.raises(kb.Unsupported, match="cannot run on cpu"), kb.use("cpu"):
        kb.cuda(SAXPY).saxpy[1](1, [1], np.ones(1), 1)


def in_a_child(tmp_path, script):
    head = """
        import numpy as np, kernelbook as kb
        m = kb.cuda('''
            __global__ void fine(int* x) { x[0] = 1; }
            __global__ void wild(int* x, long long at) { x[at] = 1; }
            __global__ void slow(volatile int* x) {
                for (long long end = clock64() + 10'000'000'000; !x[1] && clock64() < end;);
            }''', group=1)
        @kb.kernel
        def double(a):
            a[0] *= 2
        def attempt(action):
            try:
                action()
            except (kb.KernelError, KeyboardInterrupt) as error:
                print(f"<{type(error).__name__}>", error)
        x = kb.zeros(4, kb.i32, "cuda")
    """
    tail = "with kb.use('cpu'):\n    double[1](a := np.array([21]))\nprint('cpu gives', a[0])\n"
    (path := tmp_path / "child.py").write_text(
        textwrap.dedent(head) + textwrap.dedent(script) + tail
    )
    run = f"import runpy; runpy.run_path({str(path)!r})"
    root = Path(kb.__file__).parents[1]
    done = subprocess.run(
        [sys.executable, "-c", run], cwd=root, capture_output=True, text=True, timeout=25
    )
    assert done.returncode == 0 and "cpu gives 42" in done.stdout, done.stdout + done.stderr
    return done, path.read_text().splitlines()


def test_a_faulting_kernel_is_named_among_pending_launches(backend, tmp_path):
    only_on_cuda(backend)
    if not os.environ.get("KERNELBOOK_TEST_GPU_FAULTS"):
        pytest.skip("a fault can break every program's draws; set KERNELBOOK_TEST_GPU_FAULTS=1")
    done, lines = in_a_child(
        tmp_path,
        """
        m.fine[1](x); m.wild[1](x, 0); x.numpy()
        def launches():
            m.fine[1](x)
            m.wild[1](x, 1 << 40)
            for _ in range(50): m.fine[1](x)
            x.numpy()
        attempt(launches)
        attempt(lambda: m.fine[1](x))
        kb.device("cuda").reset()
        attempt(lambda: kb.zeros(1, device="cuda"))
        """,
    )
    _, first, second, third = done.stdout.split("<KernelError>")
    line = 1 + lines.index("    m.wild[1](x, 1 << 40)")
    assert "kernel `wild` faulted" in first and f"line {line}\n" in first and "fine" not in first
    assert "restart Python" in first and not done.stderr
    assert all("lost earlier, when kernel `wild`" in each for each in (second, third))


def test_an_interrupt_returns_from_a_kernel_that_runs_on(backend, tmp_path):
    only_on_cuda(backend)
    done, _ = in_a_child(
        tmp_path,
        """
        import _thread, threading
        m.slow[1](x)
        threading.Timer(0.3, _thread.interrupt_main).start()
        attempt(x.numpy)
        """,
    )
    assert "<KeyboardInterrupt>" in done.stdout
    assert "`slow` may still be running" in done.stderr


def test_a_whole_program(backend, capsys):
    only_on_cuda(backend)
    if not (shutil.which("nvcc") or Path("/usr/local/cuda/bin/nvcc").exists()):
        pytest.skip("there is no nvcc")
    text = r"""#include <cstdio>
        __global__ void k() { printf("device %d\n", 6 * 7); }
        int main() { k<<<1, 1>>>(); printf("status %d\n", (int)cudaDeviceSynchronize()); }"""
    run_program(text, Source("Cell", text.split("\n")))
    assert capsys.readouterr().out == "device 42\nstatus 0\n"
