"""What a launch is said to cost, against formulas."""

import numpy as np
import pytest

import kernelbook as kb
from kernelbook.ir._cost import cost_of
from tests.profiler.observing import launch_of
from tests.property.comparison import compiled
from tests.property.programs import generate

N = 64


def cost_of_launch(launch):
    program, grid = launch.specialisation.program, launch.grid
    known = dict(zip(program.inputs.geometry, launch.placement.geometry, strict=True))
    scalars = zip(program.inputs.scalars, launch.binding.scalars, strict=True)
    known |= {value: number for value, number in scalars if value.type.is_integer}
    unit = launch.device._connection.driver.generator.unit(program, grid)
    sizes = [buffer.nbytes for buffer in launch.placement.buffers]
    return cost_of(program, grid, unit, known, sizes)


@pytest.fixture
def cost(run_source):
    """Of a kernel with this body: vectors `x`, `y`, squares `a`, `b`, `c` and `n`, all of N."""

    def measure(*lines, grid=N, group=None):
        body = "".join(f"    {line}\n" for line in lines)
        kernel = run_source(f"@kb.kernel(group={group})\ndef k(x, y, a, b, c, n):\n{body}")["k"]
        arrays = [np.ones(shape, np.float32) for shape in [N] * 2 + [(N, N)] * 3]
        return cost_of_launch(launch_of(kernel[grid], *arrays, N))

    return measure


def test_saxpy(backend, cost):
    found = cost("i = index()", "y[i] = 2.5 * x[i] + y[i]")
    assert (found.bytes, found.flops, found.flops_are_exact) == (12 * N, 2 * N, True)
    assert not found.strides


def test_matmul(backend, cost):
    found = cost(
        "i, j = index()",
        "total = 0.0",
        "for m in range(n):",
        "    total += a[i, m] * b[m, j]",
        "c[i, j] = total",
        grid=(N, N),
    )
    assert (found.bytes, found.flops, found.flops_are_exact) == (12 * N * N, 2 * N**3, True)
    assert not found.strides


def test_matmul_in_tiles(backend, cost):
    found = cost(
        "i, j = index()",
        "p, q = local_index()",
        "left, right = shared(f32, (16, 16)), shared(f32, (16, 16))",
        "total = 0.0",
        "for t in range(0, a.shape[1], 16):",
        "    left[p, q] = a[i, t + q] if t + q < n else 0.0",
        "    right[p, q] = b[t + p, j]",
        "    barrier()",
        "    for m in range(16):",
        "        total = fma(left[p, m], right[m, q], total)",
        "    barrier()",
        "if i < n and j < n:",
        "    c[i, j] = total",
        grid=(N, N),
        group=(16, 16),
    )
    assert (found.bytes, found.flops, found.flops_are_exact) == (12 * N * N, 2 * N**3, True)
    assert not found.strides


@pytest.mark.parametrize(
    ("loop", "trips", "exact"),
    [
        (["for m in range(n - 1, 2, -3):"], len(range(N - 1, 2, -3)), True),
        (["for m in range(n, 3):"], 0, True),
        (["for m in range(n, 0, 60 - n):"], N // 4, True),
        (["for m in range(8 * i, 8 * i + 8):"], 8, True),
        (["for m in range(i, n * n, grid_shape()):"], N, True),
        (["for m in x:"], N, True),
        (["for m in (1, 2, 3):"], 3, True),
        (["for t in range(0, n, 16):", "  for m in range(t, min(t + 16, n)):"], N, True),
        (["m = 0", "while m <= n:", "    m += 2"], N // 2 + 1, True),
        (["m = n", "while m != 0:", "    m -= 1"], N, True),
        (["m = n // 2", "while m > 0:", "    m //= 2"], 6, True),
        (["m = 1", "while m < n:", "    m <<= 1"], 6, True),
        (["m = 0", "while True:", "    m += 1", "    if m >= n: break"], N - 1, True),
        (["if i < n:"], 1, True),
        (["if n < 3:"], 0, True),
        (["if i < 3:"], 1, False),
        (["if x[i] > 0:"], 1, False),
        (["if x[i] > 0: return", "for m in range(5):"], 5, False),
        (["for m in range(5):", "    if x[m] > 0: continue"], 5, False),
        (["for m in range(5):", "    if m > i: break"], 5, False),
        (["for m in range(i):"], N - 1, False),
        (["for m in range(max(i - 2, 0), min(i + 3, n)):"], 5, False),
        (["m = 0", "while x[m] > 0: m += 1", "y[0] = m", "if True:"], 1, True),
        (["for m in range(i32(x[i])):"], None, False),
        (["for m in range(n):", "    if y[i] > 4: break"], None, False),
        (["for m in range(n):", "    if y[i] > 4: return"], None, False),
        (["m = 0", "while m < n and y[i] < 4:", "    m += 1"], None, False),
    ],
)
def test_flops_follow_loops_and_branches(cost, loop, trips, exact):
    with kb.use("cpu"):
        found = cost("i = index()", *loop, "    y[i] += 1.5")
    assert (found.flops, found.flops_are_exact) == (trips and trips * N, exact)


def test_bytes_are_what_is_touched_but_no_more_than_there_is(cost):
    assert cost("y[index()] = a[0, index()]").bytes == 8 * N
    assert cost("atomic_add(y, 0, x[index()])", grid=4).bytes == 4 * (4 + 8)
    assert cost("for m in range(i32(x[0])): y[0] = a[0, m]").bytes == 8 * N + 4 * N * N
    assert cost("y[index()] = 1", grid=0).bytes == 0


@pytest.mark.parametrize(
    ("line", "strides"),
    [
        ("c[i, j] = a[j, i]", [("a", 4 * N)]),
        ("c[j, i] = a[i, j]", [("c", 4 * N)]),
        ("c[i, j] = x[j * 32]", [("x", 128)]),
        ("for m in range(n): y[j] += a[j, m]", [("a", 4 * N)]),
        ("for m in range(j * 16, j * 16 + 16): y[j] += x[m]", [("x", 64)]),
        ("c[i, j] = a[n - 1 - j, 0] + a[j, 1]", [("a", 4 * N)]),
        ("c[i, j] = a[i, n - 1 - j] + a[i, 0] + x[i * 32] + x[3 * j + 2]", []),
        ("c[i, j] = a[clamp(i + 1, 0, n - 1), clamp(j - 1, 0, n - 1)]", []),
        ("c[i, j] = a[(i + 1) % n, (j + 1) % n] + a[i32(x[j]), j]", []),
        ("c[i, j] = a[j // n, j % n] + a[j - j, j]", []),
    ],
)
def test_strides(backend, cost, line, strides):
    found = cost("i, j = index()", line, grid=(N, N)).strides
    assert [(each.array, each.bytes_apart) for each in found] == strides
    assert all((each.span.line, each.bytes_each) == (4, 4) for each in found)


def test_large_elements_side_by_side_are_no_stride(run_source):
    kernel = run_source("""
        @kb.kernel
        def k(m: Array[kb.mat4], v: Array[vec3]):
            i = index()
            v[i].x = m[i][0, 0] + m[i][i % 4, 1]
    """)["k"]
    found = cost_of_launch(
        launch_of(kernel[N], np.ones((N, 4, 4), np.float32), np.ones((N, 3), np.float32))
    )
    assert (found.bytes, found.strides) == (12 * N, ())


@pytest.mark.parametrize("seed", range(12))
def test_any_program_has_a_cost(seed):
    program = generate(seed)
    launch = program.launches[0]
    with kb.use("cpu"):
        found = cost_of_launch(launch_of(compiled(program)[launch.grid], **launch.arguments))
    assert 0 <= found.bytes <= 2 * sum(value.nbytes for value in launch.arguments.values())
    assert found.flops == 0
